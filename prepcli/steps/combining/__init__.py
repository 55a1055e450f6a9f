"""Steps that make numbers of several number columns together."""
