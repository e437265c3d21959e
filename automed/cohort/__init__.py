"""Cases, copies, groups and splits."""
