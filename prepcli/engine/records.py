"""Transforms a few records with the plan's own nodes, and without the threads, store and sinks of a `Run`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers, all_missing
from prepcli.data.column_data import ColumnData, FloatData
from prepcli.data.limits import WIDE_MATRICES
from prepcli.data.matrix import MatrixData
from prepcli.data.messages import Note
from prepcli.data.schema import Slot
from prepcli.engine.executor import one_blas_thread
from prepcli.engine.guard import Guard, allowed, count_outcomes
from prepcli.engine.options import Options
from prepcli.engine.output import OutputSpec
from prepcli.engine.partitions import FileColumns, Partition
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import TableSink
from prepcli.engine.transform import match_input_columns, spec_without
from prepcli.io.records import Record, RecordSource, are_floats, flattened, plain_series
from prepcli.io.reshape import ReshapedSource, reshaped
from prepcli.recipe.expect import Expect
from prepcli.recipe.state import SavedState
from prepcli.steps.base import task_rows

_MAX_RECORDS = 512  # No `Run` cuts so few into batches, and its overhead matters little for more.
_TEXT = {str, type(None)}
_KEY_LISTS = 256  # How many lists of keys keep their match.


class RecordColumns(NamedTuple):
    """Some records, column by column."""

    values: dict[Any, Sequence[Any]]  # By key.
    size: int
    name: str  # For messages.

    def source(self) -> RecordSource:
        return RecordSource(*self)


class TransformedRecords(NamedTuple):
    records: list[dict[str, Any]]
    warnings: list[Note]


class _KeyMatch(NamedTuple):
    origin: FileColumns
    keys: dict[Slot, Any]  # The key of each input that is used.


class _Rows(Partition, frozen=True, kw_only=True):
    """A partition that holds its columns itself."""

    cells: dict[Slot, ColumnData]
    size: int
    file: FileColumns

    def __len__(self) -> int:
        return self.size

    @property
    def origin(self) -> FileColumns:
        return self.file

    def rows(self) -> Integers:
        return np.arange(self.size)

    def data(self, slots: Iterable[Slot]) -> dict[Slot, ColumnData]:
        if absent := set(slots).difference(self.cells):  # As in a file that has no target.
            return dict.fromkeys(absent, ColumnData(all_missing(pl.String(), self.size))) | self.cells
        return self.cells


class RecordTransformer:
    """What a state needs for records, prepared once. Threads may share it."""

    def __init__(self, state: SavedState, plan: Plan) -> None:
        self._state, self._plan, read = state, plan, state.read
        self._names = {*(column.name for column in plan.inputs), *(read.rename or ())}
        self._children: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self._names.difference((read.rename or {}).values())):
            for end in (at for at, letter in enumerate(name) if letter == "."):
                self._children[name[:end]].append(name)
        self._floats = {slot for slot, parse_as in plan.parse_as.items() if parse_as == "floats"}
        self._ids = [column.slot for column in plan.inputs if column.name in state.train.unique_id]
        self._needs_run = bool(
            plan.history_nodes
            or read.fill_down
            or read.unpivot
            or state.write.float != 64
            or plan.matrix_columns > WIDE_MATRICES
        )
        self._match = lru_cache(_KEY_LISTS)(self._match_keys)
        self._spec = lru_cache(_KEY_LISTS)(self._spec_for)

    def columns(self, records: Sequence[Record], name: str, complete: bool = True) -> RecordColumns:
        """If they must be `complete`, raises for a record that lacks a key that a feature needs."""
        flat = [flattened(record, self._names, self._children) for record in records]
        values: dict[Any, Sequence[Any]]
        if not flat:
            values = dict.fromkeys(self._plan.required_inputs, ())
        elif len(flat) == 1:
            values = {key: [value] for key, value in flat[0].items()}
        elif len(key_lists := dict.fromkeys(map(tuple, flat))) == 1:
            values = dict(zip(flat[0], map(list, zip(*(r.values() for r in flat), strict=True)), strict=True))
        else:
            values = self._aligned(flat, list(key_lists), name, complete)
        return RecordColumns(values, len(flat), name)

    def transform(
        self, columns: RecordColumns, options: Options, expect: Expect | None
    ) -> TransformedRecords | None:
        """Returns None if it takes a `Run`, which also deals with `expect`, bad values and repeated ids."""
        if self._needs_run or expect or columns.size > _MAX_RECORDS:
            return None
        options.bad_value_log()  # It checks the options.
        allow, match = allowed(options.allow), self._match(tuple(columns.values), columns.name, True)
        spec, most_rows, uses_blas = self._spec(frozenset(match.keys), options.features_only)
        if columns.size > most_rows or (columns.size > 1 and self._repeats_an_id(columns, match)):
            return None
        rows = _Rows((), cells=self._cells(columns, match), size=columns.size, file=match.origin)
        with one_blas_thread() if uses_blas else nullcontext():
            run = spec.run(rows)
        if run.bad_values:
            return None
        notes = []
        if outcomes := count_outcomes(self._plan.feature_nodes, run.tally):
            guard = Guard(self._plan, self._state.train, allow)
            guard.add(0, columns.name, columns.size, outcomes, run.tally.unseen)
            notes = guard.finish()
        lists: list[list[Any]] = []
        for column in spec.columns:
            values = run.values[column.slot]
            if column.members and isinstance(values, MatrixData):
                lists += _matrix_lists(values)
            else:
                lists.append(values.to_list())
        results = zip(*lists, strict=True) if lists else [()] * columns.size
        return TransformedRecords([dict(zip(spec.names, row, strict=True)) for row in results], notes)

    def _repeats_an_id(self, columns: RecordColumns, match: _KeyMatch) -> bool:
        ids = [map(str, columns.values[match.keys[slot]]) for slot in self._ids if slot in match.keys]
        return bool(ids) and len(set(zip(*ids, strict=True))) < columns.size

    def _cells(self, columns: RecordColumns, match: _KeyMatch) -> dict[Slot, ColumnData]:
        own = {slot: columns.values[key] for slot, key in match.keys.items()}
        # One array and one series for many columns take much less time than one for each.
        numbers = [slot for slot in own if slot in self._floats]
        if not are_floats([value for slot in numbers for value in own[slot]]):
            numbers = [slot for slot in numbers if are_floats(own[slot])]
        matrix = np.array([own.pop(slot) for slot in numbers], np.float64)
        cells: dict[Slot, ColumnData] = dict(zip(numbers, FloatData.rows_of(matrix), strict=True))
        texts = [slot for slot, values in own.items() if _TEXT.issuperset(map(type, values))]
        if (text := plain_series([value for slot in texts for value in own[slot]])) is not None:
            for position, slot in enumerate(texts):
                cells[slot] = ColumnData(text.slice(position * columns.size, columns.size))
        for slot in own.keys() - cells.keys():
            if (series := plain_series(own[slot])) is None:
                source = RecordSource({match.keys[slot]: own[slot]}, columns.size, columns.name)
                (cells[slot],) = source.block().cells.values()
            else:
                cells[slot] = ColumnData(series)
        return cells

    def _aligned(
        self, records: Sequence[Record], key_lists: Sequence[tuple[Any, ...]], name: str, complete: bool
    ) -> dict[Any, Sequence[Any]]:
        """The columns of records whose keys differ. Each input goes under the first key that matched it."""
        first: dict[Slot, Any] = {}
        moves = {}
        for keys in key_lists:
            match = self._match(keys, f"one of {name}", complete)
            moves[keys] = {key: first.setdefault(slot, key) for slot, key in match.keys.items()}
        values: dict[Any, Any] = defaultdict(lambda: [None] * len(records))
        for row, record in enumerate(records):
            moved = moves[tuple(record)]
            for key, value in record.items():
                if key in moved or key not in first.values():
                    values[moved.get(key, key)][row] = value
        return dict(values)

    def _match_keys(self, keys: tuple[Any, ...], name: str, complete: bool) -> _KeyMatch:
        plan, original = self._plan, RecordSource(dict.fromkeys(keys, ()), 0, name)
        source = reshaped(original, self._state.read)
        origin = match_input_columns(source, plan.inputs, plan.required_inputs if complete else (), [], False)
        key_of = dict(zip(original.columns, keys, strict=True))
        if isinstance(source, ReshapedSource):
            key_of = {new: key_of[old] for new, old in (source.unchanged or {}).items()}
        used = {slot: own for slot, own in origin.columns.items() if slot in plan.used_inputs}
        return _KeyMatch(origin, {slot: key_of[own] for slot, own in used.items() if own in key_of})

    def _spec_for(self, present: frozenset[Slot], features_only: bool) -> tuple[OutputSpec, int, bool]:
        """The spec, how many rows it takes at once, and whether a step may multiply matrices."""
        sink = TableSink("frame")
        sink.features_only = features_only
        spec = spec_without(self._plan, frozenset(self._plan.used_inputs - present), sink)
        is_wide = any(len(node.inputs) > 1 for node in self._plan.step_nodes) or self._plan.matrix_columns
        return spec, task_rows(spec.steps, _MAX_RECORDS), bool(is_wide)


def _matrix_lists(matrix: MatrixData) -> list[list[Any]]:
    """The values of each column. They are converted all at once, unless some are missing."""
    if matrix.null_counts().any():
        return [column.to_list() for column in matrix.columns()]
    sparse = matrix.sparse()
    array = np.zeros((matrix.width, len(matrix)), sparse.values.dtype)
    array[sparse.indices, sparse.rows()] = sparse.values
    return list(array.tolist())
