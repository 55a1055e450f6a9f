from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from prepcli.cli.options import PATH, review_command
from prepcli.cli.remarks import remark
from prepcli.cli.summaries import print_notes
from prepcli.cli.terminal import show, show_json, wrapped
from prepcli.data.errors import RecipeError, RecipeErrors
from prepcli.data.messages import counted, listed

if TYPE_CHECKING:
    from prepcli.analysis.lint_rules import Lint
    from prepcli.api import Options


def _report(found: "Lint", as_json: bool, quiet: bool) -> int:
    if as_json:
        show_json(found)
    elif not quiet and (lines := list(_lines(found))):
        show("\n".join(lines))
    print_notes([] if quiet or as_json else found.notices, found.warnings)
    if found.mistakes:
        raise RecipeErrors([RecipeError(m.message, at=m.at, hint=m.hint) for m in found.mistakes])
    return 0


def _lines(found: "Lint") -> Iterator[str]:
    for advice in found.advice:
        yield remark(
            f"advice: {advice.message}", {"at": advice.at, "why:": advice.reason, "hint:": advice.hint}
        )
        yield ""
    if found.mistakes:
        return
    if found.untouched:
        yield "No step changes these features:"
        for kind in dict.fromkeys(found.untouched.values()):
            names = [name for name, own in found.untouched.items() if own == kind]
            yield wrapped(f"{kind}: {listed(names, 30)}", "  ")
        yield ""
    advice_count = (
        counted(len(found.advice), "piece of advice", "pieces of advice") if found.advice else "no advice"
    )
    yield wrapped(f"{found.recipe}: no mistakes, {advice_count}")
    if found.data is None:
        yield "Give DATA as well, to check the names and types of the columns."


@click.command(epilog="\b\nExample:\n  prepcli lint recipe.yaml customers.csv")
@click.argument("recipe", type=PATH)
@click.argument("data", required=False, type=PATH)
@review_command(_report, bad_values=False)
def lint(recipe: str, data: str | None, options: "Options") -> "Lint":
    """List every mistake in RECIPE, and advise on unwise steps.

    With DATA, it also checks the columns, and names those that no step changes. Mistakes end with status 2;
    advice alone with 0.
    """
    from prepcli.api.analysis import lint_recipe

    return lint_recipe(recipe, data, options)
