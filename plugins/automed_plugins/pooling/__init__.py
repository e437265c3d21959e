"""Ways to join the images of a case."""
