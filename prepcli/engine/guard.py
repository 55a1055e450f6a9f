"""Compares the share of rows that each step left unmatched, unseen, filled or clipped with train's share.

A share that is well above train's is a warning. One that is over the limits below stops the run.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, field

from prepcli.data.batch import Event
from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, counted, listed, quoted
from prepcli.data.schema import Column, Slot
from prepcli.engine.graph import StepNode
from prepcli.engine.plan import Plan
from prepcli.engine.subgraph import TransformCounts
from prepcli.recipe.paths import stem_of
from prepcli.recipe.state import StepShares, TrainSummary
from prepcli.stats.counts import Proportion, score_threshold, shift_score
from prepcli.steps.base import HistoryStep, TableStep

Outcome = Literal["unmatched", "unseen", "filled", "clipped"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

STOP_ROWS, STOP_SHARE, STOP_TRAIN_SHARE = 100, 0.5, 0.1
TRAIN_SAMPLE = 2_000  # Train's shares may come from a sample, so they are trusted as far as this many rows.
_WARN_DIFFERENCE = 0.05
_CAUTION = 10  # A warning takes ten times the evidence of a drift test: 0.1% of ordinary runs get one.
_FEWEST_CLIPPED = 10  # For a warning, where train's share is unknown.

_NONE = StepShares()
_OUTCOME_OF: dict[Event, Outcome] = {
    Event.UNMATCHED: "unmatched",
    Event.UNSEEN: "unseen",
    Event.POOLED: "unseen",
    Event.FILLED: "filled",
    Event.CLIPPED: "clipped",
}
_WORDS: dict[Outcome, str] = {
    "unmatched": "had no match",
    "unseen": "had a category that was rare or not seen in training",
    "filled": "had a missing value that was filled",
    "clipped": "had a value out of bounds",
}


def allowed(names: str | Iterable[str]) -> frozenset[str]:
    """The outcomes that `--allow` names. Each name may be a list with commas."""
    texts = [names] if isinstance(names, str) else names
    found = frozenset(name.strip() for text in texts for name in str(text).split(","))
    if unknown := found.difference(OUTCOMES):
        raise UsageError(f"allow: {quoted(min(unknown))} is not unmatched, unseen, filled or clipped")
    return found


def count_outcomes(
    step_nodes: Mapping[int, StepNode], tally: TransformCounts
) -> Counter[tuple[int, Outcome]]:
    """The number of rows with each outcome, by the number of the step."""
    found: Counter[tuple[int, Outcome]] = Counter()
    for (number, event), count in tally.counts.items():
        if (node := step_nodes.get(number)) is None:
            continue
        is_outlier = event == Event.SET_MISSING and node.step.traits.clips_to_missing
        if outcome := "clipped" if is_outlier else _OUTCOME_OF.get(event):
            if event == Event.FILLED and (width := len(node.context.columns)) > 1:
                # These are cells of several columns. The column with the most gives a lower bound on rows.
                own = set(node.inputs[:width])
                count = max([count // width, *(n for (_, slot), n in tally.missing.items() if slot in own)])
            found[number, outcome] += count
    return found


class OutcomeCounts(Struct):
    """The outcomes in one file, or in all files together."""

    name: str
    rows: int = 0
    outcomes: Counter[tuple[int, Outcome]] = field(default_factory=Counter)


class RateAboveTrain(NamedTuple):
    """An outcome of one step that is well above its share in train."""

    node: StepNode
    outcome: Outcome
    file: str
    found: Proportion
    expected: float | None  # None if the state has no shares.
    stops: bool
    cause: str | None = None

    def detail(self) -> str:
        step = self.node.step
        table = f" in the table {quoted(stem_of(step.file))}" if isinstance(step, TableStep) else ""
        rows = f"{self.found.part:,} of {counted(self.found.whole, 'row')} of {self.file}"
        train = "" if self.expected is None else f", against {self.expected:.1%} expected from train"
        cause = f"; {self.cause}" if self.cause else ""
        words = _WORDS[self.outcome]
        if step.traits.needs_times and self.outcome == "unmatched":
            words = f"had no earlier value for {quoted(self.node.made[0].name)}"
        return f"{rows} ({self.found.value:.0%}) {words}{table}{train}{cause}"

    def columns(self) -> Sequence[Column]:
        return [self.node.by] if self.node.by and self.outcome == "unseen" else self.node.context.columns

    def message(self) -> str:
        names = listed((quoted(column.name) for column in self.columns()), 3)
        return f"{self.node.step.name} on {names}: {self.detail()}"

    def hint(self, others: Iterable["RateAboveTrain"] = ()) -> str:
        names = ",".join(dict.fromkeys(excess.outcome for excess in (self, *others)))
        advice = "look for a change of units, codes or spelling, or in a joined table"
        if isinstance(self.node.step, HistoryStep):
            advice = "the history may be stale or too short; `explain` says how much of it is needed"
        return f"{advice}; if the data is right, go on with --allow {names}"


class Guard:
    """Adds up the outcomes of a run. Each file is judged on its own, and so are all files together."""

    def __init__(self, plan: Plan, train: TrainSummary, allow: Collection[str] = ()) -> None:
        """`allow` names the outcomes that only warn."""
        self.plan, self.step_nodes = plan, plan.feature_nodes
        self.train, self._allow = train, allow
        self.history_shortfall: str | None = None  # If it has one, even a few rows can stop the run.
        self._files: dict[Hashable, OutcomeCounts] = {}
        self._total = OutcomeCounts("all the files")

    def add(self, file: Hashable, name: str, rows: int, outcomes: Counter[tuple[int, Outcome]]) -> None:
        for counts in self._files.setdefault(file, OutcomeCounts(name)), self._total:
            counts.rows += rows
            counts.outcomes.update(outcomes)

    def would_stop(self, file: Hashable) -> bool:
        """Whether the run would stop if it ended with the rows that this file has had so far."""
        return any(excess.stops for each in (self._files[file], self._total) for excess in self._judge(each))

    def check_file(self, file: Hashable) -> None:
        _stop(list(self._judge(self._files[file])))

    def finish(self) -> list[Note]:
        """Raises `DataError` if the run must stop, and otherwise gives its warnings."""
        excesses = self.excesses()
        _stop(excesses)
        texts = [excess.message() for excess in excesses]
        if self.history_shortfall and not any(excess.cause for excess in excesses):
            texts.append(f"{self.history_shortfall}, so earlier values may be lacking")
        return [Note(text, warning=True) for text in texts]

    def excesses(self) -> list[RateAboveTrain]:
        """One for each step and outcome: that of the worst file, or that of all files together."""
        found: dict[tuple[int, Outcome], list[RateAboveTrain]] = defaultdict(list)
        for counts in (*([self._total] if len(self._files) > 1 else []), *self._files.values()):
            for excess in self._judge(counts):
                found[excess.node.number, excess.outcome].append(excess)
        return [max(found[key], key=lambda each: (each.stops, each.found.value)) for key in sorted(found)]

    def _judge(self, counts: OutcomeCounts) -> Iterator[RateAboveTrain]:
        for (number, outcome), count in counts.outcomes.items():
            node, found = self.step_nodes[number], Proportion(min(count, counts.rows), counts.rows)
            if self.train.shares is None:
                fewest = {"unmatched": 2, "clipped": _FEWEST_CLIPPED}.get(outcome)
                if fewest and count >= fewest and found.value > STOP_SHARE:
                    yield RateAboveTrain(node, outcome, counts.name, found, None, stops=False)
                continue
            own = getattr(self.train.shares.get(number, _NONE), outcome)
            is_history = isinstance(node.step, HistoryStep) and outcome == "unmatched"
            if is_history and self.history_shortfall and found.value > STOP_SHARE and own < STOP_TRAIN_SHARE:
                stops = outcome not in self._allow
                yield RateAboveTrain(node, outcome, counts.name, found, own, stops, self.history_shortfall)
                continue
            if not self._is_well_above(found, own, outcome):  # The usual case needs no walk of the graph.
                continue
            expected = min(own + self._new_categories[number], 1)
            is_over = found.whole >= STOP_ROWS and found.value > STOP_SHARE and expected < STOP_TRAIN_SHARE
            if self._is_well_above(found, expected, outcome):
                stops = is_over and outcome not in self._allow
                yield RateAboveTrain(node, outcome, counts.name, found, expected, stops)

    def _is_well_above(self, found: Proportion, expected: float, outcome: Outcome) -> bool:
        if found.value < expected + _WARN_DIFFERENCE:
            return False
        if found.value > STOP_SHARE and (
            (found.whole >= STOP_ROWS and expected < STOP_TRAIN_SHARE)
            or (outcome, expected) == ("unmatched", 0)
        ):
            return True
        rows = min(self.train.rows, TRAIN_SAMPLE)
        tests = _CAUTION * len(self.step_nodes) * len(self._files)
        return shift_score(Proportion(expected * rows, rows), found) > score_threshold(tests)

    @cached_property
    def _new_categories(self) -> Mapping[int, float]:
        """The share to expect, by step. Later steps may fill or clip the value that a new category gets."""
        shares, by_slot, by_step = self.train.shares or {}, defaultdict[Slot, float](float), {}
        for node in self.plan.graph.nodes:
            share = max((by_slot[slot] for slot in node.needs), default=0)
            if isinstance(node, StepNode):
                share = by_step[node.number] = max(share, shares.get(node.number, _NONE).new_categories)
            by_slot.update(dict.fromkeys(node.fills, share))
        return by_step


def _stop(excesses: Sequence[RateAboveTrain]) -> None:
    if stopping := [excess for excess in excesses if excess.stops]:
        more = f" (and {len(stopping) - 1:,} more like it, which `check` lists)" if len(stopping) > 1 else ""
        raise DataError(stopping[0].message() + more, hint=stopping[0].hint(stopping))
