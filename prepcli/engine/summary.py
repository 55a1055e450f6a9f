"""What a run did, for its summary and `--json`."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct, field

from prepcli.data.batch import Event
from prepcli.data.messages import Note, counted, first_examples, listed, quoted, unseen_text
from prepcli.data.schema import Column, single_names
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.guard import Guard
from prepcli.engine.plan import Plan
from prepcli.engine.subgraph import TransformCounts
from prepcli.recipe.state import SavedState
from prepcli.steps.base import TableStep


class Change(Struct):
    """What one step did to one column, or to several together."""

    step: str
    columns: list[str]
    event: str
    rows: dict[str, int]  # Per split.
    number: int  # The step's place in the state's list, from 0.


class BadValues(Struct):
    column: str
    reason: str
    count: int


def new_missing(plan: Plan, state: SavedState, tallies: Iterable[TransformCounts]) -> dict[str, int]:
    """The number of missing values in each input that had none in train, the target aside."""
    missing: Counter[int] = Counter()
    for tally in tallies:
        missing.update(tally.missing_inputs())
    targets = plan.graph.upstream(column.slot for column in plan.role("target"))[1]
    return {
        column.name: missing[column.slot]
        for column in plan.inputs
        if missing[column.slot] and column.name not in state.train.gaps and column.slot not in targets
    }


class Summary(Struct, kw_only=True):
    """What a run read, changed and wrote. Its fields are the keys of `--json`."""

    rows_read: int = 0
    rows: dict[str, int] = field(default_factory=dict)  # Written, per split.
    left_out: dict[str, int] = field(default_factory=dict)  # The other rows, by cause.
    rows_made: dict[str, int] = field(default_factory=dict)  # By step. Read + made = written + left out.
    columns: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    text_features: list[str] = field(default_factory=list)  # Those that are not yet numbers.
    category_features: list[str] = field(default_factory=list)
    gap_features: dict[str, int] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    bad_values: list[BadValues] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def note(self, notes: Iterable[Note]) -> None:
        notes = list(notes)
        self.notices = list(
            dict.fromkeys([*self.notices, *(note.text for note in notes if not note.warning)])
        )
        self.warnings = list(dict.fromkeys([*self.warnings, *(note.text for note in notes if note.warning)]))

    def describe_columns(self, written: Iterable[Column], missing: Mapping[str, int]) -> None:
        columns = list(written)
        features = [column for column in columns if column.role is None]
        self.columns, self.features = single_names(columns), single_names(features)
        self.targets = [column.name for column in columns if column.role == "target"]
        self.category_features = [c.name for c in features if c.schema.categorical]
        plain = (column for column in features if not column.schema.categorical)
        self.text_features = [c.name for c in plain if c.kind not in ("number", "flag") or c.schema.words]
        self.gap_features = {c.name: missing[c.name] for c in features if missing.get(c.name)}

    def describe_zeroed(self, rows: Mapping[str, int]) -> None:
        if counts := [f"{quoted(name)} ({count:,})" for name, count in rows.items()]:
            text = f"rows with missing values are all zeros in the sparse matrix: {listed(counts)}"
            self.note([Note(f"{text}; put `impute` first to tell them apart", warning=True)])

    def describe_changes(
        self,
        plan: Plan,
        tallies: Mapping[str, TransformCounts],
        guard: Guard | None = None,
        reported: Collection[int] = (),
    ) -> None:
        """Add what each step changed. Unseen categories get a notice if the `guard` finds their number
        usual, and otherwise a warning, except in the steps that another warning has `reported`.
        """
        keys = sorted({key for tally in tallies.values() for key in tally.counts})
        for number, event in keys:
            node = plan.step_nodes[number]
            rows = {
                split: count for split, tally in tallies.items() if (count := tally.counts[number, event])
            }
            # A history step has a node for each period, which only its outputs tell apart.
            columns = node.outputs if node.step.traits.needs_times else node.context.columns
            self.changes.append(Change(node.step.name, [c.name for c in columns], event.value, rows, number))
            total = sum(rows.values())
            if event in (Event.DROPPED, Event.UNKNOWN):
                self.left_out[node.step.name] = self.left_out.get(node.step.name, 0) + total
            elif event == Event.MADE:
                self.rows_made[node.step.name] = self.rows_made.get(node.step.name, 0) + total
            elif event == Event.TIED:
                text = (
                    f"{node.step.name}: in {counted(total, 'row')}, a result depends on the order of earlier "
                    "rows that share a time, so they were ordered by value; "
                )
                remedy = (
                    "a finer `as_of` would give their true order"
                    if isinstance(node.step, TableStep)
                    else "separate series need `by`; within one, an `id` can order them"
                )
                self.note([Note(f"{text}{remedy}", warning=True)])
            elif event == Event.UNSEEN and number not in reported:
                name = f"by {quoted(node.by.name)}" if node.by else f"on {quoted(node.context.column.name)}"
                examples = first_examples(*(tally.unseen.get(number, []) for tally in tallies.values()))
                text = f"{node.step.name} {name}: {unseen_text(total, 'training', examples)}"
                result = node.step.traits.unseen_result
                is_usual = guard is not None and guard.is_usual(number, total - rows.get("train", 0))
                self.note([Note(f"{text}; {result}" if result else text, warning=not is_usual)])

    def describe_new_missing(self, plan: Plan, state: SavedState, tallies: Iterable[TransformCounts]) -> None:
        if new := [f"{quoted(name)} ({rows:,})" for name, rows in new_missing(plan, state, tallies).items()]:
            self.note([Note(f"there are missing values where train had none: {listed(new)}", warning=True)])

    def describe_bad_values(self, bad_value_log: BadValueLog, rejects: str | None) -> None:
        self.bad_values = [BadValues(*key, count) for key, count in bad_value_log.counts().items()]
        self.note(bad_value_log.notes(rejects))
        if broken := bad_value_log.broken_lines():
            self.rows_read += broken
            self.left_out["broken"] = broken


class FitSummary(Summary, kw_only=True):
    task: str | None = None
    split: str = "none"  # The method.
    folds: list[dict[str, int]] = field(default_factory=list)  # The rows of each fold's splits.
