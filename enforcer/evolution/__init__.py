"""Static analysis of contracts (diff, lint and consumer checks), without access to their tables."""
