"""Transforms files with a fitted plan, block by block, in constant memory."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from threading import Lock
from weakref import WeakKeyDictionary

import polars as pl

from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, counted, did_you_mean, listed, quoted
from prepcli.data.schema import Column, Slot, match_names, single_names
from prepcli.data.settings import Output
from prepcli.data.values.decimal_mark import marks_after_fit
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy
from prepcli.engine.guard import Guard, count_outcomes
from prepcli.engine.output import (
    EncodedBatch,
    OutputCounts,
    OutputSpec,
    OutputTable,
    output_spec,
    transform_and_encode,
)
from prepcli.engine.partitions import (
    LINE,
    FileColumns,
    Partition,
    StoredBlock,
    merge_small_blocks,
    partition_of,
)
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import TableSink
from prepcli.engine.store import Store, Stored
from prepcli.engine.subgraph import Subgraph, TransformCounts
from prepcli.engine.summary import Summary
from prepcli.engine.workspace import Workspace
from prepcli.io.absent_keys import with_optional_keys
from prepcli.io.source import Block, Source
from prepcli.recipe.expect import Outcome

MatchedFile = tuple[Source, FileColumns]
History = Sequence[Source | Sequence[StoredBlock]] | None  # The earlier rows. None if the user has not said.


class ApplyRun:
    """One run of `apply` or `invert`. The rows of all of its files are numbered in one count."""

    def __init__(
        self,
        plan: Plan,
        workspace: Workspace,
        bad_value_log: BadValueLog,
        guard: Guard | None = None,
        first_row: int = 0,
    ) -> None:
        """Rows are numbered from `first_row`. With a `guard`, call `check_guard` before keeping output."""
        self.rows, self.written = first_row, OutputCounts()
        self.columns: dict[str, Column] = {}  # Those that were written, in order.
        self.notes: list[Note] = []
        self._blank_rows: list[Note] = []
        self.blocks: dict[
            int, list[StoredBlock]
        ] = {}  # What `read_history` has read, by the id of its origin.
        self._checks = guard and guard.inputs
        plan.tables.use(workspace)
        self._plan, self._workspace, self._bad_value_log, self._guard = plan, workspace, bad_value_log, guard

    def match_columns(self, source: Source) -> MatchedFile:
        """Match a file's columns to the plan's inputs. Raises if it lacks one that a feature needs."""
        plan, rejecting = self._plan, self._bad_value_log.policy.action == "reject"
        source = self.with_optional_keys(source)
        origin = match_input_columns(
            source, plan.inputs, plan.required_inputs, self.notes, keep_extra=rejecting
        )
        if rejecting:  # Rejected rows are written whole, and as they came.
            return source, origin
        checked = self._checks.slots if self._checks else set()  # As floats, long keys would lose digits.
        used = {s: name for s, name in origin.columns.items() if s in plan.used_inputs or s in checked}
        numbers = {s: kind for s, kind in plan.parse_as.items() if kind == "integers" or s not in checked}
        return source, origin._replace(columns=used, numbers=numbers)

    def with_optional_keys(self, source: Source) -> Source:
        """The source, with missing values for any JSON key that it lacks and some rows of train lacked."""
        incomplete = self._guard.train.gaps if self._guard and self._guard.train else {}
        optional = [name for name in self._plan.required_inputs if name in incomplete]
        return with_optional_keys(source, [column.name for column in self._plan.inputs], optional)

    def read_history(self, files: Sequence[MatchedFile], history: History) -> None:
        """If the plan looks at earlier rows, read the files now and index their rows with the history's."""
        plan, workspace = self._plan, self._workspace
        if not plan.history_nodes:
            if history:
                self.notes.append(Note("--history is not needed, as no step looks at earlier rows"))
            return
        if history is None:
            raise UsageError(
                f"the recipe looks at earlier rows, so it needs {plan.history_needed()}",
                hint="give them with --history FILE; if the data has all there are, say --history none",
            )
        from prepcli.engine.history_files import index_history
        from prepcli.engine.history_span import shortfall

        tables: list[Sequence[StoredBlock]] = []
        for table in history:
            if not isinstance(table, Sequence):
                hint = "the history is earlier rows as they came, with the columns that `explain` lists"
                source, table = (
                    table,
                    list(read_blocks(table, self._match_history(table, hint), workspace, 0)),
                )
                self.notes += source.notes
            tables.append(table)
        for source, origin in files:
            if not history:
                self._match_history(
                    source, "the recipe takes its earlier values; give them with --history FILE"
                )
            self.blocks[id(origin)] = list(self._read(source, origin))
        tables.append([block for own in self.blocks.values() for block in own])
        found = index_history(plan, tables, workspace, self._bad_value_log.policy)
        self.notes += found.notes
        if history and (guard := self._guard) and guard.train:
            guard.history_shortfall = shortfall(plan, found.history, found.new, guard.train)

    def _match_history(self, source: Source, hint: str) -> FileColumns:
        needed = [column.name for column in self._plan.inputs if column.slot in self._plan.history_inputs]
        try:
            return match_input_columns(source, self._plan.inputs, needed, [], keep_extra=False)
        except DataError as error:
            error.hint = f"{hint}; {error.hint}"
            raise

    def write_one_table(self, files: Sequence[MatchedFile], sink: TableSink, name: str) -> None:
        """Write the files as one table."""
        self.write(self._spec(files, sink), files, sink, name)

    def write_table_per_file(
        self, files: Sequence[MatchedFile], sink: TableSink, names: Sequence[str]
    ) -> None:
        """Write a table for each file. Small files with the same columns are transformed together."""
        name_of = {id(origin): name for (_, origin), name in zip(files, names, strict=True)}
        for _, group in groupby(files, lambda file: file[1].columns.keys()):
            alike = list(group)
            spec = self._spec(alike, sink)._replace(per_block=True)
            sink.write(
                (name_of[id(block.origin)], spec.names, data)
                for each in self._transform_files(spec, alike, sink)
                for (block, _), data in zip(each.partition.slices, each.data, strict=True)
            )

    def write(self, spec: OutputSpec, files: Sequence[MatchedFile], sink: TableSink, name: str) -> None:
        """Write the files as one table, with the columns of any spec."""
        sink.write((name, spec.names, each.data) for each in self._transform_files(spec, files, sink))

    def check_guard(self) -> list[Note]:
        """Call it after the last row. Raises `DataError` if the guard stops the run, or returns warnings."""
        from_guard = self._guard.finish() if self._guard else []
        return from_guard if self._plan.role("id") else [*from_guard, *self._blank_rows]

    def summary(self, rejects: str | None) -> Summary:
        """The rows, bad values and changes of the run. `rejects` names where rejected rows went."""
        summary = Summary(
            rows_read=self.rows,
            rows={"output": self.written.rows},
            columns=single_names(self.columns.values()),
        )
        summary.note([*self.notes, *self._workspace.notes])
        summary.describe_bad_values(self._bad_value_log, rejects)
        if rejects is not None and summary.bad_values:
            summary.left_out["rejected"] = len(self._bad_value_log.rows())
        reported = self._guard.steps_with_examples() if self._guard else ()
        summary.describe_changes(self._plan, {"output": self.written.tally}, self._guard, reported)
        return summary

    def _spec(self, files: Sequence[MatchedFile], sink: TableSink) -> OutputSpec:
        """The spec of the plan's outputs, without the targets whose inputs are in none of the files."""
        plan = self._plan
        absent = frozenset(plan.used_inputs.difference(*(origin.columns for _, origin in files)))
        spec = spec_without(plan, absent, sink)
        self.notes += plan.tables.notes
        return spec

    def _transform_files(
        self, spec: OutputSpec, files: Sequence[MatchedFile], sink: TableSink
    ) -> Iterator[EncodedBatch]:
        self.columns |= {column.name: column for column in spec.columns}
        blocks: Iterable[StoredBlock]
        blocks = (block for file in files for block in self.blocks.get(id(file[1])) or self._read(*file))
        blocks = self._checks.observe(blocks) if self._checks else blocks
        if sink.is_pipe and (guard := self._guard) and guard.has_expectations and not guard.has_limits:
            blocks = list(blocks)  # A pipe can take nothing back, so the inputs are judged first.
            guard.finish()
        partitions = merge_small_blocks(blocks) if len(files) > 1 else map(partition_of, blocks)
        table = OutputTable("", spec, partitions, self.written)
        encoded = transform_and_encode([table], sink.encode, self._workspace, self._bad_value_log)
        for each in self._guarded(self._guard, encoded, sink) if self._guard else encoded:
            for block, rows in each.partition.slices:
                if rows.stop == block.size and not self.blocks:
                    self._workspace.store.free(block.stored)
            yield each

    def _guarded(
        self, guard: Guard, encoded: Iterable[EncodedBatch], sink: TableSink
    ) -> Iterator[EncodedBatch]:
        """Count the outcomes of each file, and stop at the end of one that is over the guard's limits.

        A pipe gets no rows while those so far are over the limits. Their input waits in the store, which
        spills to disk, and is transformed again if the rest of the file brings the share back down. With
        limits under `expect`, all rows wait until the end.
        """
        waiting: list[Partition] = []
        file = None
        for each in encoded:
            by_file = list(_outcomes_by_file(guard, each))
            for origin, rows, outcomes in by_file:
                if file not in (None, id(origin)):
                    guard.check_file(file)
                file = id(origin)
                guard.add(file, origin.name, rows, outcomes, {} if by_file[1:] else each.tally.unseen)
            if sink.is_pipe and (guard.has_limits or guard.would_stop(file)):
                waiting.append(each.partition)
                continue
            if waiting:
                yield from self._retransform(each.table, waiting, sink)
                waiting = []
            yield each
        if waiting:
            self._bad_value_log.check_max_bad(self.rows)
            guard.finish()
            yield from self._retransform(each.table, waiting, sink)

    def _retransform(
        self, table: OutputTable, waiting: list[Partition], sink: TableSink
    ) -> Iterator[EncodedBatch]:
        """Transform the partitions that waited again, without counting their rows and bad values twice."""
        again = table._replace(partitions=waiting, written=OutputCounts())
        ignored = BadValueLog(BadValuePolicy(self._bad_value_log.policy.action, "100%"))
        return transform_and_encode([again], sink.encode, self._workspace, ignored)

    def _read(self, source: Source, origin: FileColumns) -> Iterator[StoredBlock]:
        self._bad_value_log.reject_broken_lines(source)
        for block in read_blocks(source, origin, self._workspace, self.rows):
            self.rows += block.size
            yield block
        self.notes += source.notes
        if source.blank_rows:
            text = (
                f"{source.name}: skipped {counted(source.blank_rows, 'row')} in which every cell is "
                "empty, so the output's rows do not line up with the file's; set `blank_rows` to keep or "
                "skip in the recipe's `read`, or give --blank-rows"
            )
            self._blank_rows.append(Note(text, warning=True))


