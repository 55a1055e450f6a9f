"""A sample of train before and after the steps, taken while `fit` still holds its rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats
from prepcli.core.columns import Column, Slot
from prepcli.core.values.forms import Form
from prepcli.engine.fitting.jobs import Dataset, Trained
from prepcli.engine.fitting.sampling import FORMS, Cells, joined_cells, read_cells, sample_of, spread_over
from prepcli.engine.planning.plan import Plan
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.rendering import Recipient

Values = dict[Slot, Floats | pl.Series]
_FORMS: dict[str, Form] = {**FORMS, "date": "date"}


class Snapshot(NamedTuple):
    plan: Plan
    rows: int
    before: Values  # By the slots of the inputs.
    after: Values  # By those of the outputs.


def snapshot(data: Dataset, trained: Trained) -> Snapshot:
    """The rows after are those that train's table gets: cross-fitted, filtered and balanced."""
    plan, partitions = trained.planner.plan, trained.trainer.partitions
    size, before = sample_of(data.loaded.blocks, trained.rows, plan.inputs, data.workspace, _FORMS)
    chosen = np.zeros(sum(map(len, partitions)), bool)
    chosen[spread_over(len(chosen), size)] = True
    masks = np.split(chosen, np.cumsum([len(partition) for partition in partitions])[:-1])
    picked = [
        partition.narrowed(keep) for partition, keep in zip(partitions, masks, strict=True) if keep.any()
    ]
    outputs = plan.names.every()
    after = joined_cells(list(data.workspace.map(partial(_made, trained.recipient("csv"), outputs), picked)))
    return Snapshot(plan, size, _by_slot(before, plan.inputs), _by_slot(after, outputs))


def _made(recipient: Recipient, outputs: Sequence[Column], partition: Partition) -> Cells:
    values = recipient.run(partition).values
    cells = {column.slot: values[slot] for column, slot in zip(outputs, recipient.slots, strict=True)}
    return read_cells(cells, outputs, {}, _FORMS)


def _by_slot(cells: Cells, columns: Sequence[Column]) -> Values:
    numeric = [column.slot for column in columns if column.kind == "number"]
    return {**dict(zip(numeric, cells.numbers, strict=True)), **cells.others}
