"""Brings a stored table under its contract."""
