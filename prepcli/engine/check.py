"""The pass of `check` over new files: runs the steps as `apply` would, and summarizes the columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import msgspec
import polars as pl

from prepcli.data.errors import DataError
from prepcli.data.messages import Note, did_you_mean, quoted
from prepcli.data.schema import match_names
from prepcli.data.settings import Format, output_of
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy, bad_rows, bad_value_error
from prepcli.engine.column_summary import NewSummary, summarize_like
from prepcli.engine.expectations import Failure
from prepcli.engine.guard import Guard, count_outcomes
from prepcli.engine.output import output_spec
from prepcli.engine.partitions import FileColumns, Partition, StoredBlock, partition_of
from prepcli.engine.subgraph import PartitionColumns, TransformCounts
from prepcli.engine.summary import new_missing
from prepcli.engine.train_sample import plain_values
from prepcli.engine.train_summary import joined_columns
from prepcli.engine.transform import ApplyRun, History, MatchedFile, match_input_columns, read_blocks
from prepcli.engine.workspace import Workspace
from prepcli.io.formats import encoder
from prepcli.io.source import Source
from prepcli.recipe.state import ColumnSummary, SavedState
from prepcli.recipe.state_file import damaged

_MOST_HINTS = 50


class Cause(NamedTuple):
    """What errors have in common, if they are reported as one."""

    column: str | None
    reason: str | None = None  # Given for bad values.
    always_stops: bool = True  # No --on-bad-value gets past it.
    file: str | None = None  # Given if it is the whole file's.


# A partition's run, the errors in writing it, and its summaries.
_Found = tuple[PartitionColumns, dict[Cause, DataError], dict[str, NewSummary]]


class FileScan:
    """One pass over new files. Their errors are collected, and not raised."""

    def __init__(self, state: SavedState, guard: Guard, state_name: str, policy: BadValuePolicy) -> None:
        self.state, self.policy, self.guard = state, policy, guard
        self.plan = plan = guard.plan
        self.train = _decode_summaries(state, state_name)
        self.columns = [c for c in (*plan.inputs, *joined_columns(plan)) if c.name in self.train]
        self.rows, self.bad_rows = 0, 0
        self.files: list[str] = []
        self.empty: list[str] = []  # Those with no rows.
        self.failures: list[Failure] = []
        self.new: dict[str, NewSummary] = {}  # Of the columns that any file has.
        self.missing: list[str] = []  # The required columns that any lacks.
        self.errors: dict[Cause, DataError] = {}  # The first of each cause.
        self.error_rows = Counter[Cause]()
        self.tally = TransformCounts()
        self.notes: list[Note] = []
        self._known = {
            node.context.column.slot: known
            for node in plan.step_nodes
            if (known := node.known_categories()) is not None
        }

    def run(
        self,
        names: Sequence[str],
        open_sources: Callable[[], Sequence[Source]],
        format: Format | None,
        workspace: Workspace,
        history: History,
    ) -> None:
        """`format` is the one that `apply` would write. An error in reading a file ends the pass over it."""
        self.files = list(names)
        reading = ApplyRun(self.plan, workspace, BadValueLog(self.policy), self.guard)
        files: list[MatchedFile] = []
        with self._collecting(Cause(None)):
            files = [
                (source, self._match(source)) for source in map(reading.with_optional_keys, open_sources())
            ]
            self.files = [source.name for source, _ in files]
            reading.read_history(files, history)
        self.notes += reading.notes
        for source, origin in [] if Cause(None) in self.errors else files:
            self._format = None if workspace.in_memory else format or source.output_format
            with self._collecting(Cause(None, file=source.name)):
                blocks = reading.blocks.get(id(origin)) or read_blocks(source, origin, workspace, self.rows)
                self._scan_file(origin, blocks, workspace)
            self.notes += source.notes
        # What was read of a broken file says little about the whole.
        if self.guard.inputs and all(cause.column is not None for cause in self.errors):
            self.failures = self.guard.inputs.failures
        self.notes = list(dict.fromkeys([*self.notes, *self.plan.tables.notes, *workspace.notes]))

    @contextmanager
    def _collecting(self, cause: Cause) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.errors[cause] = error

    def _scan_file(self, origin: FileColumns, blocks: Iterable[StoredBlock], workspace: Workspace) -> None:
        def scan(block: StoredBlock) -> tuple[StoredBlock, list[_Found]]:
            return block, list(map(self._scan_partition, self._spec.batches(partition_of(block), workspace)))

        self._prepare(origin)
        before, checks = self.rows, self.guard.inputs
        for block, results in workspace.map(scan, checks.observe(blocks) if checks else blocks):
            for run, errors, new in results:
                self._add(run, errors, new)
                outcomes = count_outcomes(self.plan.feature_nodes, run.tally)
                self.guard.add(id(origin), origin.name, len(run.rows), outcomes, run.tally.unseen)
            workspace.store.free(block.stored)
        if self.rows == before:
            self.empty.append(origin.name)

    def new_missing(self) -> dict[str, int]:
        return new_missing(self.plan, self.state, [self.tally])

    def _match(self, source: Source) -> FileColumns:
        plan = self.plan
        matches = match_names([column.name for column in plan.inputs], source.columns)
        missing = [name for name in plan.required_inputs if name not in matches]
        self.missing = list(dict.fromkeys([*self.missing, *missing]))
        extra = sorted(set(source.columns) - set(matches.values()))
        for name in missing:
            # Finding a similar name is slow, and a file that lacks so many columns is simply the wrong one.
            hint = did_you_mean(name, extra) if len(missing) <= _MOST_HINTS else None
            error = DataError(f"{source.name} has no column {quoted(name)}", hint=hint)
            self.errors[Cause(name, file=source.name)] = error
        origin = match_input_columns(source, plan.inputs, [], self.notes, keep_extra=False)
        used = plan.used_inputs | (self.guard.inputs.slots if self.guard.inputs else set())
        present = {slot: name for slot, name in origin.columns.items() if slot in used}
        return origin._replace(columns=present)

    def _prepare(self, origin: FileColumns) -> None:
        """Plan the pass. A missing column is read as missing values, so steps can still check the others."""
        plan, present = self.plan, origin.columns
        slots = {column.name: column.slot for column in plan.inputs}
        missing = {slots[name] for name in self.missing} - present.keys()
        lost, absent = map(plan.graph.downstream, (missing, set(slots.values()) - present.keys() - missing))
        self._summarized = [c for c in self.columns if c.slot not in lost and c.slot not in absent]
        outputs = [column for column in plan.outputs if column.slot not in absent]
        self._spec = output_spec(
            plan,
            outputs,
            output_of(self._format) if self._format else "frame",
            kept=[c.slot for c in self._summarized],
        )
        every = (*plan.inputs, *(column for node in plan.step_nodes for column in node.outputs))
        self._lost = {column.name for column in every if column.slot in lost}

    def _scan_partition(self, partition: Partition) -> _Found:
        run = self._spec.run(partition)
        run.values |= partition.data(c.slot for c in self._summarized if c.slot not in run.values)
        columns = {
            c.name: summarize_like(self.train[c.name], plain_values(run, c.slot, c), self._known.get(c.slot))
            for c in self._summarized
        }
        errors = dict(self._write_errors(run))
        run.values.clear()
        return run, errors, columns

    def _write_errors(self, run: PartitionColumns) -> Iterator[tuple[Cause, DataError]]:
        """The errors that writing each column would raise. Plain numbers and text cannot raise any."""
        if self._format is None:  # The result stays in memory.
            return
        encode = encoder("-", self._format, self.state.write)
        for name, slot in (
            (c.name, c.slot) for c in self._spec.columns if not c.members and self._format != "npz"
        ):
            dtype = run.values[slot].dtype
            is_plain_float = dtype.is_float() and self.state.write.float == 64
            if is_plain_float or dtype.is_integer() or dtype == pl.String:
                continue
            try:
                encode(pl.DataFrame({name: run.column(slot)}))
            except DataError as error:
                yield Cause(name), error

    def _add(self, run: PartitionColumns, errors: dict[Cause, DataError], new: dict[str, NewSummary]) -> None:
        self.rows += len(run.rows)
        self.tally.add(run.tally)
        self.errors |= errors | self.errors
        for name, summary in new.items():
            self.new[name] = self.new[name].merged(summary) if name in self.new else summary
        bad_values = [bad for bad in run.bad_values if bad.column not in self._lost]
        self.bad_rows += int(bad_rows(bad_values).sum())
        groups = defaultdict(list)
        for bad in bad_values:
            groups[Cause(bad.column, bad.reason, bad.ambiguity)].append(bad)
        for cause, group in groups.items():
            self.error_rows[cause] += int(bad_rows(group).sum())
            if cause not in self.errors:
                first = min(group, key=lambda bad: int(bad.rows.argmax()))
                self.errors[cause] = bad_value_error(first, run.partition)
                self.errors[cause].hint = first.hint


def _decode_summaries(state: SavedState, name: str) -> dict[str, ColumnSummary]:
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
            raise damaged(name, f"its summary of {quoted(column)} is inconsistent")
    return found
