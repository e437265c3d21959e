"""A number to a case."""
