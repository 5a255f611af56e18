"""Reads contract files into the model."""
