"""Finds the rows that break rules."""
