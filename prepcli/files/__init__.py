"""Everything that touches a file: tables in and out, recipes and states."""
