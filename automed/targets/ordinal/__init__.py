"""One of several ordered grades to a case."""
