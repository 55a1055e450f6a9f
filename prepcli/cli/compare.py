import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.options import PATH, review_command
from prepcli.cli.summaries import print_notes
from prepcli.cli.terminal import show, show_json, table, wrapped
from prepcli.data.messages import counted, quoted

if TYPE_CHECKING:
    from prepcli.analysis.evaluate import Comparison, Score

_TITLES = {
    "roc_auc": "ROC AUC",
    "macro_f1": "Macro F1",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "rmse": "RMSE, lower is better",
    "mae": "MAE, lower is better",
    "r2": "R squared",
}
_MARKS = {"better": " +", "worse": " -", None: "  "}
_LONGEST_NAME = 22


def _report(found: "Comparison", as_json: bool, quiet: bool) -> int:
    if as_json:
        show_json(found)
    else:
        show("\n".join(_lines(found)))
    print_notes([] if quiet or as_json else found.notices, found.warnings)
    return 0


def _lines(found: "Comparison") -> Iterator[str]:
    test = f"; {counted(found.test_rows, 'test row')} untouched" if found.test_rows else ""
    yield wrapped(
        f"Target {quoted(found.target)}: {found.folds} folds ({found.split}) "
        f"of {counted(found.rows_used, 'row')}{test}"
    )
    for metric in found.metrics:
        guess = found.guess[metric]
        # Four digits of an error, in whatever unit; three decimals of a share.
        digits = max(3 - math.floor(math.log10(guess.mean or 1)), 0) if metric in ("rmse", "mae") else 3
        rows = [["", *(f"{model}  " for model in found.recipes[0].scores)]]
        for each in found.recipes:
            name = (
                each.recipe if len(each.recipe) <= _LONGEST_NAME else f"...{each.recipe[3 - _LONGEST_NAME :]}"
            )
            rows.append([name, *(_cell(scores[metric], digits) for scores in each.scores.values())])
        yield f"\n{_TITLES[metric]} (with no features: {guess.mean:,.{digits}f})"
        yield from table(rows, right=range(1, 4))
    yield "\nEach is the mean ± the standard deviation over the folds."
    if len(found.recipes) > 1:
        yield "+ beats the first recipe, and - trails it, by more than that varies by fold."


def _cell(score: "Score", digits: int) -> str:
    numbers = (f"{n:.2g}" if abs(n) >= 1e9 else f"{n:,.{digits}f}" for n in (score.mean, score.spread))
    return " ± ".join(numbers) + _MARKS[score.verdict]


@click.command(epilog="\b\nExample:\n  prepcli compare plain.yaml scaled.yaml --data customers.csv")
@click.argument("recipes", metavar="RECIPE...", nargs=-1, required=True, type=PATH)
@click.option(
    "--data",
    multiple=True,
    required=True,
    type=PATH,
    metavar="DATA",
    help="The table. Repeat the flag for each further file.",
)
@click.option("--folds", type=click.IntRange(2, 100), default=5, metavar="K", help="How many (default 5).")
@click.option(
    "--max-rows",
    type=click.IntRange(min=10),
    default=20_000,
    metavar="N",
    help="Use a seeded sample of at most N rows (default 20,000).",
)
@review_command(_report)
def compare(recipes: tuple[str, ...], data: tuple[str, ...], **rest: Any) -> "Comparison":
    """Cross-validate baseline models under each RECIPE.

    The models are linear, nearest neighbours and boosted trees. All recipes get the first one's split and
    folds, are fitted anew in each fold, and are scored on the original target. The test rows stay untouched.
    It needs the extra `sklearn`.
    """
    from prepcli.api.analysis import compare_recipes

    return compare_recipes(recipes, data, **rest)
