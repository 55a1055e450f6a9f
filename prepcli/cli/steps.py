import click

from prepcli.cli.options import json_option
from prepcli.cli.terminal import show, show_json, wrapped


@click.command(epilog="\b\nExample:\n  prepcli steps impute")
@click.argument("name", required=False)
@json_option
def steps(name: str | None, as_json: bool) -> None:
    """List the steps, or show one step's manual."""
    from prepcli.recipe.reference import entries, entry

    if as_json:
        show_json({"steps": entries()} if name is None else entry(name))
    elif name is None:
        every = entries()
        for family in dict.fromkeys(each.family for each in every):
            show(family)
            for each in (each for each in every if each.family == family):
                show(wrapped(f"{each.name:<17}{each.summary}", "  ", " " * 17))
    else:
        found = entry(name)
        show(f"{found.name} ({'; '.join(found.traits)})")
        for paragraph in found.text:
            show("\n" + wrapped(paragraph, hanging=""))
        if found.options:
            show("\nOptions (`name: value` sets the first)")
            for option in found.options:
                default = "required" if option.required else option.default and f"default {option.default}"
                show(
                    wrapped(
                        f"{option.name:<18}{'; '.join(filter(None, [option.takes, default]))}", "  ", " " * 18
                    )
                )
        show("\nExample\n" + "\n".join(f"  {line}" for line in found.example.splitlines()))
        if found.appendix:
            show("\n" + found.appendix)
