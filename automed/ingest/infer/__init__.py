"""The guesses that make a study's plan. `planning.infer` makes them in turn."""