# A server applies one plan to many small tables, from several threads, so its specs are made once.
_SPECS: WeakKeyDictionary[Plan, dict[tuple[frozenset[Slot], Output, bool], OutputSpec]] = WeakKeyDictionary()
_SPECS_LOCK = Lock()


def spec_without(plan: Plan, absent: frozenset[Slot], sink: TableSink) -> OutputSpec:
    """The spec of the outputs that need none of the `absent` inputs."""
    key = absent, sink.format, sink.features_only
    with _SPECS_LOCK:
        specs = _SPECS.setdefault(plan, {})
        if key not in specs:
            lost = plan.graph.downstream(absent)
            specs[key] = output_spec(
                plan, sink.columns(c for c in plan.outputs if c.slot not in lost), sink.format
            )
    return specs[key]


def _outcomes_by_file(
    guard: Guard, encoded: EncodedBatch
) -> Iterator[tuple[FileColumns, int, Counter[tuple[int, Outcome]]]]:
    """The rows and outcomes of each file in a partition, which small files share.

    A step that did not say which rows it counted runs again on each file.
    """
    nodes, tally, pieces = guard.plan.feature_nodes, encoded.tally, encoded.kept.slices
    outcomes = count_outcomes(nodes, tally)
    files = [list(own) for _, own in groupby(range(len(pieces)), lambda at: id(pieces[at][0].origin))]
    numbers = {number for number, _ in outcomes} if len(files) > 1 else set()
    unknown = {key[0] for key, count in tally.counts.items() if count and key not in tally.by_slice}
    again = [nodes[n] for n in sorted(numbers) if n in unknown or len(nodes[n].context.columns) > 1]
    subgraph = (
        Subgraph(guard.plan.graph, [slot for node in again for slot in node.output_slots]) if again else None
    )
    known = {key: counts.tolist() for key, counts in tally.by_slice.items()}
    for places in files:
        file = Partition([pieces[at] for at in places])
        if numbers:
            own = subgraph.run(file, training=False).tally if subgraph else TransformCounts()
            own.counts |= Counter({key: sum(counts[at] for at in places) for key, counts in known.items()})
            outcomes = count_outcomes(nodes, own)
        yield file.origin, len(file), outcomes


