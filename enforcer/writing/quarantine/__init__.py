"""The Delta table beside a target that holds the rows set aside."""
