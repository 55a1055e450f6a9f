"""The one pass over a new file: `apply`'s own program on each block, and the counts of its cells."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from prepcli.core.batch import Event
from prepcli.core.columns import Slot
from prepcli.core.contract import task_rows
from prepcli.core.errors import DataError
from prepcli.core.matching import match_names
from prepcli.core.settings import Format, WriteOptions
from prepcli.core.words import Note
from prepcli.engine.fitting.sampling import read_cells
from prepcli.engine.fitting.train_shares import known_levels
from prepcli.engine.planning.plan import Plan
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.applying import routes_of
from prepcli.engine.running.intake import locate, read_blocks
from prepcli.engine.running.partitions import Block, Origin, Partition, whole
from prepcli.engine.running.rendering import outputs_of
from prepcli.engine.running.run import Tally
from prepcli.files.source import Source
from prepcli.insight.drift.baseline import Baseline
from prepcli.insight.drift.counting import Counted, count, first_few, unseen_among
from prepcli.insight.drift.faults import Faults, faults_in, missing_column, unwritable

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
        self._known = {use: levels for use in plan.uses if (levels := known_levels(use)) is not None}
        self._of_inputs = {use.context.column.slot: levels for use, levels in self._known.items()}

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
        kept = [*(use.inputs[0] for use in self._known), *self._joined]
        self._recipient = outputs_of(plan, outputs, self._format, kept=kept)
        lost = plan.graph.downstream(missing)
        self._present = present | (self._joined - lost)
        every = (*plan.inputs, *(column for use in plan.uses for column in use.made))
        self._lost = {column.name for column in every if column.slot in lost}

    def _block(self, block: Block) -> tuple[Block, list[Scanned]]:
        return block, list(map(self._rows, self._runs(block)))

    def _runs(self, block: Block) -> Iterator[Partition]:
        return whole(block).in_runs(
            task_rows(self._recipient.steps, self._workspace.run_rows(self._recipient.width))
        )

    def _rows(self, partition: Partition) -> Scanned:
        recipient, columns = self._recipient, self._baseline.columns
        run = recipient.run(partition)
        faults = faults_in([fault for fault in run.faults if fault.column not in self._lost], partition)
        made = {name: run.column(slot) for name, slot in zip(recipient.names, recipient.slots, strict=True)}
        for error, name in unwritable(made, self._format, self._write):
            faults.stop(error, name)
        unseen = {
            use.number: unseen_among(run.column(use.inputs[0]), levels)
            for use, levels in self._known.items()
            if run.tally.counts[use.number, Event.UNSEEN] and not use.by
        }
        held = partition.held([column.slot for column in columns if column.slot not in self._joined])
        cells = read_cells(held | {slot: run.values[slot] for slot in self._joined}, columns, partition.marks)
        counted = count(cells, self._baseline, self._of_inputs)
        present = {slot: counts for slot, counts in counted.items() if slot in self._present}
        return Scanned(len(partition), faults, run.tally, present, unseen)
