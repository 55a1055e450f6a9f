"""What a table holds, column by column, and what in it looks wrong."""
