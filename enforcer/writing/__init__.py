"""The retry loop, and the write modes that share it."""
