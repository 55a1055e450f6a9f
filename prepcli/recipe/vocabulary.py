"""The words that people read in place of the state's own."""


def term(name: str) -> str:
    """The word to show for a type, or for a key of the state."""
    return {"flag": "boolean", "levels": "categories", "gaps": "missing"}.get(name, name)
