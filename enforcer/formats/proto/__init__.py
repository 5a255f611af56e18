"""Reads protobuf messages and their protovalidate rules as contracts."""
