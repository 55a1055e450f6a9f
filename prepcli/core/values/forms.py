"""The forms in which a step, or an output file, can ask for a column."""

from functools import partial
from typing import Literal

from prepcli.core.values import reading
from prepcli.core.values.storage import for_output

# "code" is "level" for a step that only counts levels or looks them up, and so can take an Enum too.
Form = Literal["number", "date", "flag", "text", "level", "code", "key", "csv", "parquet", "frame"]

READERS: dict[Form, reading.Reader] = {
    "number": reading.read_numbers,
    "date": reading.read_dates,
    "flag": reading.read_flags,
    "text": reading.read_text,
    "level": reading.read_levels,
    "code": reading.read_codes,
    "key": reading.read_keys,
    "csv": partial(for_output, format="csv"),
    "parquet": partial(for_output, format="parquet"),
    "frame": partial(for_output, format="frame"),
}