def match_input_columns(
    source: Source, inputs: Sequence[Column], needed: Collection[str], notes: list[Note], keep_extra: bool
) -> FileColumns:
    """Match a file's columns to the inputs. With `keep_extra`, others are read too, for rejected rows."""
    slots = {column.name: column.slot for column in inputs}
    matches = match_names(slots, source.columns)
    taken = set(matches.values())
    extra = [name for name in source.columns if name not in taken]
    if absent := [name for name in needed if name not in matches]:
        raise DataError(
            f"{source.name} has no column {listed(map(quoted, absent))}",
            hint=did_you_mean(absent[0], extra) or f"its columns are {listed(map(quoted, source.columns))}",
        )
    if named := [name for name in extra if name not in source.unnamed]:
        notes.append(
            Note(f"{source.name}: ignored {listed(map(quoted, named))}, which the recipe was not fitted on")
        )
    slot_of = {theirs: slots[ours] for ours, theirs in matches.items()}
    if keep_extra:  # They get negative slots, below `LINE`.
        slot_of |= {name: LINE - 1 - index for index, name in enumerate(extra)}
    columns = {slot_of[name]: name for name in source.columns if name in slot_of}
    schemas = {matches[column.name]: column.schema for column in inputs if column.name in matches}
    marks = {slot_of[name]: mark for name, mark in marks_after_fit(source.marks, schemas).items()}
    return FileColumns(source.name, source.typed, columns, marks)


def read_blocks(
    source: Source, origin: FileColumns, workspace: Workspace, first: int
) -> Iterator[StoredBlock]:
    """Read a file into the store, block by block. Its rows are numbered from `first`."""
    workspace.budget_for_source(source, len(origin.columns))
    for stored, size in source.read(
        partial(_store, origin, workspace.store), workspace.map, origin.columns.values(), origin.parsed()
    ):
        workspace.progress(f"reading {source.name}", source.progress)
        yield StoredBlock(stored, origin, first, size)
        first += size


def by_slot(origin: FileColumns, block: Block) -> dict[Slot, ColumnData]:
    return {LINE: ColumnData(pl.Series(block.lines))} | {
        slot: block.cells[name] for slot, name in origin.columns.items()
    }


def _store(origin: FileColumns, store: Store, block: Block) -> tuple[Stored, int]:
    return store.put(by_slot(origin, block)), len(block.lines)
