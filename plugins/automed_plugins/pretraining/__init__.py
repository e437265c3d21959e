"""Ways to learn without labels."""
