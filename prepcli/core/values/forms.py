"""The forms in which a step, or an output file, can ask for a column."""

from functools import lru_cache, partial
from typing import Literal, TypeGuard

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, floats
from prepcli.core.held import Coded, Held, as_series, coded_numbers, coded_text
from prepcli.core.values import reading
from prepcli.core.values.meaning import Meaning
from prepcli.core.values.numbers import Mark
from prepcli.core.values.reading import Reading
from prepcli.core.values.storage import for_output

# "code" is "level" for a step that only counts levels or looks them up, and so can take codes too.
# "string" is "level" for a step that wants each value as text, and does not treat the values as categories.
# "exact" is a number column in its saved type, and "remainder" what "number" rounds off its whole numbers.
Form = (
    Literal[
        "number",
        "exact",
        "remainder",
        "date",
        "nanoseconds",
        "instant",
        "flag",
        "text",
        "string",
        "level",
        "code",
    ]
    | Literal["key", "cells", "csv", "parquet", "frame"]
)
CATEGORY_FORMS: frozenset[Form] = frozenset({"level", "code"})

READERS: dict[Form, reading.Reader] = {
    "number": reading.read_numbers,
    "exact": partial(for_output, format="parquet"),
    "remainder": reading.read_remainders,
    "date": reading.read_dates,
    "nanoseconds": reading.read_nanoseconds,
    "instant": reading.read_instants,
    "flag": reading.read_flags,
    "text": reading.read_text,
    "string": reading.read_levels,
    "level": reading.read_levels,
    "code": reading.read_levels,
    "key": reading.read_keys,
    "cells": partial(for_output, format="cells"),
    "csv": partial(for_output, format="csv"),
    "parquet": partial(for_output, format="parquet"),
    "frame": partial(for_output, format="frame"),
}


_FEW_LEVELS = 256


def read_held(cells: Held, form: Form, meaning: Meaning, mark: Mark) -> tuple[Held, Reading | None]:
    """A column in a form, and the reading that tells of its bad cells, if it may have any."""
    if form == "number" and are_numbers(cells, meaning):
        return cells, None
    if form == "code":
        cells = _as_codes(cells, meaning)
    if isinstance(cells, Coded):
        return _read_each_level(cells, form, meaning, mark)
    found = READERS[form](as_series(cells), meaning, mark)
    return floats(found.values) if form == "number" else found.values, found


def are_numbers(cells: Held, meaning: Meaning) -> TypeGuard[Floats]:
    """Whether reading them as numbers would change nothing."""
    return isinstance(cells, np.ndarray) and meaning.type == "number" and not meaning.missing


def _as_codes(cells: Held, meaning: Meaning) -> Held:
    if isinstance(cells, pl.Series) and cells.dtype == pl.String:
        return coded_text(cells)
    return coded_numbers(cells) if meaning.type == "number" else cells


def _read_each_level(cells: Coded, form: Form, meaning: Meaning, mark: Mark) -> tuple[Held, Reading | None]:
    is_few_words = cells.levels.dtype == pl.String and len(cells.levels) <= _FEW_LEVELS
    if form == "code" and is_few_words and _are_tidy(frozenset(cells.levels.to_list()), meaning, mark):
        return cells, None
    found = READERS[form](cells.levels, meaning, mark)
    if found.doubt or found.currencies or (found.hint and found.bad is not None and found.bad.any()):
        # These describe the first cell at fault or the cells in use, which the levels do not show.
        found = READERS[form](as_series(cells), meaning, mark)
        return floats(found.values) if form == "number" else found.values, found
    bad = None if found.bad is None else cells.spread(found.bad)
    values: Held = Coded(found.values, cells.codes)
    if form != "code":
        values = cells.spread(floats(found.values)) if form == "number" else as_series(values)
    return values, found._replace(bad=bad)


@lru_cache(maxsize=256)  # Block after block has the same few levels, and the calls cost more than its cells.
def _are_tidy(levels: frozenset[str | None], meaning: Meaning, mark: Mark) -> bool:
    text = pl.Series(list(levels), dtype=pl.String)
    return reading.read_levels(text, meaning, mark).values.equals(text)
