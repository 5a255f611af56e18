"""What a write tells its caller."""
