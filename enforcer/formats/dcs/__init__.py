"""The Data Contract Specification. Code shared with its successor is in the package `odcs`."""
