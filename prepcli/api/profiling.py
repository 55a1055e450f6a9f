"""`profile` and `init`, which need no recipe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from prepcli.api.options import Options, opened, overridden
from prepcli.api.reporting import reserve_report, write_report
from prepcli.core.errors import UsageError
from prepcli.core.recipe import Recipe
from prepcli.core.settings import ReadOptions
from prepcli.core.words import quoted
from prepcli.insight.profile.result import Profile
from prepcli.insight.profile.table import profile_table
from prepcli.insight.suggest.advice import Model, Suggestion
from prepcli.insight.suggest.recipe import suggest
from prepcli.insight.survey import Survey


def profile_files(
    data: Sequence[str], options: Options | None = None, target: str | None = None, report: str | None = None
) -> Profile:
    options = options or Options()
    with options.outputs(data) as outputs:
        reserve_report(report, outputs)
        with _surveyed(data, options) as survey:
            found = profile_table(survey, data, target)
        if report is not None:
            from prepcli.insight.report.profile_page import profile_page

            write_report(report, profile_page(found), outputs)
            found.report = report
    return found


def suggest_recipe(
    data: Sequence[str],
    out: str | None = None,
    options: Options | None = None,
    *,
    target: str | None = None,
    model: Model = "linear",
    force: bool = False,
) -> Suggestion:
    """With `out`, the recipe is also written to that file."""
    options = options or Options()
    with options.outputs(data) as outputs:
        if out is not None:
            outputs.reserve(out)
            _refuse_existing(out, force)
        with _surveyed(data, options) as survey:
            found = suggest(survey, options.read, target, model)
        if out is not None:
            _refuse_existing(out, force)  # Again, as the survey may have taken long.
            with outputs.create(out) as file:
                file.write(found.recipe.encode())
    found.file = out
    return found


def _refuse_existing(path: str, force: bool) -> None:
    if not force and Path(path).is_file() and not path.startswith("/dev/"):
        raise UsageError(
            f"{quoted(path)} exists already", hint="choose another name, or replace it with --force"
        )


@contextmanager
def _surveyed(data: Sequence[str], options: Options) -> Iterator[Survey]:
    recipe = Recipe("the command line", read=overridden(ReadOptions(), options.read))
    with options.workspace(streaming=False) as workspace:
        yield Survey.open(opened(recipe, data), workspace, recipe)
