"""The cached steps from images to a model, and the search over them."""
