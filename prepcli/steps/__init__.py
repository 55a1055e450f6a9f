"""The step contract, the registry and the built-in steps."""
