"""Steps that make, mend, check, rename and drop columns, and learn nothing."""
