"""From development cases to a model."""
