"""Helpers for the steps that take several numeric columns together."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from prepcli.data.arrays import Floats, floats
from prepcli.data.batch import Batch, Context
from prepcli.data.matrix import DenseData, SparseData
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column, single_names
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, aggregate, sample
from prepcli.stats.moments import PickColumns, deviations, moments_of, own_columns
from prepcli.steps.base import Step, Traits, require

_SAMPLE_CELLS, _FEWEST_ROWS = 2**22, 2_000


class MultiColumnStep(Step, frozen=True):
    """A step that takes its columns together: numbers, and booleans as 0 and 1."""

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True)

    def read_as(self, column: Column) -> ReadAs:
        return "flag" if column.kind == "flag" else "number"


def input_names(context: Context) -> list[str]:
    return single_names([*context.columns, *context.using])


def limit_columns(context: Context, most: int) -> None:
    width = len(context.columns) + len(context.using)
    require(width <= most, f"it takes at most {most:,} columns, not {width:,}")


def sample_size(context: Context, most: int) -> int:
    """At most `most` rows, and fewer of a wide table, so that the sample stays small."""
    return min(most, max(_SAMPLE_CELLS // len(input_names(context)), _FEWEST_ROWS))


def training_sample(context: Context, most: int, pick: PickColumns = own_columns) -> Fitting[Floats]:
    """Sample at most `most` training rows as a matrix, with a notice if that leaves some out."""
    if context.rows > most:
        context.notice(f"fitted on a seeded sample of {most:,} of the {context.rows:,} training rows")
    return np.column_stack([floats(column) for column in (yield from sample(context, most, pick))])


def sparse_of(batch: Batch) -> SparseData:
    assert isinstance(batch.column_data, SparseData)
    return batch.column_data


def per_feature(
    context: Context,
    of_dense: Callable[[Context], Fitting[Floats]],
    of_sparse: Callable[[Context], Fitting[Floats]],
) -> Fitting[Floats]:
    """A statistic whose last axis has an entry for each single column, matrices' columns included.

    `of_sparse` is fitted on each sparse matrix alone, and `of_dense` on single columns of all the rest.
    """
    if not any(column.members for column in context.columns):
        return (yield from of_dense(context))
    is_sparse = yield from aggregate(
        lambda batch: np.array([isinstance(each, SparseData) for each in batch.data]), lambda parts: parts[0]
    )
    groups = [[index] for index in np.flatnonzero(is_sparse).tolist()]
    groups += filter(None, [np.flatnonzero(~is_sparse).tolist()])
    owners = np.repeat(np.arange(len(is_sparse)), [len(column.names) for column in context.columns])
    found = []
    for group in groups:
        columns = [context.columns[index] for index in group]
        if not is_sparse[group[0]]:
            columns = [each._replace(name=name, members=None) for each in columns for name in each.names]
        own = replace(context, columns=columns, names=[column.name for column in columns])
        found.append((yield from _on_columns((of_sparse if is_sparse[group[0]] else of_dense)(own), group)))
    places = np.concatenate([np.flatnonzero(np.isin(owners, group)) for group in groups])
    return np.concatenate(found, axis=-1)[..., np.argsort(places)]


def _on_columns(fitting: Fitting[Floats], chosen: Sequence[int]) -> Fitting[Floats]:
    """Fit on batches that have only some of the columns, with each dense matrix taken apart."""

    def measure(inner: Callable[[Batch], Any], batch: Batch) -> Any:
        own, columns = copy(batch), (batch.data[index] for index in chosen)
        own.data = [
            c for each in columns for c in (each.columns() if isinstance(each, DenseData) else [each])
        ]
        return inner(own)

    result = None
    while True:
        try:
            request = fitting.send(result)
        except StopIteration as end:
            return np.asarray(end.value)
        result = yield request._replace(measure=partial(measure, request.measure))


def means_and_scales(context: Context, rows: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each sampled column; a constant column gets the scale 1."""
    found, names = moments_of(np.ascontiguousarray(rows.T)), np.array(input_names(context), object)
    if len(empty := names[found.size == 0]):
        where = "the training set" if len(rows) == context.rows else "the training sample"
        raise context.error(
            f"there are no values of {listed(map(quoted, empty), 3)} in {where} to fit on",
            "drop the column, or fill it with a constant",
        )
    scales = deviations(context, found, list(names))
    if len(constant := names[scales == 0]):
        context.notice(
            f"the training spread of {listed(map(quoted, constant), 3)} is zero, so the scale is 1"
        )
    return found.mean, np.where(scales == 0, 1.0, scales)
