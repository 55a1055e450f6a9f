"""Rare spellings to the common ones that they are near."""

from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.core.arrays import Integers, Mask, blanked, mask, per_distinct
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Learned, Values
from prepcli.core.levels import Levels, check_distinct, distinct_levels
from prepcli.core.statistics.counts import sorts_as, top_levels, value_counts
from prepcli.core.words import quoted
from prepcli.steps import options

_MOST_LEVELS = 2000  # Every distinct spelling is compared with each of them.
_LONGEST = 200  # The cost of a comparison grows with the square of the length.
_PAIRS_AT_ONCE = 2**20


class Spellings(Learned, frozen=True):
    fixes: dict[str, str]
    levels: list[str]  # The right spellings. Of two that are as near, the earlier wins.
    spared: list[str] = []  # noqa: RUF012  # Near one of those, but too common in train to be a slip.

    def __post_init__(self) -> None:
        check_distinct([*self.levels, *self.spared, *self.fixes])
        if stray := set(self.fixes.values()) - set(self.levels):
            raise ValueError(f"a fix leads to {quoted(min(stray))}, which is not among the levels")

    @cached_property
    def table(self) -> tuple[Levels, pl.Series]:
        """The spellings whose fate is settled, and what each becomes."""
        staying = [*self.levels, *self.spared]
        return Levels([*staying, *self.fixes]), pl.Series([*staying, *self.fixes.values()], dtype=pl.String)


class FixTypos(ColumnStep, frozen=True):
    """Map a rare spelling to a much commoner one that is near it. `explain` lists each.

    Similarity is 1 less the edits (a character put in, left out, changed, or swapped with the next) over the
    longer length, letter case aside. A spelling goes to the most similar level that stands in `ratio` times
    as many train rows; one that train lacks counts as one row. Spellings with different digits never match,
    and nor do those of over 200 characters. Only the 2,000 commonest levels can be right spellings.

    Rare words can be right too (Iceland, Ireland), so read the list. With `levels`, those are the right
    spellings, and any other goes to the most similar of them, however common it is.
    """

    name = "fix_typos"
    example = "columns:\n  city: [fix_typos, rare: 10, one_hot]"
    learned_type = Spellings
    explains_each = ("fixes",)
    reads = "level"
    takes = ("text",)
    keeps_role = mends = True

    similarity: Annotated[float, Meta(gt=0, le=1)] = 0.8
    levels: options.Values | None = None
    ratio: Annotated[float, Meta(gt=1)] = 5

    @property
    def learns(self) -> bool:
        return self.levels is None

    def outputs(self, context: Context) -> list[Made]:
        return [Made(context.name, "text", numeric=sorts_as(context.column) == "number")]

    def learn(self, context: Context) -> Learning[Spellings]:
        if self.levels:
            return Spellings({}, distinct_levels(self.levels, context.column))
        levels, counts, _ = yield from top_levels(context, _MOST_LEVELS)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= self.ratio)]
        levels, counts = levels.gather(order), counts[order]
        # A slip that is common itself is no right spelling, so no fix leads to another.
        right = self._nearest(levels, levels, (counts, counts)) < 0
        levels, counts = levels.filter(right), counts[right]

        def is_near(values: pl.Series) -> Mask:
            return (self._nearest(values, levels) >= 0) & ~mask(values.is_in(levels.implode()))

        found = yield from value_counts(
            lambda batch: batch.column, "text", lambda rows: rows.filter(is_near(rows["value"]))
        )
        near = is_near(found.values)
        values = found.values.filter(near)
        codes = self._nearest(values, levels, (found.counts[near], counts))
        fixes = dict(zip(values.filter(codes >= 0), levels.gather(codes[codes >= 0]), strict=True))
        return Spellings(fixes, levels.to_list(), values.filter(codes < 0).to_list())

    def apply(self, learned: Spellings, batch: Batch) -> list[Values]:
        settled, results = learned.table

        def fixed(values: pl.Series) -> pl.Series:
            codes = settled.exact_codes(values)
            new = codes < 0
            codes[new] = self._nearest(values.filter(new), results[: len(learned.levels)])
            return results.extend_constant(None, 1).gather(codes).fill_null(values)

        after = per_distinct(batch.column, fixed)
        batch.count(Event.REPLACED, mask(after != batch.column))
        return [after]

    def _nearest(
        self, values: pl.Series, levels: pl.Series, counts: tuple[Integers, Integers] | None = None
    ) -> Integers:
        """For each value, the most similar level, or -1. Given both counts, it must be much commoner."""
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import cdist

        found = np.full(len(values), -1)
        own, theirs = _digits(values), _digits(levels)
        kinds = Levels(theirs.drop_nulls().unique())
        own_kinds, their_kinds = kinds.exact_codes(own), kinds.exact_codes(theirs)
        hopeful, choices = np.flatnonzero(own_kinds >= 0), levels.str.to_lowercase().to_list()
        least, size = max(self.similarity - 1e-6, 1e-6), max(_PAIRS_AT_ONCE // max(len(levels), 1), 1)
        for start in range(0, len(hopeful), size):
            rows = hopeful[start : start + size]
            spelt = values.gather(rows).str.to_lowercase().to_list()
            scores = cdist(spelt, choices, scorer=OSA.normalized_similarity, score_cutoff=least)
            scores *= own_kinds[rows, None] == their_kinds
            if counts is not None:
                scores *= counts[0][rows, None] * self.ratio <= counts[1]
            found[rows] = np.where(scores.any(axis=1), scores.argmax(axis=1), -1)
        return found


def _digits(values: pl.Series) -> pl.Series:
    """What two spellings must share to be compared at all; a gap if one is too long."""
    numbers = values.str.replace_all(r"\D+", " ").str.strip_chars()
    return blanked(numbers, mask(values.str.len_chars() > _LONGEST))
