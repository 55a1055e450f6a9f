"""`check`: turns the scan of new files into errors, drift and other findings for each column."""

import math
from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from prepcli.analysis.drift.result import (
    SEVERITIES,
    Check,
    ColumnCheck,
    DriftBin,
    FailOn,
    Finding,
    Problem,
    Severity,
)
from prepcli.data.batch import Event
from prepcli.data.messages import counted, figure, listed, percent, quoted, unseen_text
from prepcli.data.schema import Column, Slot
from prepcli.engine import FileScan, NewSummary
from prepcli.recipe.state import ColumnSummary
from prepcli.stats.proportions import Proportion, score_threshold, shift_score

_FAR = 5  # Times the width of train's range.
_MANY = 0.03  # Of the values. Fewer lie close to a cut in any column.
Findings = Iterator[tuple[str, Finding]]  # Each with the name of its column.


def check_scan(scan: FileScan, fail_on: FailOn, ignored: Collection[str]) -> Check:
    """The result of `check`. The `ignored` columns are not tested for drift."""
    problems: list[Problem] = []
    findings: dict[str, list[Finding]] = {}
    for name, finding in (
        *_errors(scan, problems),
        *_drift(scan, ignored),
        *_changes(scan),
        *_violations(scan, problems),
    ):
        findings.setdefault(name, []).append(finding)
    columns = [_column(scan, c, findings.pop(c.name, []), c.name in ignored) for c in scan.columns]
    drifted = [c.name for c in columns if any(finding.level == "drift" for finding in c.findings)]
    # What is left concerns columns that steps make.
    warnings = [f"{name}: {f.message}" for name, own in findings.items() for f in own if f.level == "warning"]
    notices = [f"{name}: {f.message}" for name, own in findings.items() for f in own if f.level == "notice"]
    warnings += [note.text for note in scan.notes if note.warning]
    warnings += _expectations(scan, problems)
    warnings += [] if problems else [f"{name} has no rows" for name in scan.empty]
    warned = warnings or any(finding.level == "warning" for c in columns for finding in c.findings)
    fails = {"error": problems, "drift": problems or drifted, "warning": problems or drifted or warned}
    return Check(
        file=listed(scan.files, 3),
        files=scan.files,
        passed=not fails[fail_on],
        rows=scan.rows,
        train_rows=scan.state.train.rows,
        train_sample=scan.state.train.sample,
        problems=problems,
        drifted=drifted,
        columns=columns,
        notices=[*notices, *(note.text for note in scan.notes if not note.warning)],
        warnings=warnings,
    )


def _errors(scan: FileScan, problems: list[Problem]) -> Findings:
    """Missing columns and bad values. What would stop `apply` under the policy is added to `problems`."""
    for name in scan.missing:
        yield name, Finding("missing", "error", "is not in the file")
    policy = scan.policy
    too_many = scan.bad_rows > (policy.max_bad_rows(scan.rows) or 0)
    for cause, error in sorted(scan.errors.items(), key=lambda pair: pair[0].reason is not None):
        rows = scan.error_rows[cause]
        if stops := cause.always_stops or too_many or policy.action == "stop":
            problems.append(Problem(error.message, cause.column, rows, error.at, error.hint))
        if cause.column is not None and cause.reason:
            text = f"{counted(rows, 'bad value')}, the first at {error.at}: it {cause.reason}"
            yield cause.column, Finding("bad_values", "error" if stops else "warning", text, rows)
    if too_many and policy.action != "stop":
        text = f"{counted(scan.bad_rows, 'row has', 'rows have')} bad values"
        problems.append(Problem(f"{text}, more than --max-bad {policy.max_bad} allows", rows=scan.bad_rows))


def _expectations(scan: FileScan, problems: list[Problem]) -> Iterator[str]:
    """The warnings for a repeated id and for what is allowed. Other failures are added to `problems`."""
    for failure in scan.failures:
        if scan.guard.stops_for(failure):
            problems.append(Problem(failure.message, failure.column, failure.rows))
        else:
            yield failure.message


def _violations(scan: FileScan, problems: list[Problem]) -> Findings:
    """The guard's findings, except for columns that have `problems`. Those that stop `apply` are added."""
    names = {problem.column for problem in problems}
    lost = scan.plan.graph.downstream(c.slot for c in scan.plan.inputs if c.name in names)
    for violation in (each for each in scan.guard.violations() if lost.isdisjoint(each.node.needs)):
        name, rows = _source_name(scan, violation.columns()[0]), int(violation.found.part)
        if violation.stops:
            problems.append(Problem(violation.message(), name, rows, hint=violation.hint()))
        text = f"in {violation.node.step.name}, {violation.detail()}"
        yield name, Finding(violation.outcome, "error" if violation.stops else "warning", text, rows)


