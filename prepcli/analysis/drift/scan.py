"""The one pass over a new file: `apply`'s own program on each block, and the counts of its cells."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl

from prepcli.analysis.drift.result import Problem
from prepcli.data.arrays import Floats, Integers, count_each
from prepcli.data.batch import Batch, Event
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted, did_you_mean, quoted
from prepcli.data.schema import Slot, match_names
from prepcli.data.settings import Format, WriteOptions
from prepcli.engine.bad_values import Policy, bad_rows, bad_value_error
from prepcli.engine.output import outputs_of
from prepcli.engine.partitions import Origin, Partition, StoredBlock, whole
from prepcli.engine.plan import Plan
from prepcli.engine.run import BadValue, Tally
from prepcli.engine.train_summary import Cells, joined_columns, known_categories, lengths, read_cells
from prepcli.engine.transform import locate, read_blocks, routes_of
from prepcli.engine.workspace import Workspace
from prepcli.io.formats import encoder
from prepcli.io.source import Source
from prepcli.recipe.state import ColumnSummary, SavedState
from prepcli.recipe.state_file import damaged
from prepcli.stats.quantiles import extremes, leeway, up_to
from prepcli.steps.base import task_rows


@dataclass(slots=True)
class BadCells:
    """Those of one column that are bad for one reason."""

    first: Problem
    ambiguity: bool


@dataclass(slots=True)
class Faults:
    cells: dict[tuple[str, str], BadCells] = field(default_factory=dict)  # By column and reason.
    rows: int = 0
    fatal: dict[str, Problem] = field(default_factory=dict)  # No --on-bad-value gets past these.

    def add(self, other: "Faults") -> None:
        self.rows += other.rows
        self.fatal = self.fatal | {key: each for key, each in other.fatal.items() if key not in self.fatal}
        for key, bad in other.cells.items():
            if key in self.cells:
                self.cells[key].first.rows += bad.first.rows
            else:
                self.cells[key] = bad

    def stop(self, error: DataError, column: str | None = None) -> None:
        self.fatal.setdefault(
            column or error.message, Problem(error.message, column, 0, error.at, error.hint)
        )

    def problems(self, policy: Policy, rows: int) -> list[Problem]:
        too_many = self.rows > (policy.allowed(rows) or 0)
        stops = policy.action == "stop" or too_many
        found = [*self.fatal.values(), *(bad.first for bad in self.cells.values() if stops or bad.ambiguity)]
        if too_many and policy.action != "stop":
            text = f"{counted(self.rows, 'row has', 'rows have')} bad values"
            found.append(Problem(f"{text}, more than --max-bad {policy.max_bad} allows", rows=self.rows))
        return found


def faults_in(found: Sequence[BadValue], partition: Partition) -> Faults:
    groups = defaultdict(list)
    for fault in found:
        groups[fault.column, fault.reason].append(fault)
    faults = Faults(rows=int(bad_rows(found).sum()) if found else 0)
    for key, group in groups.items():
        first = min(group, key=lambda fault: int(fault.rows.argmax()))
        error, rows = bad_value_error(first, partition), int(bad_rows(group).sum())
        faults.cells[key] = BadCells(
            Problem(error.message, key[0], rows, error.at, first.hint), first.ambiguity
        )
    return faults


def unwritable(
    columns: dict[str, pl.Series], format: Format, options: WriteOptions
) -> Iterator[tuple[DataError, str]]:
    """Plain numbers and text always fit a file, so only the other columns are encoded."""
    encode = encoder("-", format, options)
    for name, column in columns.items():
        dtype = column.dtype
        if not (dtype.is_integer() or dtype == pl.String or (dtype.is_float() and options.float == 64)):
            try:
                encode(pl.DataFrame({name: column}))
            except DataError as error:
                yield error, name


def missing_column(file: str, name: str, extra: Collection[str]) -> DataError:
    return DataError(f"{file} has no column {quoted(name)}", hint=did_you_mean(name, extra))


class Baseline:
    def __init__(self, state: SavedState, plan: Plan, name: str) -> None:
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
            c.slot: Categories(self.summaries[c.name].levels) for c in self.columns if c.kind != "number"
        }


def _decoded(state: SavedState, name: str) -> dict[str, ColumnSummary]:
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


EXAMPLES = 4


@dataclass(slots=True)
class Counted:
    """One column."""

    values: int
    counts: Integers  # Up to each of train's cuts, or of each of its levels.
    outside: int = 0  # Of train's range.
    range: tuple[float, float] | None = None
    examples: list[str] = field(default_factory=list)  # The first values that are none of those levels.

    def add(self, other: "Counted") -> None:
        self.values += other.values
        self.counts = self.counts + other.counts
        self.outside += other.outside
        self.examples = first_few(self.examples, other.examples)
        if ends := [*(self.range or ()), *(other.range or ())]:
            self.range = min(ends), max(ends)


def count(cells: Cells, baseline: Baseline, known: Mapping[Slot, Categories]) -> dict[Slot, Counted]:
    """`known` are the levels of the steps that take a level in another letter case for one of theirs."""
    found = dict(zip((c.slot for c in baseline.numeric), _numbers(cells.numbers, baseline), strict=True))
    for column in baseline.columns:
        if column.kind == "number":
            continue
        summary, text = baseline.summaries[column.name], cells.others[column.slot]
        if summary.free_text and summary.cuts and column.kind == "text":
            found[column.slot] = Counted(text.count(), up_to(lengths(text), np.array([summary.cuts]))[0])
        elif summary.levels and text.dtype == pl.String:
            found[column.slot] = _levels(text, baseline.levels[column.slot], known.get(column.slot))
        else:
            found[column.slot] = Counted(text.count(), np.zeros(0, np.int64))
    return found


def first_few(*lists: list[str]) -> list[str]:
    return list(dict.fromkeys(each for some in lists for each in some))[:EXAMPLES]


def unseen_among(text: pl.Series, known: Categories) -> list[str]:
    distinct = text.unique(maintain_order=True)
    return distinct.filter(_codes(distinct, known) == UNSEEN).head(EXAMPLES).to_list()


def _numbers(numbers: Floats, baseline: Baseline) -> list[Counted]:
    values = count_each(~np.isnan(numbers)).tolist()
    outside = count_each((numbers < baseline.bounds[:, :1]) | (numbers > baseline.bounds[:, 1:]))
    every = zip(
        values, up_to(numbers, baseline.cuts), outside.tolist(), extremes(numbers).tolist(), strict=True
    )
    return [Counted(size, counts, out, tuple(ends) if size else None) for size, counts, out, ends in every]


def _levels(text: pl.Series, common: Categories, known: Categories | None) -> Counted:
    distinct = text.drop_nulls().to_frame("level").group_by("level", maintain_order=True).len()
    levels = distinct["level"].alias("")
    if known is not None:
        levels = known.spelt(_codes(levels, known)).fill_null(levels)
    codes = common.exact_codes(levels)
    counts = np.bincount(codes[codes >= 0], distinct["len"].to_numpy()[codes >= 0], len(common))
    return Counted(
        text.count(), counts.astype(np.int64), examples=levels.filter(codes < 0)[:EXAMPLES].to_list()
    )


def _codes(text: pl.Series, known: Categories) -> Integers:
    return known.codes(text, Batch([], np.arange(len(text))))


_MOST_HINTS = 50


@dataclass(slots=True)
class Scanned:
    rows: int = 0
    faults: Faults = field(default_factory=Faults)
    tally: Tally = field(default_factory=Tally)
    counted: dict[Slot, Counted] = field(default_factory=dict)  # Of the inputs that the file has.
    unseen: dict[int, list[str]] = field(default_factory=dict)  # Examples, by the number of a use.
    missing: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add(self, other: "Scanned") -> None:
        self.rows += other.rows
        self.faults.add(other.faults)
        self.tally.add(other.tally)
        for number, examples in other.unseen.items():
            self.unseen[number] = first_few(self.unseen.get(number, []), examples)
        for slot, counts in other.counted.items():
            if self.counted.setdefault(slot, counts) is not counts:
                self.counted[slot].add(counts)


class Scan:
    def __init__(
        self, plan: Plan, baseline: Baseline, format: Format, write: WriteOptions, workspace: Workspace
    ) -> None:
        self._plan, self._baseline, self._workspace = plan, baseline, workspace
        self._format, self._write = format, write
        self._known = {
            node: levels for node in plan.step_nodes if (levels := known_categories(node)) is not None
        }
        self._of_inputs = {node.context.column.slot: levels for node, levels in self._known.items()}

    def run(self, source: Source) -> Scanned:
        """What cannot be read ends the pass, and is one more problem."""
        found, workspace = Scanned(), self._workspace
        try:
            origin = self._located(source, found)
            for block, parts in workspace.map(self._block, read_blocks(source, origin, workspace, 0)):
                workspace.store.forget(block.stored)
                for part in parts:
                    found.add(part)
        except DataError as error:
            found.faults.stop(error)
        found.notes += [*source.notes, *self._plan.tables.notes]
        return found

    def _located(self, source: Source, found: Scanned) -> Origin:
        routes = routes_of(self._plan)
        matches = match_names(routes.slots, source.columns)
        found.missing = [name for name in routes.needed if name not in matches]
        extra = sorted(set(source.columns) - set(matches.values()))
        for name in found.missing:
            # Finding a near name is slow, and a file that lacks so many is simply the wrong one.
            near = extra if len(found.missing) <= _MOST_HINTS else []
            found.faults.stop(missing_column(source.name, name, near), name)
        origin = locate(source, self._plan.inputs, [], found.notes, whole=False)
        columns = {slot: name for slot, name in origin.columns.items() if slot in routes.used}
        self._prepare(set(columns), {routes.slots[name] for name in found.missing})
        return origin._replace(columns=columns)

    def _prepare(self, present: set[Slot], missing: set[Slot]) -> None:
        """A missing column is taken for gaps, so that the steps that also read others still check those."""
        plan = self._plan
        absent = plan.graph.downstream(routes_of(plan).used - present - missing)
        outputs = [column for column in plan.names.every() if column.slot not in absent]
        self._joined = {column.slot for column in self._baseline.joined}
        kept = [*(node.inputs[0] for node in self._known), *self._joined]
        self._spec = outputs_of(plan, outputs, self._format, kept=kept)
        lost = plan.graph.downstream(missing)
        self._present = present | (self._joined - lost)
        every = (*plan.inputs, *(column for node in plan.step_nodes for column in node.made))
        self._lost = {column.name for column in every if column.slot in lost}

    def _block(self, block: StoredBlock) -> tuple[StoredBlock, list[Scanned]]:
        return block, list(map(self._rows, self._runs(block)))

    def _runs(self, block: StoredBlock) -> Iterator[Partition]:
        return whole(block).in_runs(task_rows(self._spec.steps, self._workspace.run_rows(self._spec.width)))

    def _rows(self, partition: Partition) -> Scanned:
        spec, columns = self._spec, self._baseline.columns
        run = spec.run(partition)
        faults = faults_in([fault for fault in run.faults if fault.column not in self._lost], partition)
        made = {name: run.column(slot) for name, slot in zip(spec.names, spec.slots, strict=True)}
        for error, name in unwritable(made, self._format, self._write):
            faults.stop(error, name)
        unseen = {
            node.number: unseen_among(run.column(node.inputs[0]), levels)
            for node, levels in self._known.items()
            if run.tally.counts[node.number, Event.UNSEEN] and not node.by
        }
        held = partition.data([column.slot for column in columns if column.slot not in self._joined])
        cells = read_cells(held | {slot: run.values[slot] for slot in self._joined}, columns, partition.marks)
        counted = count(cells, self._baseline, self._of_inputs)
        present = {slot: counts for slot, counts in counted.items() if slot in self._present}
        return Scanned(len(partition), faults, run.tally, present, unseen)
