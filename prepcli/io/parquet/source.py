"""A Parquet file, or a folder of them, as a source of blocks."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from glob import glob
from itertools import filterfalse, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted, listed, quoted
from prepcli.data.settings import FileLayout, ReadOptions
from prepcli.io.arrow import common_type, supported_type, to_series
from prepcli.io.inputs import PARQUET_ENDINGS, Input, changed, printable
from prepcli.io.pandas_metadata import UNNAMED_INDEX
from prepcli.io.parquet.file import ParquetFile, RowReader, spool, with_named_zone
from prepcli.io.parquet.small_files import read_together, small_files_together
from prepcli.io.source import Block, BlockReader, FileChunks, Source, TypedSource, normalize_name

_SAME_COLUMNS = "every file of a folder must have the same columns"
_NANOSECOND_RANGE = 2**63 // 10**6 - 1  # In milliseconds, either side of 1970.
_CALENDAR_RANGE = 260_000 * 365 * 86_400_000  # Polars has no dates beyond.
_SCAN_ROWS = 2**18
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TABLE_FORMATS = {
    "_delta_log": "a table in the Delta Lake format",
    ".hoodie": "a table in the Hudi format",
    "metadata/*.metadata.json*": "a table in the Iceberg format",
    "_spark_metadata": "the output of a Spark stream",
}
_DIGITS = re.compile(r"([0-9]+)")
# Other tables, and files that are compressed or still being written.
_DATA_FILE = re.compile(
    r"(?i)^part[-._]?[0-9]|^[0-9]+_[0-9]+$"
    r"|\.(?:csv|tsv|jsonl|ndjson|orc|avro|feather|arrow|xlsx?|parquet|parq|pq)(?:[._]|$)"
)


def open_file(path: str, file: Input, layout: FileLayout, like: Source | None) -> Source:
    if like and not file.is_pipe:  # Several files of such a table are no safer than its folder.
        _check_no_table_log(Path(path).resolve().parents, path)
    content = spool(file) if file.is_pipe or file.compressed else None
    return ParquetSource(file.name, [ParquetFile(path, content)], layout)


class ParquetSource(TypedSource):
    """One or more files as a table. `partitions` are further columns, with one value for each file."""

    def __init__(
        self,
        name: str,
        files: list[ParquetFile],
        layout: FileLayout,
        partitions: Mapping[str, pl.Series] = {},
    ) -> None:
        self._files = files
        # A state, like the `timezone` option, says which zone times are converted to.
        self._keeps_zones = isinstance(layout, ReadOptions) and layout.timezone is None
        self._units: dict[str, str] = {}
        unlike = [next(alike) for _, alike in groupby(files, attrgetter("columns"))]
        self._types = {column: _common_type(unlike, column) for column in _common_columns(unlike)}
        self._partitions = {key: values for key, values in partitions.items() if key not in self._types}
        notes = files[0].notes + [
            Note(f"{name}: left out {quoted(column)}, the row numbers that pandas saved")
            for column in filter(UNNAMED_INDEX.fullmatch, files[0].columns)
        ]
        rows = sum(file.rows for file in files)
        super().__init__(name, [*self._types, *self._partitions], files[0].unnamed, notes, rows)

    def sample(self, columns: Collection[str] | None = None) -> Block:
        """A block of no rows. The footer has the types, and one row would cost a page of every column."""
        return next(self._readers(self.columns if columns is None else columns)).block([], range(0))

    def _pieces(self, columns: Collection[str]) -> Iterable[BlockReader]:
        paths = [file.path for file in self._files[:1] if file.path]
        return FileChunks(partial(self._cut, list(self._readers(columns)), self._max_bytes), paths)

    def _cut(self, readers: list[RowReader], max_bytes: int) -> Iterator[BlockReader]:
        for some in small_files_together(readers):
            yield from [partial(read_together, some)] if some[1:] else some[0].pieces(max_bytes)
        if not self.rows:
            yield partial(readers[0].block, [], range(0))

    def _check_unchanged(self) -> None:
        for file in self._files:
            file.snapshot.check()

    def _readers(self, columns: Collection[str]) -> Iterator[RowReader]:
        chosen, before = set(columns), 0
        for name in self._types:
            if name in chosen and name not in self._units:
                self._units[name] = unit = _int96_unit(self._files, name)
                self._types[name] = self._types[name] if unit == "ns" else self._type_in(name, unit)
        types = {name: kind for name, kind in self._types.items() if name in chosen}
        for at, file in enumerate(self._files):
            constants = {key: each.slice(at, 1) for key, each in self._partitions.items() if key in chosen}
            yield RowReader(file, types, self._units, constants, self._keeps_zones, before)
            before += file.rows

    def _type_in(self, name: str, unit: str) -> Any:
        file = next(file for file in self._files if file.columns[name].int96)
        with file.reader(coerce_int96_timestamp_unit=unit) as reader:
            kind = supported_type(reader.schema_arrow.field(list(file.columns).index(name)).type)
        return pa.timestamp(unit, self._types[name].tz) if pa.types.is_timestamp(kind) else kind


class FolderSource(ParquetSource):
    def __init__(self, folder: str, layout: FileLayout) -> None:
        notes: list[Note] = []
        paths = _parquet_paths(folder, notes)
        last: list[Any] = []
        files = [ParquetFile(path, last=last) for path in paths]
        super().__init__(printable(folder), files, layout, _partition_columns(folder, paths))
        self.notes[:0] = notes
        self._folder = str(Path(folder).absolute())

    def _check_unchanged(self) -> None:
        super()._check_unchanged()
        if [file.path for file in self._files] != _parquet_paths(self._folder, []):
            raise changed(self.name, "folder")


def _common_columns(files: list[ParquetFile]) -> list[str]:
    columns, *others = (list(filterfalse(UNNAMED_INDEX.fullmatch, file.columns)) for file in files)
    for file, own in zip(files[1:], others, strict=True):
        if differing := sorted(set(columns).symmetric_difference(own)):
            message = f"the columns differ from those of {files[0].name}: {listed(map(quoted, differing))}"
            raise DataError(message, at=file.name, hint=_SAME_COLUMNS)
    return columns


def _common_type(files: list[ParquetFile], column: str) -> Any:
    """The type that suits a column in every file. One file may have only nulls, or only integers."""
    kind, *others = (supported_type(with_named_zone(file.columns[column].type)) for file in files)
    for file, own in zip(files[1:], others, strict=True):
        if (common := kind if own == kind else common_type(kind, own)) is None:
            message = f"column {quoted(column)} is {own} here, but {kind} in the files before"
            raise DataError(message, at=file.name, hint=_SAME_COLUMNS)
        kind = common
    return kind


def _int96_unit(files: Sequence[ParquetFile], name: str) -> str:
    """The unit that holds every time of an INT96 column. Arrow wraps those that its unit cannot hold."""
    files = [file for file in files if file.columns[name].int96]
    furthest = 0
    for file in files:
        for times in _all_times(file, name, "ms"):
            furthest = max(furthest, int(times.max(initial=0)), -int(times.min(initial=0)))
        if furthest > _CALENDAR_RANGE:
            message = f"column {quoted(name)} holds a time past the year 260,000, which is not supported"
            raise DataError(message, at=file.name, hint="correct or drop it where the file is written")
    if furthest <= _NANOSECOND_RANGE:
        return "ns"
    for file in files:
        readings = zip(_all_times(file, name, "us"), _all_times(file, name, "ns"), strict=True)
        # Both sides wrap alike, so they differ only by true nanoseconds.
        if any((micro * 1000 != nano).any() for micro, nano in readings):
            message = f"column {quoted(name)} has both nanoseconds and times outside the years 1678 to 2261"
            raise DataError(message, at=file.name, hint="no one unit holds both; write them as microseconds")
    return "us"


def _all_times(file: ParquetFile, name: str, unit: str) -> Iterator[NDArray[np.int64]]:
    for batch in file.batches([name], range(len(file.groups)), _SCAN_ROWS, unit):
        yield from _times(batch[name])


def _times(array: Any) -> Iterator[NDArray[np.int64]]:
    if pa.types.is_timestamp(array.type):
        yield to_series(array.view(pa.int64())).drop_nulls().to_numpy()
    elif pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from _times(field)
    elif array.type.num_fields:
        yield from _times(array.values)


def _parquet_paths(folder: str, notes: list[Note]) -> list[str]:
    """The Parquet files under a folder, in natural order. Raises if reading only those would lose rows."""
    root = Path(folder)
    _check_no_table_log(root.resolve().parents, folder)
    if any((root / "_temporary").glob("*/*")) and not (root / "_SUCCESS").exists():
        hint = "wait for the job that writes it, or run that job again"
        raise DataError("the folder is unfinished: it has _temporary but no _SUCCESS", at=folder, hint=hint)
    found = {path: _is_parquet(path) for path in _walk(root, set())}
    paths = [path for path in found if found[path]]
    others = [str(Path(path).relative_to(root)) for path in found if not found[path]]
    if not paths:
        raise DataError("the folder holds no Parquet file", at=folder, hint="name CSV files one by one")
    if tables := [name for name in others if _DATA_FILE.search(Path(name).name)]:
        message = f"the folder holds data that is not Parquet, whose rows would be left out: {listed(tables)}"
        raise DataError(message, at=folder, hint="move it out of the folder, or name the files one by one")
    if others:
        skipped = counted(len(others), "file")
        notes.append(Note(f"{folder}: skipped {skipped} of another kind: {listed(others)}"))
    return paths


def _check_no_table_log(folders: Iterable[Path], name: str) -> None:
    """Raises if a folder is a table such as Delta Lake, where only a log says which files are current."""
    for folder in folders:
        for sign, kind in _TABLE_FORMATS.items():
            if glob(sign, root_dir=folder):  # noqa: PTH207
                hint = "its files can hold old, deleted and uncommitted rows too; export it as plain Parquet"
                raise DataError(f"the folder {quoted(folder)} is {kind}", at=name, hint=hint)


def _walk(folder: Path, seen: set[Path]) -> Iterator[str]:
    """The paths are text, because making a `Path` costs as much as parsing a small file's footer."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    _check_no_table_log([real, *real.parents] if folder.is_symlink() else [real], str(folder))
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: _natural_order(entry.name))
    for entry in entries:
        if (is_hidden := entry.name.startswith((".", "_"))) and "=" not in entry.name:
            continue
        if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk(folder / entry.name, seen)
        elif not (is_hidden or entry.name.endswith((".crc", "_$folder$"))):
            yield entry.path.removeprefix("./")


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key by which part.2 comes before part.10."""
    return [int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(name))], name


def _is_parquet(path: str) -> bool:
    if path.lower().endswith(PARQUET_ENDINGS):
        return True
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:  # Hive and Athena give their files no ending.
        return file.read(4) == b"PAR1"


def _partition_columns(folder: str, paths: Sequence[str]) -> dict[str, pl.Series]:
    """A column for each key of the `key=value` folders, with one value a file: integers or else text."""
    pairs = [_keys(Path(path), folder) if "=" in path else {} for path in paths]
    for path, own in zip(paths, pairs, strict=True):
        if own.keys() != pairs[0].keys():
            message = f"the file lies under other key=value folders than {paths[0]}"
            raise DataError(message, at=path, hint=_SAME_COLUMNS)
    columns = {}
    for key in pairs[0]:
        values = [None if own[key] in ("", _NO_VALUE) else own[key] for own in pairs]
        whole = any(values) and all(value is None or _WHOLE_NUMBER.fullmatch(value) for value in values)
        columns[key] = pl.Series(key, values, pl.String).cast(pl.Int64 if whole else pl.String)
    return columns


def _keys(path: Path, folder: str) -> dict[str, str]:
    pairs = (
        os.fsencode(part).split(b"=", 1) for part in path.relative_to(folder).parent.parts if "=" in part
    )
    try:
        return {
            normalize_name(unquote_to_bytes(key).decode()): unquote_to_bytes(own).decode()
            for key, own in pairs
            if key
        }
    except UnicodeDecodeError:
        raise DataError("a key=value folder's name is not UTF-8", at=str(path), hint="rename it") from None
