"""Compiles a contract to rules, and rules to SQL."""
