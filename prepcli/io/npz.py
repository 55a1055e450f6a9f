"""Features as a CSR matrix in a file that `scipy.sparse.load_npz` opens, with the other columns beside it."""

import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.errors import DataError
from prepcli.data.matrix import SparseData
from prepcli.data.settings import WriteOptions
from prepcli.data.values.text import as_text

_HELD_BYTES = 2**25  # Of each array. The rest waits in a temporary file.
_NAMES_AT_ONCE = 4096


class SparseRows(NamedTuple):
    """Some rows of a table, for a model."""

    features: SparseData
    others: Mapping[str, pl.DataFrame]  # The columns that have a role, as "y", "ids" ...

    def __getitem__(self, rows: slice) -> "SparseRows":  # type: ignore[override]
        features = self.features.gather(np.arange(len(self.features))[rows])
        assert isinstance(features, SparseData)
        return SparseRows(features, {name: frame[rows] for name, frame in self.others.items()})

    def with_floats(self, bits: int) -> "SparseRows":
        if bits == 64:
            return self
        with np.errstate(over="ignore"):
            narrow: Any = self.features.values.astype(np.float32)
        if (lost := np.isinf(narrow) & np.isfinite(self.features.values)).any():
            raise DataError(
                f"a feature holds {self.features.values[lost][0]}, which is too large for a 32-bit float",
                hint="scale the column, or take `float: 32` out of `write`",
            )
        return SparseRows(self.features.with_values(narrow), self.others)


def role_arrays(parts: Sequence[Mapping[str, pl.DataFrame]]) -> dict[str, NDArray[Any]]:
    """An array for each role: one column as a vector, and several as a matrix. None holds Python objects."""
    found = {}
    for name in parts[0]:
        frame = pl.concat([part[name] for part in parts], how="vertical_relaxed")
        arrays = [
            _array(column, as_words=not all(t.is_numeric() for t in frame.dtypes) and frame.width > 1)
            for column in frame
        ]
        found[name] = arrays[0] if len(arrays) == 1 else np.column_stack(arrays)
    return found


def _array(column: pl.Series, as_words: bool) -> NDArray[Any]:
    column = column.alias("")
    is_plain = column.dtype.is_float() or column.dtype in (pl.Date, pl.Datetime)
    if column.dtype.is_integer() or column.dtype == pl.Boolean:  # With missing values they become floats.
        column = column.cast(pl.Int8) if column.dtype == pl.Boolean else column
        is_plain = not column.has_nulls() or (column.abs() < 2**53).all()
    if is_plain and not as_words:
        return column.to_numpy()
    return as_text(column).fill_null("").to_numpy().astype(str)


def encode(rows: SparseRows, name: str) -> SparseRows:
    return rows


def write(
    file: BinaryIO, name: str, options: WriteOptions, columns: Sequence[str], pieces: Iterable[SparseRows]
) -> None:
    """`columns` are the features. An array's length comes before its values, so they wait until the end."""
    with ExitStack() as stack:
        waiting = {key: stack.enter_context(SpooledTemporaryFile(_HELD_BYTES)) for key in ("data", "indices")}
        sizes, others = [np.zeros(1, np.int64)], []
        for features, own in pieces:
            waiting["data"].write(features.values.data)
            waiting["indices"].write(features.indices.data)
            sizes.append(features.sizes())
            others.append(own)
        indptr = np.cumsum(np.concatenate(sizes))
        arrays = {
            "format": np.array(b"csr"),
            "shape": np.array([len(indptr) - 1, len(columns)]),
            "indptr": indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr,
            **role_arrays(others),
        }
        archive = stack.enter_context(zipfile.ZipFile(_WriteOnly(file), "w"))  # type: ignore[call-overload]
        for key, dtype in ("data", f"float{options.float}"), ("indices", "int32"):
            with _entry(archive, key, np.dtype(dtype), (int(indptr[-1]),)) as entry:
                waiting[key].seek(0)
                shutil.copyfileobj(waiting[key], entry, 2**20)
        for key, array in arrays.items():
            with _entry(archive, key, array.dtype, array.shape) as entry:
                entry.write(array.tobytes())
        # Each name is padded to the longest, so they are compressed.
        text = np.dtype(f"<U{max(map(len, columns))}")
        with _entry(archive, "feature_names", text, (len(columns),), zipfile.ZIP_DEFLATED) as entry:
            for start in range(0, len(columns), _NAMES_AT_ONCE):
                entry.write(np.array(columns[start : start + _NAMES_AT_ONCE], text).tobytes())


@contextmanager
def _entry(
    archive: zipfile.ZipFile,
    key: str,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    method: int = zipfile.ZIP_STORED,
) -> Iterator[IO[bytes]]:
    """An array in the archive, ready for its values. It has no date, so its bytes are always the same."""
    archive.compression, archive.compresslevel = method, 1
    with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
        np.lib.format.write_array_header_1_0(
            entry, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        yield entry


class _WriteOnly:
    """With no `seek`, an archive is written straight through, and the same to a file as to a pipe."""

    def __init__(self, file: BinaryIO) -> None:
        self.write, self.flush = file.write, file.flush
