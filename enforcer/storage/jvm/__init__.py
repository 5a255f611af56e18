"""The staged write path. Only this package touches Delta's JVM classes."""
