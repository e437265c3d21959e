"""Every guess about a study, a file for each. `planning.infer` makes them in turn."""
