"""Compares the share of rows that each step left unmatched, unseen, filled or clipped with train's share.

A share that is well above train's is a warning. One that is over the limits below stops the run.
A limit under `expect` replaces both, and the run stops for its other expectations here too.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, field

from prepcli.data.batch import Event
from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, counted, examples_text, first_examples, listed, percent, quoted
from prepcli.data.schema import Column, Slot
from prepcli.engine.expectations import Failure, InputChecks
from prepcli.engine.graph import StepNode
from prepcli.engine.plan import Plan
from prepcli.engine.subgraph import TransformCounts
from prepcli.recipe.expect import ANY, ON_INPUTS, OUTCOMES, Expect, Outcome, most_rows
from prepcli.recipe.paths import stem_of
from prepcli.recipe.state import StepShares, TrainSummary
from prepcli.stats.proportions import Proportion, score_threshold, shift_score
from prepcli.steps.base import HistoryStep, TableStep

STOP_ROWS, STOP_SHARE, STOP_TRAIN_SHARE = 100, 0.5, 0.1
TRAIN_SAMPLE = 2_000  # Train's shares may come from a sample, so they are trusted as far as this many rows.
WARN_DIFFERENCE = 0.05
# A warning takes ten times the evidence of a drift test: 0.1% of ordinary runs get one.
_WARNING_TEST_FACTOR = 10
_FEWEST_CLIPPED = 10  # For a warning, where train's share is unknown.

_NONE = StepShares()
_OUTCOME_OF: dict[Event, Outcome] = {
    Event.UNMATCHED: "unmatched",
    Event.UNSEEN: "unseen",
    Event.GROUPED_RARE: "unseen",
    Event.FILLED: "filled",
    Event.MISSING_AS_ZEROS: "filled",
    Event.CLIPPED: "clipped",
}
_WORDS: dict[Outcome, str] = {
    "unmatched": "had no match",
    "unseen": "had a category that was rare or not seen in training",
    "filled": "had a missing value that was filled",
    "clipped": "had a value out of bounds",
}


def allowed(names: str | Iterable[str]) -> frozenset[str]:
    """The outcomes and expectations that `--allow` names. Each name may be a list with commas."""
    texts = [names] if isinstance(names, str) else names
    found = frozenset(name.strip() for text in texts for name in str(text).split(","))
    if unknown := found.difference(OUTCOMES, ON_INPUTS):
        raise UsageError(
            f"allow: {quoted(min(unknown))} is not unmatched, unseen, filled or clipped",
            hint="it also takes the expectations rows, unique, newest and missing",
        )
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
    unseen: dict[int, list[str]] = field(default_factory=dict)  # The first unseen categories, by step.


class RateAboveTrain(NamedTuple):
    """An outcome of one step that is well above its share in train."""

    node: StepNode
    outcome: Outcome
    file: str
    found: Proportion
    expected: float | None  # None if the state has no shares.
    stops: bool
    cause: str | None = None
    limit: str | None = None  # That of `expect`, if it is the one that was passed.
    examples: Sequence[str] = ()  # Of unseen categories.

    def detail(self) -> str:
        step = self.node.step
        table = f" in the table {quoted(stem_of(step.file))}" if isinstance(step, TableStep) else ""
        rows = f"{self.found.part:,} of {counted(self.found.whole, 'row')} of {self.file}"
        train = "" if self.expected is None else f", against {self.expected:.1%} expected from train"
        cause = f"; {self.cause}" if self.cause else ""
        words = _WORDS[self.outcome] + examples_text(self.examples)
        if self.examples and not self.stops:
            cause = f"; {step.traits.unseen_result}" if step.traits.unseen_result else ""
        if self.outcome == "filled" and not step.traits.imputes:
            words = "had a missing value"
        if step.traits.needs_times and self.outcome == "unmatched":
            words = f"had no earlier value for {quoted(self.node.outputs[0].name)}"
        if self.limit:
            return (
                f"{rows} ({percent(self.found.value)}) {words}{table}, and the limit is {self.limit}{cause}"
            )
        return f"{rows} ({self.found.value:.0%}) {words}{table}{train}{cause}"

    def columns(self) -> Sequence[Column]:
        return [self.node.by] if self.node.by and self.outcome == "unseen" else self.node.context.columns

    def message(self) -> str:
        names = listed((quoted(column.name) for column in self.columns()), 3)
        start = f"expect `{self.outcome}`: " if self.limit else ""
        on = "by" if self.node.by and self.outcome == "unseen" else "on"
        return f"{start}{self.node.step.name} {on} {names}: {self.detail()}"

    def hint(self, others: Iterable["RateAboveTrain"] = ()) -> str:
        advice = "look for a change of units, codes or spelling, or in a joined table"
        if isinstance(self.node.step, HistoryStep):
            advice = "the history may be stale or too short; `explain` says how much of it is needed"
        return f"{advice}; {allow_hint(violation.outcome for violation in (self, *others))}"


class Guard:
    """Adds up the outcomes of a run. Each file is judged on its own, and so are all files together."""

    def __init__(
        self,
        plan: Plan,
        train: TrainSummary | None,
        allow: Collection[str] = (),
        expect: Expect | None = None,
        inputs: InputChecks | None = None,
    ) -> None:
        """`allow` names what only warns. With no `train`, only the limits of `expect` apply."""
        self.plan, self.step_nodes = plan, plan.feature_nodes
        self.train, self._allow, self.inputs = train, allow, inputs
        self._limits = expect.limits() if expect else {}
        self.has_expectations = expect is not None
        self.has_limits = any(limit != ANY for limit in self._limits.values())
        self.history_shortfall: str | None = None  # Why the history is too short; few rows can then stop it.
        self._files: dict[Hashable, OutcomeCounts] = {}
        self._total = OutcomeCounts("all the files")

    def add(
        self,
        file: Hashable,
        name: str,
        rows: int,
        outcomes: Counter[tuple[int, Outcome]],
        unseen: Mapping[int, list[str]] = {},
    ) -> None:
        """Count some rows of a file. `unseen` has examples of their unseen categories, by step."""
        for counts in self._files.setdefault(file, OutcomeCounts(name)), self._total:
            counts.rows += rows
            counts.outcomes.update(outcomes)
            for number, examples in unseen.items():
                counts.unseen[number] = first_examples(counts.unseen.get(number, []), examples)

    def would_stop(self, file: Hashable) -> bool:
        """Whether the run would stop if it ended with the rows that this file has had so far."""
        return any(
            violation.stops
            for each in (self._files[file], self._total)
            for violation in self._violations_in(each)
        )

    def check_file(self, file: Hashable) -> None:
        if not self.has_expectations:  # Else the run goes on, so that all that fail are named.
            raise_or_warn(list(self._violations_in(self._files[file])), [], self._allow)

    def finish(self) -> list[Note]:
        """Raises `DataError` if the run must stop, and otherwise gives its warnings."""
        violations = self.violations()
        notes = raise_or_warn(violations, self.inputs.failures if self.inputs else [], self._allow)
        if self.history_shortfall and not any(violation.cause for violation in violations):
            notes.append(Note(f"{self.history_shortfall}, so earlier values may be lacking", warning=True))
        return notes

    def stops_for(self, failure: Failure) -> bool:
        return _stops(failure, self._allow)

    def is_usual(self, number: int | None, unseen: int) -> bool:
        """Whether so many unseen categories, in a step or in none, are too few for a warning."""
        found = Proportion(min(unseen, self._total.rows), self._total.rows)
        if limit := self._limits.get("unseen"):
            return (most := most_rows(limit, found.whole)) is None or unseen <= most
        if self.train is None or self.train.shares is None:
            return False
        if number is not None and (expected := self._new_categories.get(number, 0)):
            return not self._is_well_above(found, expected, "unseen")
        return found.value < WARN_DIFFERENCE

    def violations(self) -> list[RateAboveTrain]:
        """One for each step and outcome: that of the worst file, or that of all files together."""
        found: dict[tuple[int, Outcome], list[RateAboveTrain]] = defaultdict(list)
        for counts in (*([self._total] if len(self._files) > 1 else []), *self._files.values()):
            for violation in self._violations_in(counts):
                found[violation.node.number, violation.outcome].append(violation)
        return [max(found[key], key=lambda each: (each.stops, each.found.value)) for key in sorted(found)]

    def steps_with_examples(self) -> set[int]:
        """The steps whose unseen categories the guard's own messages name, so that no other needs to."""
        return {each.node.number for each in self.violations() if each.examples}

    def _violations_in(self, counts: OutcomeCounts) -> Iterator[RateAboveTrain]:
        for each in self._compare_with_train(counts):
            examples = counts.unseen.get(each.node.number, []) if each.outcome == "unseen" else []
            yield each._replace(examples=examples)

    def _compare_with_train(self, counts: OutcomeCounts) -> Iterator[RateAboveTrain]:
        for (number, outcome), count in counts.outcomes.items():
            node, found = self.step_nodes[number], Proportion(min(count, counts.rows), counts.rows)
            is_history = isinstance(node.step, HistoryStep) and outcome == "unmatched"
            if limit := self._limits.get(outcome):
                if (most := most_rows(limit, counts.rows)) is not None and found.part > most:
                    stops, cause = outcome not in self._allow, self.history_shortfall if is_history else None
                    yield RateAboveTrain(node, outcome, counts.name, found, None, stops, cause, limit)
                continue
            if self.train is None:
                continue
            if self.train.shares is None:
                fewest = {"unmatched": 2, "clipped": _FEWEST_CLIPPED}.get(outcome)
                if fewest and count >= fewest and found.value > STOP_SHARE:
                    yield RateAboveTrain(node, outcome, counts.name, found, None, stops=False)
                continue
            own = getattr(self.train.shares.get(number, _NONE), outcome)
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
        if found.value < expected + WARN_DIFFERENCE:
            return False
        if found.value > STOP_SHARE and (
            (found.whole >= STOP_ROWS and expected < STOP_TRAIN_SHARE)
            or (outcome, expected) == ("unmatched", 0)
        ):
            return True
        rows = min(self.train.rows if self.train else 0, TRAIN_SAMPLE)
        tests = _WARNING_TEST_FACTOR * len(self.step_nodes) * len(self._files)
        return shift_score(Proportion(expected * rows, rows), found) > score_threshold(tests)

    @cached_property
    def _new_categories(self) -> Mapping[int, float]:
        """The share to expect, by step. Later steps may fill or clip the value that a new category gets."""
        shares, by_slot, by_step = (
            (self.train and self.train.shares) or {},
            defaultdict[Slot, float](float),
            {},
        )
        for node in self.plan.graph.nodes:
            share = max((by_slot[slot] for slot in node.needs), default=0)
            if isinstance(node, StepNode):
                share = by_step[node.number] = max(share, shares.get(node.number, _NONE).new_categories)
            by_slot.update(dict.fromkeys(node.output_slots, share))
        return by_step


