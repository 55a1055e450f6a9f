"""The pass of `check` over a new file: runs the steps as `apply` would, and counts the values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, count_true
from prepcli.data.batch import Batch
from prepcli.data.categories import Categories
from prepcli.data.errors import DataError
from prepcli.data.messages import EXAMPLES, Note, counted, did_you_mean, first_examples, quoted
from prepcli.data.schema import Slot, match_names
from prepcli.data.settings import Format, WriteOptions
from prepcli.engine.bad_values import BadValuePolicy, bad_rows, bad_value_error
from prepcli.engine.output import output_spec
from prepcli.engine.partitions import FileColumns, Partition, StoredBlock, partition_of
from prepcli.engine.plan import Plan
from prepcli.engine.run import BadValue, TransformCounts
from prepcli.engine.train_sample import SampleValues, read_values
from prepcli.engine.train_summary import joined_columns, lengths
from prepcli.engine.transform import match_input_columns, read_blocks
from prepcli.engine.workspace import Workspace
from prepcli.io.formats import encoder
from prepcli.io.source import Source
from prepcli.recipe.state import ColumnSummary, SavedState
from prepcli.recipe.state_file import damaged
from prepcli.stats.quantiles import cut_tolerance, extremes, up_to


class Problem(msgspec.Struct):
    """Something that would stop `apply`."""

    message: str
    column: str | None = None
    rows: int = 0
    at: str | None = None  # Its first occurrence.
    hint: str | None = None


@dataclass(slots=True)
class _BadValues:
    """The values of one column that are bad for one reason."""

    first: Problem
    ambiguity: bool


@dataclass(slots=True)
class ScanErrors:
    """The bad values and other errors in a file, which are collected and not raised."""

    bad_values: dict[tuple[str, str], _BadValues] = field(default_factory=dict)  # By column and reason.
    rows: int = 0
    fatal: dict[str, Problem] = field(default_factory=dict)  # No --on-bad-value gets past these.

    def add(self, other: "ScanErrors") -> None:
        self.rows += other.rows
        self.fatal = self.fatal | other.fatal | self.fatal  # The first of each is kept, in order.
        for key, bad in other.bad_values.items():
            if key in self.bad_values:
                self.bad_values[key].first.rows += bad.first.rows
            else:
                self.bad_values[key] = bad

    def stop(self, error: DataError, column: str | None = None) -> None:
        problem = Problem(error.message, column, 0, error.at, error.hint)
        self.fatal.setdefault(column or error.message, problem)

    def problems(self, policy: BadValuePolicy, rows: int) -> list[Problem]:
        """The errors that would stop `apply` under this bad-value policy."""
        too_many = self.rows > (policy.max_bad_rows(rows) or 0)
        stops = policy.action == "stop" or too_many
        bad_values = [bad.first for bad in self.bad_values.values() if stops or bad.ambiguity]
        found = [*self.fatal.values(), *bad_values]
        if too_many and policy.action != "stop":
            text = f"{counted(self.rows, 'row has', 'rows have')} bad values"
            found.append(Problem(f"{text}, more than --max-bad {policy.max_bad} allows", rows=self.rows))
        return found


def _errors_in(found: Sequence[BadValue], partition: Partition) -> ScanErrors:
    groups = defaultdict(list)
    for bad in found:
        groups[bad.column, bad.reason].append(bad)
    errors = ScanErrors(rows=int(bad_rows(found).sum()) if found else 0)
    for key, group in groups.items():
        first = min(group, key=lambda bad: int(bad.rows.argmax()))
        error, rows = bad_value_error(first, partition), int(bad_rows(group).sum())
        problem = Problem(error.message, key[0], rows, error.at, first.hint)
        errors.bad_values[key] = _BadValues(problem, first.ambiguity)
    return errors


def _write_errors(
    columns: dict[str, pl.Series], format: Format, options: WriteOptions
) -> Iterator[tuple[DataError, str]]:
    """The errors that writing each column would raise. Plain numbers and text cannot raise any."""
    encode = encoder("-", format, options)
    for name, column in columns.items():
        dtype = column.dtype
        if not (dtype.is_integer() or dtype == pl.String or (dtype.is_float() and options.float == 64)):
            try:
                encode(pl.DataFrame({name: column}))
            except DataError as error:
                yield error, name


class Baseline:
    """The state's summary of train, arranged for counting a new file in the same bins."""

    def __init__(self, state: SavedState, plan: Plan, name: str) -> None:
        self.sample, self.summaries = state.train.sample, _decode_summaries(state, name)
        self.rows = state.train.rows
        self.joined = [column for column in joined_columns(plan) if column.name in self.summaries]
        self.columns = [*(column for column in plan.inputs if column.name in self.summaries), *self.joined]
        self.numeric = [column for column in self.columns if column.kind == "number"]
        numbers = [self.summaries[column.name] for column in self.numeric]
        # One row for each number column. The padding is NaN, which no value compares with.
        self.cuts = _padded([summary.cuts for summary in numbers], 1)
        ranges = _padded([list(summary.range or ()) for summary in numbers], 2)
        with np.errstate(over="ignore"):
            self.bounds = ranges + cut_tolerance(ranges) * [-1, 1]
        self.categories = {
            c.slot: Categories(self.summaries[c.name].levels) for c in self.columns if c.kind != "number"
        }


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


