"""`check`: schema errors and drift in a new file."""
