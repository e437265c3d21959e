"""Ways from files to volumes."""
