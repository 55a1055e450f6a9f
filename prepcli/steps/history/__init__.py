"""Steps that take values from earlier rows and from other tables."""
