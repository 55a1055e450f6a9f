"""Steps for free text."""
