"""A time to an event, which may be censored."""
