"""Steps on levels."""
