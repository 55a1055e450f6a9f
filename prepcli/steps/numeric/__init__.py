"""Steps for numeric columns."""
