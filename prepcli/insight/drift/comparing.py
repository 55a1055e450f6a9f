"""One column's counts against train's: the shares to test, the bins to draw, and its range."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from prepcli.core.significance import Share
from prepcli.core.state import ColumnSummary
from prepcli.core.words import counted, quoted
from prepcli.insight.drift.counting import Counted
from prepcli.insight.drift.result import Bin, Finding
from prepcli.insight.figures import figure, percent

_FAR = 5  # Times the width of train's range.


class Comparison(NamedTuple):
    kind: Literal["gaps", "distribution"]
    what: str  # Follows a percentage.
    train: Share
    new: Share
    slack: float = 0  # How many of train's cells may be counted on the wrong side.

    @property
    def fair_train(self) -> Share:
        return Share(min(self.train.part + self.slack, self.train.whole), self.train.whole)

    def finding(self) -> Finding:
        text = f"{percent(self.new.value)} {self.what}, against {percent(self.train.value)} in train"
        return Finding(self.kind, "drift", text, round(self.new.part))


def of_gaps(train: ColumnSummary, sample: int, new: Counted, rows: int) -> Comparison:
    gaps = Share(train.values, sample).rest, Share(new.values, rows).rest
    return Comparison("gaps", "of rows have no value", *gaps)


def of_values(train: ColumnSummary, new: Counted) -> Iterator[Comparison]:
    def compared(what: str, ours: int, theirs: int) -> Comparison:
        return Comparison("distribution", what, Share(ours, train.values), Share(theirs, new.values))

    counts, unit = new.counts.tolist(), " characters" if train.free_text else ""
    for cut, ours, theirs in zip(train.cuts, train.up_to, counts, strict=False):
        if theirs * train.values >= ours * new.values:
            yield compared(f"are at most {figure(cut)}{unit}", ours, theirs)
        else:
            yield compared(f"are above {figure(cut)}{unit}", train.values - ours, new.values - theirs)
    if train.range:
        yield compared(f"lie outside {span(train.range)}", 0, new.outside)
    for (level, ours), theirs in zip(train.levels.items(), counts, strict=False):
        yield compared(f"are {quoted(level)}", ours, theirs)
    if train.levels:
        rare = compared("are rare or new levels", other_levels(train), new.values - sum(counts))
        yield rare._replace(slack=_luck(train) if rare.new.value > rare.train.value else 0)


def other_levels(train: ColumnSummary) -> int:
    return train.values - sum(train.levels.values())


def bins(train: ColumnSummary, new: Counted) -> list[Bin]:
    counts = new.counts.tolist()
    if train.cuts:
        labels = [*(f"≤ {figure(cut)}" for cut in train.cuts), f"> {figure(train.cuts[-1])}"]
        ours, theirs = _steps(train.up_to, train.values), _steps(counts[: len(train.cuts)], new.values)
        every = list(zip(labels, ours, theirs, strict=True))
    elif train.levels and len(counts) == len(train.levels):
        every = sorted(zip(train.levels, train.levels.values(), counts, strict=True), key=lambda row: -row[1])
        every.append(("(others)", other_levels(train), new.values - sum(counts)))
    else:
        return []
    return [
        Bin(label, round(Share(ours, train.values).value, 5), round(Share(theirs, new.values).value, 5))
        for label, ours, theirs in every
        if ours or theirs
    ]


def out_of_range(train: ColumnSummary, new: Counted) -> Finding | None:
    """Any batch may set a record, so only one that is far out is worth a warning."""
    if not (train.range and new.range and new.outside):
        return None
    (low, high), (least, most) = train.range, new.range
    furthest = least if low - least > most - high else most
    is_far = max(low - least, most - high) > _FAR * (high - low)
    text = (
        f"{counted(new.outside, 'value')} outside {'the sampled' if train.range_of_sample else 'the'} range "
        f"of train ({span(train.range)}), as far as {figure(furthest)}"
    )
    return Finding("out_of_range", "warning" if is_far else "notice", text, new.outside)


def span(ends: tuple[float, float]) -> str:
    return f"{figure(ends[0])} to {figure(ends[1])}"


def _luck(train: ColumnSummary) -> float:
    """Levels near the bar were kept for being lucky in the sample, so the others look rarer than they are."""
    if not other_levels(train):
        return 0
    bar = min(train.levels.values())
    return sum(2 * math.sqrt(count) for count in train.levels.values() if count < 2 * bar)


def _steps(running: list[int], total: int) -> list[int]:
    return [high - low for low, high in pairwise([0, *running, total])]