class DataErrors(DataError):
    """Several reasons to stop. Its message has them all, and its `errors` have one each."""

    errors: Sequence[DataError]


def allow_hint(options: Iterable[str | None]) -> str:
    return f"if the data is right, go on with --allow {','.join(dict.fromkeys(filter(None, options)))}"


def _stops(failure: Failure, allow: Collection[str]) -> bool:
    return failure.option is not None and failure.option not in allow


def raise_or_warn(
    violations: Sequence[RateAboveTrain], failures: Sequence[Failure], allow: Collection[str]
) -> list[Note]:
    """Raises `DataError` if any of these stops the run, and otherwise gives a warning for each."""
    stopping, failed = [each for each in violations if each.stops], [f for f in failures if _stops(f, allow)]
    texts = [*(each.message for each in failed), *(each.message() for each in stopping if each.limit)]
    if own := [each for each in stopping if not each.limit]:
        more = f" (and {len(own) - 1:,} more like it, which `check` lists)" if len(own) > 1 else ""
        texts.append(own[0].message() + more)
    if not texts:
        texts = [*(each.message for each in failures), *(each.message() for each in violations)]
        return [Note(text, warning=True) for text in texts]
    names = [*(each.option for each in failed), *(each.outcome for each in stopping)]
    hint = allow_hint(names) if failed else stopping[0].hint(stopping)
    if len(texts) == 1:
        raise DataError(texts[0], hint=hint)
    error = DataErrors("\n".join(texts), hint=hint)
    error.errors = [*map(DataError, texts[:-1]), DataError(texts[-1], hint=hint)]
    raise error
