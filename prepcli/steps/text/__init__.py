"""Steps on free text."""
