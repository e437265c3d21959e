"""Several labels to a case, each present, absent or unknown."""
