"""Finding, reading, preprocessing, grouping and splitting images."""
