"""Text as people type it, and as it is safely shown to them."""
