"""What only `fit` does: load the table, divide its rows, and learn from train."""