def _changes(scan: FileScan) -> Findings:
    """New missing values, unseen categories and values out of range."""
    plan, reported = scan.plan, scan.guard.steps_with_examples()
    for name, rows in scan.new_missing().items():
        if name not in scan.missing:
            text = f"{counted(rows, 'missing value')}, where train had none"
            yield name, Finding("new_gaps", "warning", text, rows)
    for (number, event), rows in sorted(scan.tally.counts.items()):
        if event == Event.UNSEEN and rows and number not in reported:
            node = plan.step_nodes[number]
            column = node.by or node.context.column
            name = _source_name(scan, column)
            where = node.step.name + ("" if name == column.name else f" on {quoted(column.name)}")
            text = unseen_text(rows, "training", scan.tally.unseen.get(number, []))
            level: Severity = "notice" if scan.guard.is_usual(number, rows) else "warning"
            yield name, Finding("unseen", level, f"{text}, in {where}", rows)
    looked_up = _sources(scan, [n.inputs[0] for n in plan.step_nodes if n.known_categories() is not None])
    is_sure = scan.state.train.sample >= scan.state.train.rows
    for name, new in scan.new.items():
        if new.outside:
            yield name, _out_of_range(scan.train[name], new)
        if new.examples and not _others(scan.train[name]) and name not in looked_up:
            text = unseen_text(_others(new), "training" if is_sure else "the sample of train", new.examples)
            is_usual = not is_sure or scan.guard.is_usual(None, _others(new))
            yield name, Finding("unseen", "notice" if is_usual else "warning", text, _others(new))


def _out_of_range(train: ColumnSummary, new: NewSummary) -> Finding:
    """Report values outside train's range. Any batch may have some, so only far ones give a warning."""
    assert train.range and new.range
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


def _sources(scan: FileScan, slots: Collection[Slot]) -> set[str]:
    """The names of the input and joined columns that some slots are made from."""
    names = {column.slot: column.name for column in (*scan.plan.inputs, *scan.columns)}
    return {names[slot] for slot in scan.plan.graph.upstream(slots, names)[1] if slot in names}


def _source_name(scan: FileScan, column: Column) -> str:
    """The name of the input or joined column that a column is made from, if that is just one."""
    sources = _sources(scan, [column.slot])
    return min(sources) if len(sources) == 1 else column.name


class _Shift(NamedTuple):
    """One share of a column, in train and in the new file, to be tested for drift."""

    kind: Literal["gaps", "distribution"]
    what: str  # The words that follow a percentage.
    train: Proportion
    new: Proportion
    slack: float = 0  # By how many values train's part may be too low.

    def score(self) -> float:
        closest = min(max(self.new.value * self.train.whole, self.train.part), self.train.part + self.slack)
        return shift_score(Proportion(closest, self.train.whole), self.new)


def _drift(scan: FileScan, ignored: Collection[str]) -> Findings:
    """For each column, the strongest evidence of drift in its missing values, and in its distribution."""
    targets = _sources(scan, [column.slot for column in scan.plan.role("target")])
    every = {
        name: list(_shifts(scan.train[name], new)) for name, new in scan.new.items() if name not in ignored
    }
    for name in every.keys() - targets:  # Rows with no target were dropped from train.
        every[name].append(_Shift("gaps", "of values are missing", *_missing(scan, name)))
    needed = score_threshold(sum(map(len, every.values())))
    for name, shifts in every.items():
        strongest = {s.kind: s for s in sorted((s for s in shifts if s.score() > needed), key=_Shift.score)}
        for kind, what, train, new, _ in sorted(strongest.values()):
            text = f"{percent(new.value)} {what}, against {percent(train.value)} in train"
            yield name, Finding(kind, "drift", text, round(new.part))


def _missing(scan: FileScan, name: str) -> tuple[Proportion, Proportion]:
    """The share of a column's values that are missing, in train and in the new file."""
    new = Proportion(scan.new[name].values, scan.rows) if name in scan.new else Proportion(0, 0)
    return Proportion(scan.train[name].values, scan.state.train.sample).rest, new.rest


