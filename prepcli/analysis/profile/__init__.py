"""`profile`: statistics of a table's columns."""
