"""An outline to an image."""
