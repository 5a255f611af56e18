"""The Open Data Contract Standard, and the parts that it shares with its predecessor, DCS."""
