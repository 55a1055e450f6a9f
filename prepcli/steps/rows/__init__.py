"""Steps that drop or add rows."""
