"""Which part or fold each row goes to: the same on every installation, in a few bytes a row."""
