"""Reads and writes the properties files of dbt."""
