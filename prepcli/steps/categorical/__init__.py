"""Steps for categorical columns."""
