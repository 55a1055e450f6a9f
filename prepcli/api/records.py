"""Records in `State.apply` and `State.run`: a dict gives a dict, and a list of dicts a list."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from prepcli import engine
from prepcli.api.opening import DEFAULTS
from prepcli.data.errors import UsageError
from prepcli.engine import Options


def as_records(data: Any) -> Sequence[Mapping[Any, Any]] | None:
    """The records that `data` is, or None if it is a table, a path or a list of those."""
    if isinstance(data, Mapping):
        return [data]
    if not isinstance(data, list | tuple) or (data and not isinstance(data[0], Mapping)):
        return None
    for position, each in enumerate(data):
        if not isinstance(each, Mapping):
            raise UsageError(f"item {position} of the records has the type {type(each).__name__}, not dict")
    return data


def record_options(options: Options, data: Any, transformer: "engine.RecordTransformer") -> Options:
    """With a history of records as a table, and no limit in percent on the bad values of one record."""
    if earlier := as_records(options.history):
        options = replace(options, history=transformer.columns(earlier, "the history", False).source())
    if isinstance(data, Mapping) and options.on_bad_value != "stop" and options.max_bad == DEFAULTS.max_bad:
        options = replace(options, max_bad=1)
    return options


def like(data: Any, rows: pl.DataFrame | list[dict[str, Any]]) -> Any:
    """A dict for a dict, or None if its row was rejected. Several rows are a list."""
    found = rows.to_dicts() if isinstance(rows, pl.DataFrame) else rows
    return next(iter(found), None) if isinstance(data, Mapping) and len(found) < 2 else found