def _padded(rows: list[list[float]], least: int) -> Floats:
    width = max([least, *map(len, rows)])
    return np.array([row + [np.nan] * (width - len(row)) for row in rows]).reshape(len(rows), width)


@dataclass(slots=True)
class ColumnCounts:
    """The counts of one column of the new file."""

    values: int
    counts: Integers  # Up to each of train's cuts, or in each of its categories.
    outside: int = 0  # The values outside train's range.
    range: tuple[float, float] | None = None
    examples: list[str] = field(default_factory=list)  # The first values of other categories.

    def add(self, other: "ColumnCounts") -> None:
        self.values += other.values
        self.counts = self.counts + other.counts
        self.outside += other.outside
        self.examples = first_examples(self.examples, other.examples)
        if ends := [*(self.range or ()), *(other.range or ())]:
            self.range = min(ends), max(ends)


def _count_columns(
    cells: SampleValues, baseline: Baseline, known: Mapping[Slot, Categories]
) -> dict[Slot, ColumnCounts]:
    """Count each column. `known` has the fitted categories of the steps that ignore letter case."""
    numeric = _count_numbers(cells.numbers, baseline)
    found = dict(zip((column.slot for column in baseline.numeric), numeric, strict=True))
    for column in baseline.columns:
        if column.kind == "number":
            continue
        summary, text = baseline.summaries[column.name], cells.others[column.slot]
        if summary.free_text and summary.cuts and column.kind == "text":
            found[column.slot] = ColumnCounts(text.count(), up_to(lengths(text), np.array([summary.cuts]))[0])
        elif summary.levels and text.dtype == pl.String:
            found[column.slot] = _count_categories(
                text, baseline.categories[column.slot], known.get(column.slot)
            )
        else:
            found[column.slot] = ColumnCounts(text.count(), np.zeros(0, np.int64))
    return found


def _count_numbers(numbers: Floats, baseline: Baseline) -> list[ColumnCounts]:
    values = count_true(~np.isnan(numbers)).tolist()
    outside = count_true((numbers < baseline.bounds[:, :1]) | (numbers > baseline.bounds[:, 1:]))
    every = zip(
        values, up_to(numbers, baseline.cuts), outside.tolist(), extremes(numbers).tolist(), strict=True
    )
    return [
        ColumnCounts(size, counts, out, tuple(ends) if size else None) for size, counts, out, ends in every
    ]


def _count_categories(text: pl.Series, common: Categories, known: Categories | None) -> ColumnCounts:
    distinct = text.drop_nulls().to_frame("category").group_by("category", maintain_order=True).len()
    categories = distinct["category"].alias("")
    if known is not None:
        categories = known.decode(known.codes(categories, Batch([], np.arange(0)))).fill_null(categories)
    codes = common.exact_codes(categories)
    counts = np.bincount(codes[codes >= 0], distinct["len"].to_numpy()[codes >= 0], len(common))
    examples = categories.filter(codes < 0)[:EXAMPLES].to_list()
    return ColumnCounts(text.count(), counts.astype(np.int64), examples=examples)


_MOST_HINTS = 50


