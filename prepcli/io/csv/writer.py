"""Writes frames as CSV text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby, product
from types import SimpleNamespace
from typing import IO, BinaryIO, Literal, NamedTuple, Self, cast

import numpy as np
import polars as pl

from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.settings import WriteOptions
from prepcli.data.values.text import fits_json, json_text

_TIME = "%H:%M:%S%.f"
_DATETIME = f"%Y-%m-%dT{_TIME}"
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MOST_DAYS = 95_000_000  # Polars panics on a date further than about 260,000 years away.
_SHORTEST_RUN = 4  # Joining a run of indicators costs as much as writing this many.
_QUOTING_COST = 3  # Likewise for quoting one text column ourselves.
_FEWEST_JOINED, _MOST_JOINED = 2_000, 14  # Rows, and indicators in one look-up.
_PLAIN = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int8, pl.String}
_OTHER_WAYS = "write Parquet instead, or `drop` the column"


class OutputDialect(NamedTuple):
    separator: str
    compression: Literal["uncompressed", "gzip", "zstd"]

    @classmethod
    def of(cls, name: str) -> Self:
        name = name.lower()
        return cls(
            "\t" if name.endswith((".tsv", ".tsv.gz", ".tsv.zst")) else ",",
            "gzip" if name.endswith(".gz") else "zstd" if name.endswith(".zst") else "uncompressed",
        )


def write(
    file: BinaryIO, name: str, options: WriteOptions, columns: Sequence[str], pieces: Iterable[list[bytes]]
) -> None:
    header = _header(tuple(columns), OutputDialect.of(name))
    for piece in pieces:
        # The header waits for the first piece, so that a run which fails at once prints nothing.
        file.writelines(header + piece)
        file.flush()  # The next program in a pipe need not wait for the next piece.
        header = []


def encode(frame: pl.DataFrame, name: str) -> list[bytes]:
    """The rows as bytes, with no header. Compressed pieces can be concatenated, in both gzip and zstd."""
    dialect = OutputDialect.of(name)
    types = Counter(map(type, frame.dtypes))
    may_join = types[pl.Int8] > _SHORTEST_RUN and frame.height >= _FEWEST_JOINED
    if types.keys() <= _PLAIN and not may_join:
        return _lines(frame, dialect, "necessary")
    # Many Series methods read the name as a pattern, so the cells go without one.
    cells = [printable_column(column.alias(""), column.name) for column in frame]
    runs = [list(run) for _, run in groupby(cells, lambda column: may_join and _is_indicator(column))]
    savings = [max(len(run) - _SHORTEST_RUN, 0) if may_join and _is_indicator(run[0]) else 0 for run in runs]
    if sum(savings) <= _QUOTING_COST * sum(column.dtype == pl.String for column in cells):
        return _lines(_frame(cells), dialect, "necessary")
    # A joined run holds separators that Polars must not quote, so text has to be quoted here.
    joined: list[pl.Series] = []
    for run, saving in zip(runs, savings, strict=True):
        joined += _joined_indicators(run, dialect) if saving else (_escaped(each, dialect) for each in run)
    return _lines(_frame(joined), dialect, "never")


@lru_cache(maxsize=1)  # A run may write a thousand small files with one header.
def _header(names: tuple[str, ...], dialect: OutputDialect) -> list[bytes]:
    cells = _escaped(pl.Series(names, dtype=pl.String), dialect)
    return _lines(_frame([cells.str.join(dialect.separator)]), dialect, "never")


def _frame(cells: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([column.alias(str(place)) for place, column in enumerate(cells)])


def _lines(
    frame: pl.DataFrame, dialect: OutputDialect, quoting: Literal["necessary", "never"]
) -> list[bytes]:
    if frame.is_empty():
        return []
    chunks: list[bytes] = []

    def collect(data: bytes) -> int:  # A BytesIO would copy it.
        chunks.append(data)
        return len(data)

    frame.write_csv(
        cast(IO[bytes], SimpleNamespace(write=collect, flush=lambda: None)),
        include_header=False,
        separator=dialect.separator,
        quote_style=quoting,
        null_value='""' if frame.width == 1 else None,  # Most readers skip a blank line.
        time_format=_TIME,
        datetime_format=_DATETIME,
        compression=dialect.compression,
        check_extension=False,
    )
    return chunks


def _is_indicator(column: pl.Series) -> bool:
    if column.dtype != pl.Int8 or column.has_nulls():
        return False
    return bool(column.to_numpy().view(np.uint8).max() <= 1)


def _joined_indicators(run: Sequence[pl.Series], dialect: OutputDialect) -> Iterator[pl.Series]:
    """Neighbouring indicator columns as a few text columns such as "0,1,0", which are quicker to write."""
    for start in range(0, len(run), _MOST_JOINED):
        some = run[start : start + _MOST_JOINED]
        patterns = np.zeros(len(some[0]), np.uint16)
        for column in some:
            patterns += patterns
            patterns += column.to_numpy().view(np.uint8)
        yield _indicator_texts(len(some), dialect.separator)[patterns]


@cache
def _indicator_texts(indicators: int, separator: str) -> pl.Series:
    """The text of every combination of so many indicators, in the order of the binary numbers."""
    return pl.Series(list(map(separator.join, product("01", repeat=indicators))))


def printable_column(column: pl.Series, name: str) -> pl.Series:
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Null, pl.Time):
        return column
    if dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if dtype in (pl.Date, pl.Datetime):
        return _dates(column, name)
    if dtype == pl.Duration:
        return column.dt.to_string("iso")
    if dtype.is_nested() and fits_json(column):
        return json_text(column)
    if isinstance(dtype, pl.BaseExtension):
        return printable_column(column.ext.storage(), name)
    content = "nested values" if dtype.is_nested() else "binary data" if dtype == pl.Binary else "objects"
    raise DataError(f"column {quoted(name)} holds {content}, which CSV cannot hold", hint=_OTHER_WAYS)


def _escaped(text: pl.Series, dialect: OutputDialect) -> pl.Series:
    if text.dtype != pl.String:
        return text
    special = text.str.contains(f'[{dialect.separator}"\r\n]') | (text == "")
    if not special.any():
        return text
    return ('"' + text.str.replace_all('"', '""', literal=True) + '"').zip_with(special, text)


def _dates(column: pl.Series, name: str) -> pl.Series:
    dtype = column.dtype
    a_day = _TICKS_A_DAY[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
    ticks = column.to_physical()
    first, last = (cast(int, end or 0) // a_day for end in (ticks.min(), ticks.max()))
    if max(-first, last) > _MOST_DAYS:
        raise DataError(f"column {quoted(name)} holds a date too far off to write", hint=_OTHER_WAYS)
    if not isinstance(dtype, pl.Datetime) or dtype.time_zone is None:
        return column
    text = column.dt.to_string(f"{_DATETIME}%:z")
    if first < 3 * 365:
        # Until 1972 some zones were off by odd seconds, which an ISO offset cannot say.
        exact = column.dt.base_utc_offset().dt.total_seconds() % 60 == 0
        text = text.zip_with(exact, column.dt.convert_time_zone("UTC").dt.to_string(f"{_DATETIME}%:z"))
    return text
