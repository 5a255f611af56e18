"""A mode says which stored rows a write replaces, and how it publishes. All else is the loop's."""
