"""The forms in which a step, or an output file, can ask for a column."""

from functools import partial
from typing import Literal

from prepcli.core.values import reading
from prepcli.core.values.storage import for_output

Form = Literal["number", "date", "flag", "text", "level", "key", "csv", "parquet"]

READERS: dict[Form, reading.Reader] = {
    "number": reading.read_numbers,
    "date": reading.read_dates,
    "flag": reading.read_flags,
    "text": reading.read_text,
    "level": reading.read_levels,
    "key": reading.read_keys,
    "csv": partial(for_output, format="csv"),
    "parquet": partial(for_output, format="parquet"),
}