@dataclass(slots=True)
class ScanResult:
    """What a scan found in some rows."""

    rows: int = 0
    errors: ScanErrors = field(default_factory=ScanErrors)
    tally: TransformCounts = field(default_factory=TransformCounts)
    columns: dict[Slot, ColumnCounts] = field(default_factory=dict)  # Of the inputs that the file has.
    missing: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add(self, other: "ScanResult") -> None:
        self.rows += other.rows
        self.errors.add(other.errors)
        self.tally.add(other.tally)
        for slot, counts in other.columns.items():
            if self.columns.setdefault(slot, counts) is not counts:
                self.columns[slot].add(counts)


class Scan:
    """One pass over a new file."""

    def __init__(
        self, plan: Plan, baseline: Baseline, format: Format, write: WriteOptions, workspace: Workspace
    ) -> None:
        self._plan, self._baseline, self._workspace = plan, baseline, workspace
        self._format, self._write = format, write
        self._known = {
            node.context.column.slot: known
            for node in plan.step_nodes
            if (known := node.known_categories()) is not None
        }

    def run(self, source: Source) -> ScanResult:
        """Scan a file. An error in reading it ends the pass, and is recorded with the others."""
        found, workspace = ScanResult(), self._workspace
        try:
            origin = self._locate(source, found)
            for block, results in workspace.map(self._scan_block, read_blocks(source, origin, workspace, 0)):
                workspace.store.forget(block.stored)
                for result in results:
                    found.add(result)
        except DataError as error:
            found.errors.stop(error)
        found.notes += [*source.notes, *self._plan.tables.notes]
        return found

    def _locate(self, source: Source, found: ScanResult) -> FileColumns:
        slots = {column.name: column.slot for column in self._plan.inputs}
        matches = match_names(slots, source.columns)
        found.missing = [name for name in self._plan.required_inputs if name not in matches]
        extra = sorted(set(source.columns) - set(matches.values()))
        for name in found.missing:
            # Finding a similar name is slow, and a file that lacks so many columns is simply the wrong one.
            hint = did_you_mean(name, extra) if len(found.missing) <= _MOST_HINTS else None
            found.errors.stop(DataError(f"{source.name} has no column {quoted(name)}", hint=hint), name)
        origin = match_input_columns(source, self._plan.inputs, [], found.notes, keep_extra=False)
        columns = {slot: name for slot, name in origin.columns.items() if slot in self._plan.used_inputs}
        self._prepare(set(columns), {slots[name] for name in found.missing})
        return origin._replace(columns=columns)

    def _prepare(self, present: set[Slot], missing: set[Slot]) -> None:
        """Plan the pass. A missing column is read as missing values, so steps can still check the others."""
        plan = self._plan
        absent = plan.graph.downstream(plan.used_inputs - present - missing)
        outputs = [column for column in plan.outputs if column.slot not in absent]
        self._joined = {column.slot for column in self._baseline.joined}
        self._spec = output_spec(plan, outputs, self._format, kept=self._joined)
        lost = plan.graph.downstream(missing)
        self._present = present | (self._joined - lost)
        every = (*plan.inputs, *(column for node in plan.step_nodes for column in node.made))
        self._lost = {column.name for column in every if column.slot in lost}

    def _scan_block(self, block: StoredBlock) -> tuple[StoredBlock, list[ScanResult]]:
        return block, list(
            map(self._scan_partition, self._spec.batches(partition_of(block), self._workspace))
        )

    def _scan_partition(self, partition: Partition) -> ScanResult:
        spec, columns = self._spec, self._baseline.columns
        run = spec.run(partition)
        errors = _errors_in([bad for bad in run.bad_values if bad.column not in self._lost], partition)
        made = {name: run.column(slot) for name, slot in zip(spec.names, spec.slots, strict=True)}
        for error, name in _write_errors(made, self._format, self._write):
            errors.stop(error, name)
        inputs = partition.data([column.slot for column in columns if column.slot not in self._joined])
        joined = {slot: run.values[slot] for slot in self._joined}
        cells = read_values(inputs | joined, columns, partition.marks)
        counted = _count_columns(cells, self._baseline, self._known)
        present = {slot: counts for slot, counts in counted.items() if slot in self._present}
        return ScanResult(len(partition), errors, run.tally, present)
