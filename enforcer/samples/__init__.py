"""Generates sample values that satisfy a contract."""
