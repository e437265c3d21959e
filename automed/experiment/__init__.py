"""A run from end to end: splits, variants, results and the run's folder."""
