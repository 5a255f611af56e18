"""All that knows Delta: table state, staging, commits, locks and errors."""
