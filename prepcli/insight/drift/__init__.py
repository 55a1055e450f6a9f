"""`check`: a new file against a state alone."""
