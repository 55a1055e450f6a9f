"""One Parquet file: its footer, and its row groups as Arrow columns."""

import mmap
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
from pyarrow._parquet import ParquetReader  # `pyarrow.parquet` has it too, but loads every file system.

from prepcli.core.errors import DataError
from prepcli.core.limits import MAX_COLUMNS
from prepcli.core.words import Note
from prepcli.files.reading import faults
from prepcli.files.reading.inputs import Input, printable
from prepcli.files.reading.names import name_columns, tidy
from prepcli.files.reading.parquet_pandas import PandasMetadata, headings, period_frequency, period_type
from prepcli.files.reading.snapshots import Snapshot


@contextmanager
def guarded(name: str, fault: str = "the Parquet file is damaged or cut short") -> Iterator[None]:
    """Turns whatever the libraries make of a bad file into one error."""
    try:
        yield
    except MemoryError:
        raise
    except (
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        ValueError,
        IndexError,
    ) as error:
        if getattr(error, "errno", None):
            raise
        reason = str(error).strip().partition("\n")[0][:200]
        raise DataError(fault, at=name, hint=f"the reader said: {reason}") from error


class Column(NamedTuple):
    type: Any  # Arrow's.
    leaves: range  # The Parquet columns that store it: several, if it is nested.
    int96: bool = False
    period: str | None = None  # The frequency, if it holds pandas' periods.
    values: range | None = None  # Those of a pandas RangeIndex, which no leaf stores.


class ParquetFile:
    """Holds no handle, and of the footer only what planning needs."""

    def __init__(self, path: str, content: Any = None) -> None:
        self.name = name = printable(path)
        self.path = str(Path(path).absolute()) if content is None else None
        self.notes: list[Note] = []
        self._content = content  # An Arrow buffer, if the file is not at `path`.
        self._snapshot = None if self.path is None else Snapshot(self.path, name)
        with self.reader() as reader:
            schema, metadata = reader.schema_arrow, reader.metadata
            if len(schema) > MAX_COLUMNS:
                raise faults.many_columns(name)
            names, self.unnamed = name_columns(headings(schema), name, self.notes)
            pairs = metadata.metadata or {}
            pandas = PandasMetadata.of(pairs)
            types = pandas.restored_types(schema, b"ARROW:schema" in pairs)
            stored = metadata.schema
            ends = accumulate(_leaf_count(field.type) for field in schema)
            self.columns: dict[str, Column] = {}
            start = 0
            for column, field, kind, end in zip(names, schema, types, ends, strict=True):
                leaves = range(start, end)
                int96 = any(stored.column(leaf).physical_type == "INT96" for leaf in leaves)
                period = period_frequency(field)
                self.columns[column] = Column(period_type(period) if period else kind, leaves, int96, period)
                start = end
            for index, values in pandas.ranges(metadata.num_rows).items():
                self.columns.setdefault(tidy(index) or "index", Column(pa.int64(), range(0), values=values))
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            self.groups: list[tuple[int, int]] = [(group.num_rows, group.total_byte_size) for group in groups]
            self.rows: int = metadata.num_rows
            if any(rows < 0 for rows, _ in self.groups) or self.rows != sum(rows for rows, _ in self.groups):
                raise ValueError("the row counts in the footer disagree")

    def check(self) -> None:
        """Stops the run if the file is no longer the one whose footer was read."""
        if self._snapshot:
            self._snapshot.check()

    def _open(self) -> Any:
        # Arrow would take a path for a URI, expand its "~", and hide the reason that it cannot be opened.
        return pa.BufferReader(self._content) if self.path is None else pa.OSFile(os.fsencode(self.path))

    @contextmanager
    def reader(self, **options: Any) -> Iterator[Any]:
        checked = self._snapshot.checked() if self._snapshot else nullcontext()
        with checked, self._open() as source, guarded(self.name):
            reader = ParquetReader()
            reader.open(
                source,
                pre_buffer=False,
                arrow_extensions_enabled=False,
                page_checksum_verification=True,
                **options,
            )
            yield reader

    def leaves(self, names: Sequence[str]) -> list[int]:
        return [leaf for name in names for leaf in self.columns[name].leaves]

    def batches(
        self, names: Sequence[str], groups: Sequence[int], rows: int, unit: str, **options: Any
    ) -> Iterator[list[Any]]:
        """The columns `names`, in that order, so many rows at a time. `unit` is that of INT96 times."""
        with self.reader(buffer_size=2**16, coerce_int96_timestamp_unit=unit, **options) as reader:
            for batch in reader.iter_batches(
                rows, groups, column_indices=self.leaves(names), use_threads=False
            ):
                self.check()
                yield batch.columns


def spool(file: Input) -> Any:
    """Parquet is read from its end, so a stream goes first to a file. Having no name, it cannot linger."""
    with tempfile.TemporaryFile() as copy:
        try:
            copy.writelines(file.chunks(final=True))
        except DataError as error:
            raise DataError(error.message, at=file.name, hint=error.hint) from None
        copy.flush()
        return pa.py_buffer(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))


def _leaf_count(kind: Any) -> int:
    if isinstance(kind, pa.BaseExtensionType):
        return _leaf_count(kind.storage_type)
    # Asking for a damaged name raises here, where Polars would panic on it later.
    inner = [(field.name, field.type) for field in map(kind.field, range(kind.num_fields))]
    return sum(_leaf_count(each) for _, each in inner) or 1
