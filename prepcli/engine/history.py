"""Indexes the earlier rows that `lag`, `rolling` and `fill_forward` look at."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from prepcli.data.column_data import ColumnData
from prepcli.data.schema import Slot
from prepcli.engine.graph import FitTask
from prepcli.engine.indexes import IndexBuilder
from prepcli.engine.store import Stored
from prepcli.engine.subgraph import PartitionColumns
from prepcli.engine.workspace import Workspace
from prepcli.stats.timeline import Timeline, ticks, without_missing
from prepcli.stats.windows import Windows, in_time_order
from prepcli.steps.base import HistoryStep


class SortedColumn(NamedTuple):
    """What the batches of a `HistoryStep` have as their `index`."""

    timeline: Timeline
    column: Windows


class _Wanted(NamedTuple):
    """A column, by its place among those that are gathered."""

    place: int
    statistics: set[str]
    ids: list[int] | None  # Those that order its ties, if that matters.


def keys_and_time(task: FitTask) -> tuple[Slot, ...]:
    return tuple(task.inputs[: len(task.context.keys) + 1])


class HistoryIndexer:
    """Sorts the rows once for all steps with the same keys. A pass calls `gather` on each partition."""

    def __init__(self, tasks: Sequence[FitTask], rows: int, workspace: Workspace) -> None:
        first = tasks[0]
        self._keys, self._time, self._step = len(first.context.keys), first.context.time, first.step.name
        self.slots = list(keys_and_time(first))
        self._wanted: dict[Hashable, _Wanted] = {}
        for task in tasks:
            assert isinstance(task.step, HistoryStep)
            self.slots += [slot for slot in task.inputs[self._keys + 1 :] if slot not in self.slots]
            place, *ids = map(self.slots.index, task.inputs[self._keys + 1 :])
            old = self._wanted.get(self._entry(task), _Wanted(place, set(), None))
            self._wanted[self._entry(task)] = _Wanted(
                place, old.statistics.union(task.step.statistics), ids if task.step.uses_order else old.ids
            )
        self._builder = IndexBuilder(self._keys, rows, len(self.slots) + len(tasks), workspace)

    def gather(self, run: PartitionColumns) -> Stored:
        assert self._time is not None
        run.require_times(self.slots[self._keys], self._time.name, self._step)
        return self._builder.gather(
            without_missing([run.values[slot] for slot in self.slots], self._keys + 1)
        )

    def finish(self, tasks: Iterable[FitTask], pieces: Sequence[Stored], workspace: Workspace) -> None:
        index = self._builder.finish(pieces, partial(_sorted_columns, self._keys, self._wanted), workspace)
        for task in tasks:
            task.context.index, task.done = index._replace(entry=self._entry(task)), True

    def _entry(self, task: FitTask) -> Slot:
        return task.inputs[self._keys + 1]


def _sorted_columns(
    keys: int, wanted: dict[Hashable, _Wanted], columns: list[ColumnData]
) -> dict[Hashable, SortedColumn]:
    timeline, found = Timeline(), {}
    order = timeline.sort(columns[:keys], ticks(columns[keys]), len(columns[keys]))
    for entry, (place, statistics, ids) in wanted.items():
        tie_breakers = None if ids is None else [columns[each] for each in ids]
        ordered, tied = in_time_order(columns[place], timeline, order, tie_breakers)
        found[entry] = SortedColumn(timeline, Windows(ordered, statistics, tied))
    return found