def _shifts(train: ColumnSummary, new: NewSummary) -> Iterator[_Shift]:
    def shift(what: str, ours: int, theirs: int, slack: float = 0) -> _Shift:
        return _Shift(
            "distribution", what, Proportion(ours, train.values), Proportion(theirs, new.values), slack
        )

    unit = " characters" if train.free_text else ""
    for cut, ours, theirs in zip(train.cuts, train.up_to, _up_to(train, new), strict=False):
        if theirs * train.values >= ours * new.values:
            yield shift(f"are at most {figure(cut)}{unit}", ours, theirs)
        else:
            yield shift(f"are above {figure(cut)}{unit}", train.values - ours, new.values - theirs)
    if train.range:
        moved = new.just_outside if new.just_outside >= _MANY * new.values else 0
        yield shift(f"lie outside {range_text(train.range)}", 0, new.outside - moved)
    for category, theirs in new.levels.items():
        yield shift(f"are {quoted(category)}", train.levels[category], theirs)
    if new.levels:
        # Categories near the cutoff were kept because chance favoured them, so the others may be too few.
        cutoff = min(train.levels.values()) if _others(train) else 0
        slack = sum(2 * math.sqrt(count) for count in train.levels.values() if count < 2 * cutoff)
        yield shift("are rare or new categories", _others(train), _others(new), slack)


def _up_to(train: ColumnSummary, new: NewSummary) -> list[int]:
    """How many new values are at most each cut.

    With few distinct numbers, a cut lies on a frequent one, and the least change moves all its rows across.
    So many values close to a cut count on whichever side agrees better with train.
    """

    def closest(ours: int, theirs: int, above: int = 0, below: int = 0) -> int:
        moves = [move for move in (above, -below) if abs(move) >= _MANY * new.values]
        return theirs + min([0, *moves], key=lambda m: abs((theirs + m) * train.values - ours * new.values))

    close = (new.just_above, new.just_below) if new.just_above else ()
    return list(map(closest, train.up_to, new.up_to, *close))


def _shown_up_to(train: ColumnSummary, new: NewSummary) -> list[int]:
    """The counts for the bins. Those of `_up_to` are used only where the true ones would look like drift."""
    needed = score_threshold(len(train.cuts))
    counts = [
        moved if shift_score(Proportion(ours, train.values), Proportion(true, new.values)) > needed else true
        for ours, true, moved in zip(train.up_to, new.up_to, _up_to(train, new), strict=True)
    ]
    return list(accumulate(counts, max))


def _others(summary: ColumnSummary) -> int:
    """How many values are in none of the listed categories."""
    return summary.values - sum(summary.levels.values())


def _column(scan: FileScan, column: Column, findings: list[Finding], is_ignored: bool) -> ColumnCheck:
    train, new = scan.train[column.name], scan.new.get(column.name)
    train_gaps, new_gaps = (round(each.value, 5) for each in _missing(scan, column.name))
    found = ColumnCheck(column.name, column.kind, "nothing", train_gaps=train_gaps, train_range=train.range)
    found.findings = sorted(findings, key=lambda finding: SEVERITIES.index(finding.level))
    found.status = found.findings[0].level if findings else "ok"
    if new and scan.rows:
        found.new_gaps, found.new_range, found.bins = new_gaps, new.range, _bins(train, new)
        if not is_ignored:
            found.compared = "levels" if train.levels else "gaps"
        if train.cuts and not is_ignored:
            found.compared = "lengths" if train.free_text else "values"
    return found


def _bins(train: ColumnSummary, new: NewSummary) -> list[DriftBin]:
    if new.up_to:
        labels = [*(f"≤ {figure(cut)}" for cut in train.cuts), f"> {figure(train.cuts[-1])}"]
        totals = [0, *train.up_to, train.values], [0, *_shown_up_to(train, new), new.values]
        counts = [[b - a for a, b in pairwise(each)] for each in totals]
    elif new.levels:
        names = sorted(train.levels, key=lambda name: -train.levels[name])
        labels = [*names, "(others)"]
        counts = [[*(each.levels[name] for name in names), _others(each)] for each in (train, new)]
    else:
        return []
    return [
        DriftBin(label, round(ours / (train.values or 1), 5), round(theirs / (new.values or 1), 5))
        for label, ours, theirs in zip(labels, *counts, strict=True)
        if ours or theirs
    ]
