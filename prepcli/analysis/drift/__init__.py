"""`check`: turns the counts of a new file into errors, drift and other findings for each column."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from prepcli.analysis.drift.result import SEVERITIES, Check, ColumnCheck, DriftBin, Finding, Severity
from prepcli.data.batch import Event
from prepcli.data.messages import counted, figure, percent, quoted, unseen_text
from prepcli.data.schema import Column, Slot
from prepcli.engine import (
    BadValuePolicy,
    Baseline,
    ColumnCounts,
    Guard,
    Plan,
    Problem,
    RateAboveTrain,
    ScanResult,
    count_outcomes,
    hint_for,
    new_missing,
)
from prepcli.recipe.state import ColumnSummary, SavedState
from prepcli.stats.counts import Proportion, score_threshold, shift_score

_FAR = 5  # Times the width of train's range.


class ColumnComparison(NamedTuple):
    """One share of a column, in train and in the new file, to be tested for drift."""

    kind: Literal["gaps", "distribution"]
    what: str  # The words that follow a percentage.
    train: Proportion
    new: Proportion
    slack: float = 0  # How many of train's values may be counted on the wrong side.

    @property
    def adjusted_train(self) -> Proportion:
        return Proportion(min(self.train.part + self.slack, self.train.whole), self.train.whole)

    def finding(self) -> Finding:
        text = f"{percent(self.new.value)} {self.what}, against {percent(self.train.value)} in train"
        return Finding(self.kind, "drift", text, round(self.new.part))


def _compare_missing(train: ColumnSummary, sample: int, new: ColumnCounts, rows: int) -> ColumnComparison:
    missing = Proportion(train.values, sample).rest, Proportion(new.values, rows).rest
    return ColumnComparison("gaps", "of values are missing", *missing)


def _compare_values(train: ColumnSummary, new: ColumnCounts) -> Iterator[ColumnComparison]:
    def compared(what: str, ours: int, theirs: int) -> ColumnComparison:
        return ColumnComparison(
            "distribution", what, Proportion(ours, train.values), Proportion(theirs, new.values)
        )

    counts, unit = new.counts.tolist(), " characters" if train.free_text else ""
    for cut, ours, theirs in zip(train.cuts, train.up_to, counts, strict=False):
        if theirs * train.values >= ours * new.values:
            yield compared(f"are at most {figure(cut)}{unit}", ours, theirs)
        else:
            yield compared(f"are above {figure(cut)}{unit}", train.values - ours, new.values - theirs)
    if train.range:
        yield compared(f"lie outside {range_text(train.range)}", 0, new.outside)
    for (category, ours), theirs in zip(train.levels.items(), counts, strict=False):
        yield compared(f"are {quoted(category)}", ours, theirs)
    if train.levels:
        rare = compared("are rare or new categories", _other_categories(train), new.values - sum(counts))
        yield rare._replace(slack=_selection_bias(train) if rare.new.value > rare.train.value else 0)


def _other_categories(train: ColumnSummary) -> int:
    return train.values - sum(train.levels.values())


def _bins(train: ColumnSummary, new: ColumnCounts) -> list[DriftBin]:
    counts = new.counts.tolist()
    if train.cuts:
        labels = [*(f"≤ {figure(cut)}" for cut in train.cuts), f"> {figure(train.cuts[-1])}"]
        ours = _differences(train.up_to, train.values)
        theirs = _differences(counts[: len(train.cuts)], new.values)
        every = list(zip(labels, ours, theirs, strict=True))
    elif train.levels and len(counts) == len(train.levels):
        every = sorted(zip(train.levels, train.levels.values(), counts, strict=True), key=lambda row: -row[1])
        every.append(("(others)", _other_categories(train), new.values - sum(counts)))
    else:
        return []
    return [
        DriftBin(
            label,
            round(Proportion(ours, train.values).value, 5),
            round(Proportion(theirs, new.values).value, 5),
        )
        for label, ours, theirs in every
        if ours or theirs
    ]


def _out_of_range(train: ColumnSummary, new: ColumnCounts) -> Finding | None:
    """Report values outside train's range. Any batch may have some, so only far ones give a warning."""
    if not (train.range and new.range and new.outside):
        return None
    (low, high), (least, most) = train.range, new.range
    furthest = least if low - least > most - high else most
    is_far = max(low - least, most - high) > _FAR * (high - low)
    text = (
        f"{counted(new.outside, 'value')} outside {'the sampled' if train.range_of_sample else 'the'} range "
        f"of train ({range_text(train.range)}), as far as {figure(furthest)}"
    )
    return Finding("out_of_range", "warning" if is_far else "notice", text, new.outside)


