"""Ways from features to probabilities."""
