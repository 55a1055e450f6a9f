"""Opens and writes tables of each format."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

import polars as pl

from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, did_you_mean, quoted
from prepcli.data.settings import Format, Layout, WriteOptions
from prepcli.io.csv import writer as csv
from prepcli.io.folders import PARQUET_ENDINGS, parquet_paths, partition_columns, refuse_table_formats
from prepcli.io.inputs import Input, printable
from prepcli.io.parquet import writer as parquet
from prepcli.io.source import Source
from prepcli.io.streams import named_descriptor

_EXPORT = "save the table as CSV or Parquet"
_UNPACK = "unpack it, or pipe it in as -; only gzip and zstd are read directly"
_OTHER_FORMATS = [
    (rb"(?s)PK\x03\x04.*(?:\[Content_Types\]|xl/|opendocument)", "a spreadsheet or other document", _EXPORT),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", _EXPORT),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"BZh[1-9]1AY&SY", "a bzip2 archive", _UNPACK),
    (rb"\xfd7zXZ", "an xz archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"(?s).{257}ustar[\0 ][0 ][0\0]", "a tar archive", _UNPACK),
    (rb"\x1f\x8b", "compressed twice", _UNPACK),
    (rb"%PDF-", "a PDF document", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"ARROW1\0", "an Arrow (Feather) file", _EXPORT),
    (rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table)\b", "HTML or XML", _EXPORT),
    (rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:', "JSON", _EXPORT),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the data with `git lfs pull`"),
]


def open_tables(paths: Iterable[str], layout: Layout) -> list[Source]:
    """The files of one table."""
    sources: list[Source] = []
    for path in paths:
        sources.append(open_table(path, layout, like=sources[0] if sources else None))
    return sources


def open_table(path: str, layout: Layout, like: Source | None = None) -> Source:
    """Reads the head of a file, a folder or stdin ("-"). Content tells the format, whatever the ending."""
    if path != "-":
        if not path or not Path(path).exists():
            raise _missing(path)
        if Path(path).is_dir():
            return _open_folder(path, layout)
    file = Input(path)
    start = _start(file)
    # A header may begin with the gene PAR1; Parquet goes on with a byte that no text has.
    if start.startswith((b"PAR1\x15", b"PARE\x1c")) or (start.startswith(b"PAR1") and 0 in start):
        if like and not file.is_pipe:  # Several files of such a table are no better than its folder.
            refuse_table_formats(Path(path).resolve().parents, path)
        return _open_parquet(path, file, layout)
    for pattern, kind, hint in _OTHER_FORMATS:
        if re.match(pattern, start[:4096]):
            raise DataError(f"the file is {kind}, not CSV or Parquet", at=file.name, hint=hint)
    if path.lower().endswith(PARQUET_ENDINGS):
        fault = "the file is not Parquet, though its name says so" if start else "the file is empty"
        raise DataError(fault, at=path, hint="if it is CSV, give it that ending")
    from prepcli.io.csv.source import CsvSource

    return CsvSource(file, layout, like if isinstance(like, CsvSource) else None)


def _missing(path: str) -> UsageError:
    folder = Path(path).parent
    try:
        hint = did_you_mean(path, (str(other) for other in folder.iterdir()))
    except (OSError, ValueError):
        hint = None
    return UsageError(f"there is no file {quoted(path)}", hint=hint)


def _start(file: Input) -> bytes:
    try:
        with closing(file.chunks()) as chunks:
            return next(chunks, b"")
    except DataError as error:
        raise DataError(error.message, at=file.name, hint=error.hint) from None


def _open_folder(path: str, layout: Layout) -> Source:
    from prepcli.io.parquet.file import ParquetFile
    from prepcli.io.parquet.source import ParquetSource

    notes: list[Note] = []
    paths = parquet_paths(path, notes)
    files = [ParquetFile(str(each)) for each in paths]
    return ParquetSource(printable(path), files, partition_columns(path, paths), notes, layout, folder=path)


def _open_parquet(path: str, file: Input, layout: Layout) -> Source:
    from prepcli.io.parquet.file import ParquetFile, spool
    from prepcli.io.parquet.source import ParquetSource

    content = spool(file) if file.is_pipe or file.compressed else None
    return ParquetSource(file.name, [ParquetFile(path, content)], {}, [], layout)


Encoded: TypeAlias = list[bytes] | pl.DataFrame

_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".csv.gz": "csv",
    ".csv.zst": "csv",
    ".tsv": "csv",
    ".tsv.gz": "csv",
    ".tsv.zst": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def format_of(path: str) -> Format:
    """The format that a name asks for. A descriptor, pipe or device with no such name gets CSV."""
    for ending, format in _FORMATS.items():
        if path.lower().endswith(ending):
            return format
    if named_descriptor(path) is not None or Path(path).is_char_device() or Path(path).is_fifo():
        return "csv"
    raise UsageError(
        f"cannot tell which format to write from the name {quoted(path)}",
        hint=f"end it in one of {', '.join(_FORMATS)}",
    )


def encoder(name: str, format: Format, options: WriteOptions) -> Callable[[pl.DataFrame], Encoded]:
    """What makes a piece for `write_table`. It can be pickled, and called from many threads at once."""
    return partial(_encode, name, format, options)


def write_table(
    file: BinaryIO,
    name: str,
    format: Format,
    options: WriteOptions,
    columns: Sequence[str],
    pieces: Iterable[Encoded],
) -> None:
    """Write one or more pieces, in order. Only the calling thread touches `pieces` and `file`."""
    if not columns:
        raise DataError(f"no column is left to write to {quoted(name)}", hint="drop fewer columns")
    if format == "csv":
        csv.write(file, csv.Dialect.of(name), columns, cast(Iterable[list[bytes]], pieces))
    else:
        parquet.write(file, options, cast(Iterable[pl.DataFrame], pieces))


def narrowed(options: WriteOptions, frame: pl.DataFrame) -> pl.DataFrame:
    if options.float == 64:
        return frame
    return pl.DataFrame({c.name: _narrowed(c) if c.dtype == pl.Float64 else c for c in frame})


def _encode(name: str, format: Format, options: WriteOptions, frame: pl.DataFrame) -> Encoded:
    frame = narrowed(options, frame)
    return csv.encode(frame, csv.Dialect.of(name)) if format == "csv" else parquet.encode(frame)


def _narrowed(column: pl.Series) -> pl.Series:
    values = column.alias("")  # Many Series methods read the name as a pattern.
    narrow = values.cast(pl.Float32)
    infinite = narrow.is_infinite()
    if infinite.any() and len(lost := values.filter(infinite & values.is_finite())):
        raise DataError(
            f"column {quoted(column.name)} holds {lost[0]!r}, which is too large for a 32-bit float",
            hint="scale the column, or take `float: 32` out of `write`",
        )
    return narrow.alias(column.name)
