"""Profiles, suggested recipes, lint, audit, drift checks, comparisons and reports."""
