"""Aggregations that steps request while they are fitted."""