def range_text(ends: tuple[float, float]) -> str:
    return f"{figure(ends[0])} to {figure(ends[1])}"


def _selection_bias(train: ColumnSummary) -> float:
    """By how many values the summary may undercount train's other categories.

    Categories near the cutoff were kept because chance favoured them in the sample.
    """
    if not _other_categories(train):
        return 0
    cutoff = min(train.levels.values())
    return sum(2 * math.sqrt(count) for count in train.levels.values() if count < 2 * cutoff)


def _differences(running: list[int], total: int) -> list[int]:
    return [high - low for low, high in pairwise([0, *running, total])]


class CheckBuilder:
    """Builds the result of `check` from a scan."""

    def __init__(self, state: SavedState, plan: Plan, baseline: Baseline, scanned: ScanResult) -> None:
        self._state, self._plan, self._baseline, self._scanned = state, plan, baseline, scanned
        self._names = {column.slot: column.name for column in (*plan.inputs, *baseline.joined)}
        self._targets = self._inputs_of([column.slot for column in plan.role("target")])

    def check(
        self, file: str, policy: BadValuePolicy, guard: Guard, fail_on_drift: bool, ignored: Collection[str]
    ) -> Check:
        scanned, baseline = self._scanned, self._baseline
        problems = scanned.errors.problems(policy, scanned.rows)
        findings: dict[str, list[Finding]] = defaultdict(list)
        for name, finding in (*self._errors(problems), *self._drift(ignored), *self._changes()):
            findings[name].append(finding)
        for excess in self._excesses(file, guard, problems):
            name, rows = self._source_name(excess.columns()[0]), int(excess.found.part)
            if excess.stops:
                problems.append(Problem(excess.message(), name, rows, hint=hint_for([excess])))
            severity: Severity = "error" if excess.stops else "warning"
            text = f"in {excess.node.step.name}, {excess.detail()}"
            findings[name].append(Finding(excess.outcome, severity, text, rows))
        columns = [self._column(c, findings.pop(c.name, []), c.name in ignored) for c in baseline.columns]
        drifted = [c.name for c in columns if any(finding.level == "drift" for finding in c.findings)]
        # What is left concerns columns that steps make.
        warnings = [
            f"{name}: {f.message}" for name, own in findings.items() for f in own if f.level != "error"
        ]
        warnings += [note.text for note in scanned.notes if note.warning]
        warnings += [] if scanned.rows or problems else [f"{file} has no rows"]
        return Check(
            file=file,
            passed=not (problems or (fail_on_drift and drifted)),
            rows=scanned.rows,
            train_rows=baseline.rows,
            train_sample=baseline.sample,
            problems=problems,
            drifted=drifted,
            columns=columns,
            notices=[note.text for note in scanned.notes if not note.warning],
            warnings=warnings,
        )

    def _excesses(self, file: str, guard: Guard, problems: list[Problem]) -> list[RateAboveTrain]:
        """The guard's findings, except for columns that are missing or already stop `apply`."""
        guard.add(file, file, self._scanned.rows, count_outcomes(guard.step_nodes, self._scanned.tally))
        names = {problem.column for problem in problems}
        lost = self._plan.graph.downstream(c.slot for c in self._plan.inputs if c.name in names)
        return [excess for excess in guard.excesses() if lost.isdisjoint(excess.node.needs)]

    def _source_name(self, column: Column) -> str:
        """The name of the input or joined column that a column is made from, if that is just one."""
        sources = self._inputs_of([column.slot])
        return self._names.get(min(sources), column.name) if len(sources) == 1 else column.name

    def _errors(self, problems: list[Problem]) -> Iterator[tuple[str, Finding]]:
        for name in self._scanned.missing:
            yield name, Finding("missing", "error", "is not in the file")
        stopping = set(map(id, problems))
        for (name, reason), bad in self._scanned.errors.bad_values.items():
            text = f"{counted(bad.first.rows, 'bad value')}, the first at {bad.first.at}: it {reason}"
            severity: Severity = "error" if id(bad.first) in stopping else "warning"
            yield name, Finding("bad_values", severity, text, bad.first.rows)

    def _drift(self, ignored: Collection[str]) -> Iterator[tuple[str, Finding]]:
        """For each column, the strongest evidence of drift in its missing values, and in its distribution."""
        every = {c.name: list(self._comparisons(c)) for c in self._baseline.columns if c.name not in ignored}
        needed = score_threshold(sum(map(len, every.values())))
        for name, comparisons in every.items():
            ranked = sorted(((_evidence(each), each) for each in comparisons), key=lambda pair: pair[0])
            strongest = {each.kind: each for strength, each in ranked if strength > needed}
            yield from ((name, strongest[kind].finding()) for kind in sorted(strongest))

    def _comparisons(self, column: Column) -> Iterator[ColumnComparison]:
        train, new = self._baseline.summaries[column.name], self._scanned.columns.get(column.slot)
        if new is None:
            return
        if column.slot not in self._targets:  # Rows with no target were dropped from train.
            yield _compare_missing(train, self._baseline.sample, new, self._scanned.rows)
        yield from _compare_values(train, new)

    def _changes(self) -> Iterator[tuple[str, Finding]]:
        """New missing values, unseen categories and values out of range."""
        plan, scanned = self._plan, self._scanned
        for name, rows in new_missing(plan, self._state, [scanned.tally]).items():
            if name not in scanned.missing:
                text = f"{counted(rows, 'missing value')}, where train had none"
                yield name, Finding("new_gaps", "warning", text, rows)
        yield from self._unseen_by_steps()
        looked_up = self._inputs_of(
            [node.inputs[0] for node in plan.step_nodes if node.known_categories() is not None]
        )
        for column in self._baseline.columns:
            train, new = self._baseline.summaries[column.name], scanned.columns.get(column.slot)
            if new and (finding := _out_of_range(train, new)):
                yield column.name, finding
            if new and new.examples and not _other_categories(train) and column.slot not in looked_up:
                rows = new.values - int(new.counts.sum())
                is_sure = self._baseline.sample >= self._baseline.rows
                text = unseen_text(rows, "training" if is_sure else "the sample of train", new.examples)
                yield column.name, Finding("unseen", "warning" if is_sure else "notice", text, rows)

    def _unseen_by_steps(self) -> Iterator[tuple[str, Finding]]:
        for (number, event), rows in sorted(self._scanned.tally.counts.items()):
            if event == Event.UNSEEN and rows:
                node = self._plan.step_nodes[number]
                column = node.by or node.context.column
                name = self._source_name(column)
                where = node.step.name + ("" if name == column.name else f" on {quoted(column.name)}")
                text = unseen_text(rows, "training", self._scanned.tally.unseen.get(number, []))
                yield name, Finding("unseen", "warning", f"{text}, in {where}", rows)

    def _column(self, column: Column, findings: list[Finding], is_ignored: bool) -> ColumnCheck:
        train, new = self._baseline.summaries[column.name], self._scanned.columns.get(column.slot)
        found = ColumnCheck(column.name, column.kind, "nothing", train_range=train.range)
        found.findings = sorted(findings, key=lambda finding: SEVERITIES.index(finding.level))
        found.status = found.findings[0].level if findings else "ok"
        found.train_gaps = round(Proportion(train.values, self._baseline.sample).rest.value, 5)
        if new and self._scanned.rows:
            found.new_gaps = round(Proportion(new.values, self._scanned.rows).rest.value, 5)
            found.new_range, found.bins = new.range if train.range else None, _bins(train, new)
            if not is_ignored:
                found.compared = "levels" if train.levels else "gaps"
            if train.cuts and not is_ignored:
                found.compared = "lengths" if train.free_text else "values"
        return found

    def _inputs_of(self, slots: Collection[Slot]) -> set[Slot]:
        """The input and joined columns that some slots are made from."""
        return self._plan.graph.upstream(slots, self._names.keys())[1]


def _evidence(comparison: ColumnComparison) -> float:
    adjusted = comparison.adjusted_train
    return (
        0.0
        if comparison.slack and adjusted.value >= comparison.new.value
        else shift_score(adjusted, comparison.new)
    )
