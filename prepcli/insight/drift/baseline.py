"""The state's summary of train, decoded and laid out for counting a new file against it."""

from itertools import pairwise

import msgspec
import numpy as np

from prepcli.core.arrays import Floats
from prepcli.core.levels import Levels
from prepcli.core.spread import leeway
from prepcli.core.state import ColumnSummary, State
from prepcli.core.words import quoted
from prepcli.engine.fitting.train_summary import joined_columns
from prepcli.engine.planning.plan import Plan
from prepcli.files.states import damaged


class Baseline:
    def __init__(self, state: State, plan: Plan, name: str) -> None:
        self.sample, self.summaries = state.train.sample, _decoded(state, name)
        self.rows = state.train.rows
        self.joined = [column for column in joined_columns(plan) if column.name in self.summaries]
        self.columns = [*(column for column in plan.inputs if column.name in self.summaries), *self.joined]
        self.numeric = [column for column in self.columns if column.kind == "number"]
        numbers = [self.summaries[column.name] for column in self.numeric]
        # One row for each number column. No value is up to NaN, or beyond it.
        self.cuts = _padded([summary.cuts for summary in numbers], 1)
        ranges = _padded([list(summary.range or ()) for summary in numbers], 2)
        with np.errstate(over="ignore"):
            self.bounds = ranges + leeway(ranges) * [-1, 1]
        self.levels = {
            c.slot: Levels(self.summaries[c.name].levels) for c in self.columns if c.kind != "number"
        }


def _decoded(state: State, name: str) -> dict[str, ColumnSummary]:
    try:
        found = msgspec.json.decode(bytes(state.train.columns) or b"{}", type=dict[str, ColumnSummary])
    except msgspec.MsgspecError as error:
        raise damaged(name, f"its summary of train: {error}") from None
    for column, summary in found.items():
        counts = [*summary.up_to, summary.values, state.train.sample]
        if (
            len(summary.cuts) != len(summary.up_to)
            or any(low > high for run in (counts, summary.cuts) for low, high in pairwise(run))
            or sum(summary.levels.values()) > summary.values
        ):
            raise damaged(name, f"its summary of {quoted(column)} does not add up")
    return found


def _padded(rows: list[list[float]], least: int) -> Floats:
    width = max([least, *map(len, rows)])
    return np.array([row + [np.nan] * (width - len(row)) for row in rows]).reshape(len(rows), width)
