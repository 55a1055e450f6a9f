"""SQL over one row, for `derive` and `filter`: `parse` checks the text, `bind` the types."""
