"""What pandas adds to a Parquet or Arrow file: its index, its time zones and durations, and its periods."""

import re
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# For each frequency, period number n starts at n * length + offset, in one of NumPy's units from 1970.
_PERIODS = {
    **{name: ("M", 12, at - 11) for at, month in enumerate(_MONTHS) for name in (f"Y-{month}", f"A-{month}")},
    **{f"Q-{month}": ("M", 3, at - 11) for at, month in enumerate(_MONTHS)},
    **{f"W-{day}": ("D", 7, at - 10) for at, day in enumerate(_WEEKDAYS)},
    **{unit: (unit, 1, 0) for unit in ("M", "D", "h", "s", "ms", "us")},
    **{name: (unit, 1, 0) for name, unit in (("min", "m"), ("T", "m"), ("H", "h"), ("S", "s"))},
}
_MAX_PERIOD = {"M": 10**5, "D": 10**7, "h": 10**8, "m": 10**10, "s": 10**12, "ms": 10**15, "us": 10**18}


class _Range(msgspec.Struct):
    name: str | int | None
    start: int
    stop: int
    step: int


class _Column(msgspec.Struct):
    name: Any = None
    field_name: Any = None
    pandas_type: str | None = None
    metadata: dict[str, Any] | None = None


class _Period(msgspec.Struct):
    freq: str


class PandasMetadata(msgspec.Struct):
    index_columns: list[str | _Range] = []
    columns: list[_Column] = []

    @classmethod
    def of(cls, pairs: dict[bytes, bytes] | None) -> "PandasMetadata":
        """From a file's key-value metadata. It is empty if pandas did not write the file."""
        with suppress(KeyError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode((pairs or {})[b"pandas"], type=cls)
        return cls()

    def ranges(self, rows: int) -> dict[str, range]:
        """Each named RangeIndex. One of another length is ignored, as the table was filtered since."""
        found = {
            str(index.name): range(index.start, index.stop, index.step)
            for index in self.index_columns
            if isinstance(index, _Range) and index.name is not None and index.step
            if max(map(abs, (index.start, index.stop, index.step))) < 2**62
        }
        return {name: values for name, values in found.items() if len(values) == rows}

    def restored_types(self, schema: Any, has_arrow_schema: bool) -> list[Any]:
        """Each field's type. fastparquet stores zoned times as UTC, and durations as times of day."""
        by_name = {str(column.field_name or column.name): column for column in self.columns}
        types = []
        for field in schema:
            kind, column = field.type, by_name.get(field.name)
            if column and column.pandas_type == "datetimetz" and pa.types.is_timestamp(kind):
                zone = (column.metadata or {}).get("timezone")
                if isinstance(zone, str) and not (kind.tz and has_arrow_schema):
                    kind = pa.timestamp(kind.unit, zone)
            elif column and column.pandas_type == "timedelta64" and pa.types.is_time64(kind):
                kind = pa.duration(kind.unit)
            types.append(kind)
        return types


def headings(schema: Any) -> list[str]:
    """The column names. An unnamed index of dates or labels is named as `reset_index` would name it."""
    names: list[str] = schema.names
    indexes = [at for at, name in enumerate(names) if UNNAMED_INDEX.fullmatch(name)]
    if len(indexes) == 1:
        field = schema.field(indexes[0])
        if (pa.types.is_integer(field.type) and not period_frequency(field)) or pa.types.is_null(field.type):
            return names
    for number, at in enumerate(indexes):
        names[at] = "index" if len(indexes) == 1 and "index" not in names else f"level_{number}"
    return names


def period_frequency(field: Any) -> str | None:
    """The frequency of a column of pandas periods, such as "M" or "Q-DEC", or else None."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        described = field.type.__arrow_ext_serialize__()
    elif (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        described = field.metadata.get(b"ARROW:extension:metadata", b"")
    else:
        return None
    return msgspec.json.decode(described, type=_Period).freq.lstrip("0123456789")


def period_type(frequency: str) -> Any:
    if frequency[0] in "YAQMW":
        return pa.string()
    return pa.date32() if frequency == "D" else pa.timestamp("us")


def period_values(periods: pl.Series, frequency: str) -> pl.Series:
    """Converts period numbers: to their starts up to a day, and longer ones to text as pandas prints it."""
    if frequency not in _PERIODS:
        raise ValueError(f"pandas periods of the frequency {frequency} are not supported; use to_timestamp()")
    unit, length, offset = _PERIODS[frequency]
    numbers = periods.fill_null(0).to_numpy()
    if max(int(numbers.max(initial=0)), -int(numbers.min(initial=0))) > _MAX_PERIOD[unit]:
        raise ValueError("a pandas period lies thousands of years from now")
    starts = (numbers * length + offset).astype(f"M8[{unit}]")
    times = pl.Series(starts.astype("M8[D]" if unit in ("M", "D") else "M8[us]")).set(periods.is_null(), None)
    match frequency[0]:
        case "Y" | "A":
            return (periods + 1970).cast(pl.String)
        case "Q":
            return (periods // 4 + 1970).cast(pl.String) + "Q" + (periods % 4 + 1).cast(pl.String)
        case "M":
            return times.dt.to_string("%Y-%m")
        case "W":
            return times.cast(pl.String) + "/" + times.dt.offset_by("6d").cast(pl.String)
    return times
