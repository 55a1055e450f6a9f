"""What cells mean: vectorised parsers, shared by the reader and the steps."""
