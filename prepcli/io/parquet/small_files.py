"""Reads many small Parquet files as one block, since each block has a cost in every later stage."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.io.arrow import as_data_error
from prepcli.io.parquet.file import (
    BLOCK_BYTES,
    DELTA,
    Arrays,
    ParquetFile,
    RowReader,
    block_rows,
    may_be_coded,
)
from prepcli.io.source import Block

_MOST_ROWS = 2**16


def small_files_together(readers: Sequence[RowReader]) -> Iterator[list[RowReader]]:
    """Runs of files that have the same columns and fit in one block. Any other file comes alone."""
    run: list[RowReader] = []
    rows = size = 0
    for reader in (each for each in readers if each.file.rows):
        file = reader.file
        own = sum(stored for _, stored in file.groups)
        rows, size = rows + file.rows, size + own
        fits = rows <= min(_MOST_ROWS, block_rows(file)) and 2 * size <= BLOCK_BYTES
        is_like = bool(run) and file.columns == run[0].file.columns
        if run and not (fits and is_like and (len(run) > 1 or _is_plain(file))):
            yield run
            run, rows, size = [], file.rows, own
        run.append(reader)
    if run:
        yield run


def _is_plain(file: ParquetFile) -> bool:
    return all(column.leaves and not column.int96 for column in file.columns.values())


def read_together(readers: Sequence[RowReader]) -> Block:
    first, sizes = readers[0], [reader.file.rows for reader in readers]
    names = [name for name in first.file.columns if name in first.types]
    texts = [column.leaves[0] for name in names if may_be_coded((column := first.file.columns[name]).type)]
    tables = [_read(reader.file, names, texts) for reader in readers] if names else []
    try:
        with as_data_error(first.file.name):
            joined = [
                {name: chunk}
                for at, name in enumerate(names)
                for chunk in _joined([chunk for table in tables for chunk in table.column(at).chunks])
            ]
        block = first._replace(constants={}).block(joined, range(sum(sizes)))
    except DataError:
        for reader, table in zip(readers, tables, strict=True):  # So that the error names its file.
            own: list[Arrays] = [{name: chunk} for at, name in enumerate(names) for chunk in table[at].chunks]
            reader.block(own, range(reader.file.rows))
        raise
    files = np.repeat(np.arange(len(readers)), sizes)
    for name in first.constants:
        values = ColumnData.concat([ColumnData.of(reader.constants[name]) for reader in readers])
        block.cells[name] = values.gather(files)
    return block


def _read(file: ParquetFile, names: Sequence[str], texts: Sequence[int]) -> Any:
    """The whole file. Text comes as codes, because a small file may repeat long values."""
    leaves = [leaf for name in names for leaf in file.columns[name].leaves]
    with file.reader(whole=True, read_dictionary=texts) as reader:
        groups = list(map(reader.metadata.row_group, range(len(file.groups))))
        coded = [leaf for leaf in texts if all(DELTA.isdisjoint(g.column(leaf).encodings) for g in groups)]
        if len(coded) < len(texts):
            return _read(file, names, coded)
        table = reader.read_all(column_indices=leaves, use_threads=False)
        if table.num_rows != file.rows:
            raise ValueError("the columns do not have the rows that the footer gives")
        return table


def _joined(chunks: list[Any]) -> list[Any]:
    """One array if that can be done, since converting each has a cost. Dictionaries become one."""
    kind = chunks[0].type
    is_coded = pa.types.is_dictionary(kind)
    if any(chunk.type != kind for chunk in chunks) or kind.num_fields or (is_coded and kind.bit_width < 32):
        return chunks
    for chunk in chunks if is_coded else ():
        chunk.validate(full=True)  # Arrow would follow a damaged code as it joins them.
    return [pa.concat_arrays(chunks)]
