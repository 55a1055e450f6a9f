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
Form = Literal["number", "date", "flag", "text", "level", "code", "key", "csv", "parquet", "frame"]

READERS: dict[Form, reading.Reader] = {
    "number": reading.read_numbers,
    "date": reading.read_dates,
    "flag": reading.read_flags,
    "text": reading.read_text,
    "level": reading.read_levels,
    "code": reading.read_levels,
    "key": reading.read_keys,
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
    if found.doubt:  # A reading has just one, and that of a level which no cell has must not hide another.
        cells = cells.in_use()
        found = READERS[form](cells.levels, meaning, mark)
    bad = None if found.bad is None else cells.spread(found.bad)
    doubt = found.doubt._replace(rows=cells.spread(found.doubt.rows)) if found.doubt else None
    values: Held = Coded(found.values, cells.codes)
    if form != "code":
        values = cells.spread(floats(found.values)) if form == "number" else as_series(values)
    return values, found._replace(bad=bad, doubt=doubt)


@lru_cache(maxsize=256)  # Block after block has the same few levels, and the calls cost more than its cells.
def _are_tidy(levels: frozenset[str | None], meaning: Meaning, mark: Mark) -> bool:
    text = pl.Series(list(levels), dtype=pl.String)
    return reading.read_levels(text, meaning, mark).values.equals(text)
