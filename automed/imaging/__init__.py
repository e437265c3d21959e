"""From files to the pixels that a network is shown."""
