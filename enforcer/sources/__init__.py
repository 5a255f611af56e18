"""Turns files and DataFrames into batches with the contract's columns."""
