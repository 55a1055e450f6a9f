"""`lint`, `audit` and `compare`: judging recipes, without writing anything."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from prepcli.api.options import Options, load_recipe, opened
from prepcli.core.errors import RecipeError, UsageError
from prepcli.engine.fitting.jobs import Dataset
from prepcli.engine.fitting.loading import refuse
from prepcli.engine.running.bad_values import Ledger
from prepcli.engine.running.summary import Summary

if TYPE_CHECKING:
    from prepcli.insight.audit.results import Audit
    from prepcli.insight.compare.results import Comparison
    from prepcli.insight.lint.results import Lint


def lint_recipe(recipe_path: str, data: str | None = None, options: Options | None = None) -> "Lint":
    """The recipe's mistakes are in the result, and are not raised."""
    from prepcli.insight.lint.results import Lint
    from prepcli.insight.lint.review import lint_alone, lint_with_data, mistakes_of

    options = options or Options()
    try:
        recipe = load_recipe(recipe_path, options)
        if data is None:
            return lint_alone(recipe)
        with options.workspace(streaming=False) as workspace:
            return lint_with_data(recipe, opened(recipe, [data])[0], workspace, options.ledger())
    except RecipeError as error:
        return Lint(recipe=recipe_path, data=data, mistakes=mistakes_of([error]))


def audit_files(
    recipe_path: str,
    data: Sequence[str],
    options: Options | None = None,
    supplied: Mapping[str, str] | None = None,
) -> "Audit":
    """`supplied` maps "validation" or "test" to the file that is that part."""
    from prepcli.insight.audit.review import audit

    options, supplied = options or Options(), supplied or {}
    recipe, ledger = load_recipe(recipe_path, options), options.ledger()
    _read_once([*data, *supplied.values()])
    with options.workspace(streaming=False) as workspace:
        sources, held_out = opened(recipe, data), opened(recipe, supplied.values())
        found = audit(Dataset(recipe, sources, workspace, ledger), dict(zip(supplied, held_out, strict=True)))
    found.warnings += _bad_values(ledger)
    return found


def compare_recipes(
    recipe_paths: Sequence[str],
    data: Sequence[str],
    options: Options | None = None,
    folds: int = 5,
    max_rows: int = 20_000,
) -> "Comparison":
    from prepcli.insight.compare.contest import compare

    options = options or Options()
    recipes = [load_recipe(path, options) for path in recipe_paths]
    if "-" in data and len(recipes) > 1:
        raise UsageError(
            "each recipe reads the data anew, so it cannot be standard input", hint="give a file"
        )
    _read_once(data)
    for recipe in recipes:
        if recipe.roles.target is None:
            hint = "name one at the top of the recipe"
            refuse([*recipe.mistakes, RecipeError("`compare` needs a `target`", at=recipe.name, hint=hint)])
    with options.workspace(streaming=False) as workspace:
        datasets = [Dataset(recipe, opened(recipe, data), workspace, options.ledger()) for recipe in recipes]
        found = compare(datasets, folds, max_rows)
    found.warnings += [
        f"{each.recipe.name}: {text}" for each in datasets for text in _bad_values(each.ledger)
    ]
    return found


def _read_once(paths: Sequence[str]) -> None:
    Options().outputs(paths)


def _bad_values(ledger: Ledger) -> list[str]:
    summary = Summary()
    summary.describe_bad_values(ledger, None)
    return summary.warnings
