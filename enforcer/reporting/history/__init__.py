"""The history of tables, for the terminal and as a page."""
