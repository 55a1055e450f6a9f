"""The Python API's `clean`, on tables in memory or in files."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from prepcli import engine
from prepcli.api.conversion import Library, check_library, take_table, untouched_columns
from prepcli.api.opening import PathLike, load_cleaning_recipe, open_data
from prepcli.api.wording import index_hints, python_errors, python_summary
from prepcli.data.errors import UsageError
from prepcli.data.settings import Action
from prepcli.engine import Options


@python_errors("rejects")
def clean(
    recipe: PathLike | Mapping[str, Any] | None,
    data: Any,
    *,
    on_bad_value: Action = "stop",
    max_bad: int | str = "5%",
    allow: str | Sequence[str] = (),
    now: str | date | None = None,
    to: Library | None = None,
) -> Any:
    """Run every step of a recipe on all rows, and return the table. Its warnings are `UserWarning`s.

    Args:
        recipe: The path of a YAML recipe, the same as a dict, or None to only read the data.
        data: A pandas, Polars or PyArrow table, or the path of a file, or a list of paths.
        on_bad_value: "stop" raises for a value that a step cannot take; "missing" sets it to missing.
        max_bad: The most rows that may have bad values: a number, or a share such as "5%".
        allow: The keys of the recipe's `expect` that only warn.
        now: The time that `expect: newest` counts from, in place of the clock.
        to: "pandas", "polars" or "arrow". By default it is the library of `data`, and Polars for a path.

    Example:
        >>> import polars as pl
        >>> recipe = {"read": {"clean_names": True}, "prepare": ["dedupe"]}
        >>> clean(recipe, pl.DataFrame({"Order ID": [7, 7, 8]})).to_dict(as_series=False)
        {'order_id': [7, 8]}
    """
    check_library(to)
    if on_bad_value == "reject":
        raise UsageError(
            "`clean` could not give the rejected rows back", hint="the command writes them to a file"
        )
    options = Options(on_bad_value=on_bad_value, max_bad=max_bad, allow=allow, now=now)
    loaded = load_cleaning_recipe(recipe, options)
    with engine.run_in_memory(options) as run, index_hints(data):
        sources = open_data(loaded, data)
        summary, plan = run.clean(loaded, sources, [""])
        table = take_table(run, "", sources[0], untouched_columns(plan, sources[0]), 0, to)
    for text in python_summary(summary).warnings:
        warnings.warn(text, stacklevel=3)
    return table
