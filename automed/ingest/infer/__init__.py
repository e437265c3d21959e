"""Every guess about a study's files and tables."""
