"""Ways to search settings."""
