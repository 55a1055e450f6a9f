"""The values of a sample of train, for the summary in its state and for its report."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, all_missing
from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.row_sizes import copied
from prepcli.data.schema import Column, Slot
from prepcli.data.values.read_as import ReadAs, read_column
from prepcli.engine.dataset import Dataset, FittedJob
from prepcli.engine.partitions import Partition, cut
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import TableSink
from prepcli.engine.subgraph import PartitionColumns, Subgraph
from prepcli.stats.aggregation import sampled

# Numbers, categories or dates. Of other types, only which values are missing. A bad value is missing too.
PlainValues: TypeAlias = Floats | pl.Series

_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 600, 10_000
_BLOCKS_AT_ONCE = 16
_MOST_CHARACTERS = 256  # That are kept of a text.
_READ_AS: dict[str, ReadAs] = {"number": "number", "flag": "category", "text": "category"}


def sample_size(columns: int) -> int:
    return min(max(_CELLS // max(columns, 1), _FEWEST_ROWS), _MOST_ROWS)


def plain_values(run: PartitionColumns, slot: Slot, column: Column, dates: bool = False) -> PlainValues:
    """The values of a column that is in `slot`. Without `dates`, those are not parsed."""
    read_as = "date" if dates and column.kind == "date" else _READ_AS.get(column.kind, "key")
    mark = run.partition.origin.marks.get(slot, "point")
    try:
        values, *_ = read_column(run.values[slot], read_as, column.schema, mark)
    except DataError:  # Lists and the like, where train had plain values.
        values = ColumnData(all_missing(pl.Float64() if read_as == "number" else pl.String(), len(run.rows)))
    if read_as == "key":
        return pl.Series(np.where(values.null_mask(), np.nan, 0), nan_to_null=True)
    return values.numbers() if read_as == "number" else values.series()


def sample_values(
    data: Dataset, fitted: FittedJob, columns: Sequence[Column], size: int, dates: bool = False
) -> dict[Slot, PlainValues]:
    """Input or joined columns in a sample of train, before any step drops or adds rows. Long text is cut."""
    return _sampled(data, fitted, columns, size, partial(_start_of_values, dates))


def sample_lengths(
    data: Dataset, fitted: FittedJob, columns: Sequence[Column], size: int, values: Mapping[Slot, PlainValues]
) -> dict[Slot, PlainValues]:
    """The characters of each text in the same sample, for the columns whose `values` may be cut short."""
    texts = (
        (c, own) for c in columns if isinstance(own := values[c.slot], pl.Series) and own.dtype == pl.String
    )
    long = [column for column, text in texts if _has_long_text(text)]
    return _sampled(data, fitted, long, size, _lengths) if long else {}


_Measure = Callable[[PartitionColumns, Slot, Column], PlainValues]


def _sampled(
    data: Dataset, fitted: FittedJob, columns: Sequence[Column], size: int, measure: _Measure
) -> dict[Slot, PlainValues]:
    # Reading has a cost per call, so the rows of several blocks are read together.
    blocks, wanted = data.loaded.blocks, {column.slot: column for column in columns}
    partitions = cut(blocks, sampled(fitted.rows, size), max(size * _BLOCKS_AT_ONCE // len(blocks), 1))
    run = partial(Subgraph(fitted.plan.graph, wanted).run, training=False)
    return _gather(data, partitions, partial(_read, run, wanted, measure))


def _read(
    run: Callable[[Partition], PartitionColumns],
    wanted: Mapping[Slot, Column],
    measure: _Measure,
    rows: Partition,
) -> dict[Slot, PlainValues]:
    made = run(rows)
    return {column.slot: measure(made, slot, column) for slot, column in wanted.items()}


def _start_of_values(dates: bool, run: PartitionColumns, slot: Slot, column: Column) -> PlainValues:
    values = plain_values(run, slot, column, dates)
    if isinstance(values, pl.Series) and values.dtype == pl.String and _has_long_text(values):
        return copied(values.str.head(_MOST_CHARACTERS))
    return values


def _lengths(run: PartitionColumns, slot: Slot, column: Column) -> PlainValues:
    return pl.Series(plain_values(run, slot, column)).str.len_chars()


def _has_long_text(text: pl.Series) -> bool:
    return bool((text.str.len_bytes() >= _MOST_CHARACTERS).any())


def _gather(
    data: Dataset, partitions: Sequence[Partition], read: Callable[[Partition], dict[Slot, PlainValues]]
) -> dict[Slot, PlainValues]:
    found, *rest = data.workspace.map(read, partitions)
    for slot, first in found.items():
        parts: list[Any] = [first, *(part[slot] for part in rest)]
        found[slot] = pl.concat(parts) if isinstance(first, pl.Series) else np.concatenate(parts)
    return found


class TrainSample(NamedTuple):
    """The same number of train rows before and after the steps."""

    plan: Plan
    rows: int
    before: dict[Slot, PlainValues]  # By the slots of the inputs.
    after: dict[Slot, PlainValues]  # By those of the outputs, matrices aside.


def train_sample(data: Dataset, fitted: FittedJob) -> TrainSample:
    """The rows after are those that train's table gets: cross-fitted, filtered and balanced."""
    plan, spec, partitions = fitted.plan, fitted.spec(TableSink("csv")), fitted.fitter.partitions
    size = min(sample_size(len(plan.inputs)), int(np.count_nonzero(fitted.rows)))
    *ends, rows = np.cumsum([len(each) for each in partitions])
    kept = np.split(sampled(np.ones(rows, bool), size), ends)
    some = [each.filter(keep) for each, keep in zip(partitions, kept, strict=True) if keep.any()]
    singles = {
        own.slot: each for own, each in zip(spec.columns, plan.outputs, strict=True) if not each.members
    }
    after = _gather(data, some, partial(_read, spec.run, singles, partial(_start_of_values, True)))
    return TrainSample(plan, size, sample_values(data, fitted, plan.inputs, size, dates=True), after)
