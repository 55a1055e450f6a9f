"""`init`: suggests a recipe for a table."""
