"""`audit`: looks for leakage in a fitted recipe and its splits."""
