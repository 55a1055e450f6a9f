"""The readers and writers of each file format, and the choice among them."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl
from msgspec.structs import replace

from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.settings import FileLayout, Format, WriteOptions
from prepcli.io.inputs import PARQUET_ENDINGS, Input
from prepcli.io.source import Source
from prepcli.io.streams import is_stream

# By a pattern for a format's first bytes: the module whose `open_file` reads it. Any other file is CSV.
_READERS = {
    # A CSV header may begin with the gene PAR1; Parquet goes on with a byte that no text has.
    rb"(?s)PAR1\x15|PARE\x1c|PAR1.*\0": "prepcli.io.parquet.source",
    rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*(?:"[^\n]*"\s*:|\}\s*[\n,\]])': "prepcli.io.json_lines",
    rb'\s*\[\s*\[\s*"': "prepcli.io.json_lines",  # An array of arrays, which is refused there.
    rb"ARROW1\0|FEA1.{0,4}\0|\xff\xff\xff\xff": "prepcli.io.ipc",
    # Stata from version 13 and older Stata; then SAS and its transport files.
    rb"<stata_dta>|[f-s][\0-\x02]\x01\0": "prepcli.io.statistical",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "prepcli.io.statistical",
    # A zip archive that is not a workbook has been replaced by its table.
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "prepcli.io.sheets.source",
}
_JSON_NAME = re.compile(r"(?i)\.(?:json|jsonl|ndjson)(?:\.(?:gz|zst|bz2|xz|zip))?$")


class _Writer(NamedTuple):
    module: str  # It has an `encode` that makes a piece on any thread, and a `write`.
    endings: tuple[str, ...]


def _also_compressed(*endings: str) -> tuple[str, ...]:
    return tuple(ending + codec for ending in endings for codec in ("", ".gz", ".zst"))


_WRITERS: dict[Format, _Writer] = {
    "csv": _Writer("prepcli.io.csv.writer", _also_compressed(".csv", ".tsv")),
    "parquet": _Writer("prepcli.io.parquet.writer", (".parquet", ".pq")),
    "jsonl": _Writer("prepcli.io.json_lines", _also_compressed(".jsonl", ".ndjson")),
    "arrow": _Writer("prepcli.io.ipc", (".arrow", ".feather", ".ipc")),
    "npz": _Writer("prepcli.io.npz", (".npz",)),
}

_EXPORT = "save the table as CSV or Parquet"
_UNPACK = "unpack it, or pipe it in as -; only zip, gzip, zstd, bzip2 and xz are read directly"
_OTHER_FORMATS = [
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"(?s).{257}ustar[\0 ][0 ][0\0]", "a tar archive", _UNPACK),
    (rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh[1-9]1AY&SY|\xfd7zXZ", "compressed twice", _UNPACK),
    (rb"%PDF-", "a PDF document", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table)\b", "HTML or XML", _EXPORT),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the data with `git lfs pull`"),
]


def open_tables(paths: Iterable[str], layout: FileLayout) -> list[Source]:
    """Opens the files of one table."""
    sources: list[Source] = []
    for path in paths:
        sources.append(open_table(path, layout, like=sources[0] if sources else None))
    return sources


def open_table(path: str, layout: FileLayout, like: Source | None = None) -> Source:
    """Opens a file, a folder or stdin ("-"). The content decides the format, whatever the name's ending.

    `like` is an earlier file of the same table.
    """
    is_file = path == "-" or os.path.isfile(path)  # noqa: PTH113
    if not (is_file or (path and Path(path).exists())):
        raise _missing(path)
    if not is_file and Path(path).is_dir():
        from prepcli.io.parquet.source import FolderSource

        return FolderSource(path, layout)
    file = Input(path)
    file.keep_start(like is None)  # A table may have too many files to keep them all open.
    start = _start_of(file)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from prepcli.io.zips import unzipped

        file.keep_start(False)
        file, sheet = unzipped(file, layout.sheet)
        layout, start = replace(layout, sheet=sheet), _start_of(file)
    module = next((module for signature, module in _READERS.items() if re.match(signature, start)), None)
    if not module and _JSON_NAME.search(path) and re.search(rb"(?m)\A\s*\Z|^\s*[\[{]", start[:4096]):
        module = "prepcli.io.json_lines"  # It is empty, or its first line is broken.
    if module or not file.compressed:  # Other readers may pass over all of a file before its final read.
        file.keep_start(False)
    if module:
        source: Source = import_module(module).open_file(path, file, layout, like)
        return source
    _check_may_be_csv(path, file.name, start)
    from prepcli.io.csv.source import CsvSource

    return CsvSource(file, layout, like if isinstance(like, CsvSource) else None)


def _start_of(file: Input) -> bytes:
    with closing(file.chunks()) as chunks:
        return next(chunks, b"")


def _check_may_be_csv(path: str, name: str, start: bytes) -> None:
    for pattern, kind, hint in _OTHER_FORMATS:
        if re.match(pattern, start[:4096]):
            raise DataError(f"the file is {kind}, which cannot be read", at=name, hint=hint)
    if path.lower().endswith(PARQUET_ENDINGS):
        message = "the file is not Parquet, though its name says so" if start else "the file is empty"
        raise DataError(message, at=path, hint="if it is CSV, give it that ending")


def _missing(path: str) -> UsageError:
    folder = Path(path).parent
    try:
        hint = did_you_mean(path, (str(other) for other in folder.iterdir()))
    except (OSError, ValueError):
        hint = None
    return UsageError(f"there is no file {quoted(path)}", hint=hint)


def format_of(path: str) -> Format:
    """The format that a name asks for. A descriptor, pipe or device with no such name gets CSV."""
    for format, writer in _WRITERS.items():
        if path.lower().endswith(writer.endings):
            return format
    if is_stream(path):
        return "csv"
    endings = ", ".join(ending for writer in _WRITERS.values() for ending in writer.endings)
    message = f"cannot tell which format to write from the name {quoted(path)}"
    raise UsageError(message, hint=f"end it in one of {endings}")


def encoder(name: str, format: Format, options: WriteOptions) -> Callable[[Any], Any]:
    """A function that encodes a frame as a piece for `write_table`. It can be pickled, and is thread-safe."""
    return partial(_encode, name, format, options)


def write_table(
    name: str,
    format: Format,
    options: WriteOptions,
    columns: Sequence[str],
    file: BinaryIO,
    pieces: Iterable[Any],
    metadata: dict[str, str] | None = None,
) -> None:
    """Writes one or more pieces, in order. Only the calling thread touches `pieces` and `file`.

    `metadata` goes into a Parquet footer, and may be filled in until the pieces end.
    """
    if not columns:
        raise DataError(f"no column is left to write to {quoted(name)}", hint="drop fewer columns")
    footer = [{} if metadata is None else metadata] if format == "parquet" else []
    import_module(_WRITERS[format].module).write(file, name, options, columns, pieces, *footer)


def downcast_floats(options: WriteOptions, frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its floats cast to 32 bits, if the options say so."""
    if options.float == 64:
        return frame
    return pl.DataFrame({c.name: _downcast(c) if c.dtype == pl.Float64 else c for c in frame})


def _encode(name: str, format: Format, options: WriteOptions, rows: Any) -> Any:
    narrow = (
        downcast_floats(options, rows) if isinstance(rows, pl.DataFrame) else rows.with_floats(options.float)
    )
    return import_module(_WRITERS[format].module).encode(narrow, name)


def _downcast(column: pl.Series) -> pl.Series:
    values = column.alias("")  # Many Series methods read the name as a pattern.
    narrow = values.cast(pl.Float32)
    infinite = narrow.is_infinite()
    if infinite.any() and len(lost := values.filter(infinite & values.is_finite())):
        raise DataError(
            f"column {quoted(column.name)} holds {lost[0]!r}, which is too large for a 32-bit float",
            hint="scale the column, or take `float: 32` out of `write`",
        )
    return narrow.alias(column.name)
