"""Recipes: from YAML to checked values, and the JSON Schema for editors."""
