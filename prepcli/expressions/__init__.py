"""The SQL-like expressions of `derive` and `filter`."""
