"""Recipe YAML, column selectors, the JSON Schema and the state file."""
