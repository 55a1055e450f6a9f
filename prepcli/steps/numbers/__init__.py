"""Steps from one number column to another."""
