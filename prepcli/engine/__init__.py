"""Plans, fits and applies recipes."""
