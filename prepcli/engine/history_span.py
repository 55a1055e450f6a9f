"""The span of time that a history covers, and whether it meets the new rows and goes back far enough."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from prepcli.data.arrays import Integers
from prepcli.data.column_data import ColumnData
from prepcli.data.values.dates import microseconds
from prepcli.engine.guard import STOP_SHARE, STOP_TRAIN_SHARE
from prepcli.engine.plan import Plan
from prepcli.recipe.state import StepShares, TrainSummary
from prepcli.stats.timeline import tick_numbers, ticks, without_missing
from prepcli.steps.base import HistoryStep

_LATEST = 10_000
_FEWEST_IRREGULAR = 20  # With fewer times, the intervals of an irregular series say little about the next.
_FEWEST_NEW_ROWS = 10  # One new customer may well have no history at all.


class TimeSpan(NamedTuple):
    """The times of some rows."""

    rows: int
    first: Integers  # The earliest, if there is any.
    latest: Integers  # The latest distinct ones, in order.

    @classmethod
    def of(cls, times: ColumnData) -> "TimeSpan":
        distinct = np.unique(ticks(without_missing([times], 1)[0]))
        return cls(len(times), distinct[:1].copy(), distinct[-_LATEST:].copy())

    @classmethod
    def union(cls, spans: Iterable["TimeSpan"]) -> "TimeSpan":
        rows, firsts, latest = zip(cls(0, np.zeros(0, np.int64), np.zeros(0, np.int64)), *spans, strict=True)
        return cls(
            sum(rows), np.sort(np.concatenate(firsts))[:1], np.unique(np.concatenate(latest))[-_LATEST:]
        )

    def overlaps(self, other: "TimeSpan") -> bool:
        return bool((self.first <= other.latest[-1:]).any() and (other.first <= self.latest[-1:]).any())


def _reliable_periods(plan: Plan, train: TrainSummary) -> Iterator[float]:
    """The spans of the lags by time that nearly always found a value in train."""
    for node in plan.history_nodes if train.shares is not None else ():
        if isinstance(node.step, HistoryStep) and node.step.name == "lag":
            span, rows = node.step.reach(None)
            if not rows and (train.shares or {}).get(node.number, StepShares()).unmatched < STOP_TRAIN_SHARE:
                yield span


def shortfall(plan: Plan, history: TimeSpan, new: TimeSpan, train: TrainSummary) -> str | None:
    """What is wrong with the history, if it ends too early or starts too late for the new rows."""
    if not len(history.first) or not len(new.first):
        return "the history has no rows" if len(new.first) and new.rows >= _FEWEST_NEW_ROWS else None
    is_number = plan.role("time")[0].kind == "number"
    first, now, times, new_times = (
        tick_numbers(t) if is_number else t for t in (history.first, new.first, history.latest, new.latest)
    )

    def shown(time: float) -> str:
        return (
            f"{time:g}"
            if is_number
            else str(np.datetime64(int(time) // 10**6, "s")).removesuffix("T00:00:00")
        )

    ends_early = f"the history ends at {shown(times[-1])}, and the new rows start at {shown(now[0])}"
    for period in _reliable_periods(plan, train):
        if np.mean((times[-1] < new_times - period) & (new_times - period < now[0])) > STOP_SHARE:
            return ends_early
    if not len(intervals := np.diff(times)):
        return None
    is_regular = np.median(intervals) <= 1.05 * intervals.min()  # Summer time makes a day 4% shorter.
    if not is_regular and len(times) < _FEWEST_IRREGULAR:
        return None
    usual = intervals.max() * (1.05 if is_regular else 2)
    horizon = max(microseconds(node.context.horizon or "0", bare=1) or 0 for node in plan.history_nodes)
    if len(intervals) > 1 and now[0] - times[-1] > max(usual, horizon * 1.05):
        return ends_early
    # One with as many rows as train may be all there is.
    needed = now[0] - plan.history_reach.span
    if history.rows < train.rows and np.isfinite(needed) and first[0] - needed >= usual / 1.05:
        return f"the history starts at {shown(first[0])}, and the steps look back to {shown(needed)}"
    return None
