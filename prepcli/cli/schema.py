import click

from prepcli.cli.options import json_option
from prepcli.cli.terminal import show_json


@click.command(epilog="\b\nExample:\n  prepcli schema > recipe.schema.json")
@json_option
def schema(as_json: bool) -> None:
    """Print the recipe's JSON Schema, for editors. It is JSON with or without --json."""
    from prepcli.recipe.reference import recipe_schema

    show_json(recipe_schema())
