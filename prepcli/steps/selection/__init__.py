"""Steps that learn which columns to keep."""
