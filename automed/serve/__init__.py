"""`automed serve`: a page and an HTTP API over one run, for this machine alone."""
