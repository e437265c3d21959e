"""One class to a case."""
