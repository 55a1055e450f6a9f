"""The recipe that `init` writes: how to read a table, its roles, and steps for each column."""
