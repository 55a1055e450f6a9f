"""A new file's cells, counted at train's cuts and levels. The counts of its blocks add up."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, count_each
from prepcli.core.batch import Batch
from prepcli.core.columns import Slot
from prepcli.core.levels import UNSEEN, Levels
from prepcli.core.spread import extremes, up_to
from prepcli.engine.fitting.sampling import Cells
from prepcli.engine.fitting.train_summary import lengths
from prepcli.insight.drift.baseline import Baseline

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


def count(cells: Cells, baseline: Baseline, known: Mapping[Slot, Levels]) -> dict[Slot, Counted]:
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


def unseen_among(text: pl.Series, known: Levels) -> list[str]:
    distinct = text.unique(maintain_order=True)
    return distinct.filter(_codes(distinct, known) == UNSEEN).head(EXAMPLES).to_list()


def _numbers(numbers: Floats, baseline: Baseline) -> list[Counted]:
    values = count_each(~np.isnan(numbers)).tolist()
    outside = count_each((numbers < baseline.bounds[:, :1]) | (numbers > baseline.bounds[:, 1:]))
    every = zip(
        values, up_to(numbers, baseline.cuts), outside.tolist(), extremes(numbers).tolist(), strict=True
    )
    return [Counted(size, counts, out, tuple(ends) if size else None) for size, counts, out, ends in every]


def _levels(text: pl.Series, common: Levels, known: Levels | None) -> Counted:
    distinct = text.drop_nulls().to_frame("level").group_by("level", maintain_order=True).len()
    levels = distinct["level"].alias("")
    if known is not None:
        levels = known.spelt(_codes(levels, known)).fill_null(levels)
    codes = common.exact_codes(levels)
    counts = np.bincount(codes[codes >= 0], distinct["len"].to_numpy()[codes >= 0], len(common))
    return Counted(
        text.count(), counts.astype(np.int64), examples=levels.filter(codes < 0)[:EXAMPLES].to_list()
    )


def _codes(text: pl.Series, known: Levels) -> Integers:
    return known.codes(text, Batch([text], np.arange(len(text))))
