"""The ordinal task: one of several ordered grades to a case."""
