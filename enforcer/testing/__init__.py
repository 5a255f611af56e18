"""For tests of code that writes to tables under contract. The pytest fixtures are in `plugin`."""

from enforcer.testing.assertions import assert_conforms, assert_violates

__all__ = ["assert_conforms", "assert_violates"]
