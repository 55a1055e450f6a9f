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
from prepcli.steps.categories.misspelling import USUAL_SIMILARITY, are_typos

_MOST_LEVELS = 2000  # Every distinct spelling is compared with each of them.
_LONGEST = 200  # The cost of a comparison grows with the square of the length.
_PAIRS_AT_ONCE = 2**20


class Spellings(Learned, frozen=True):
    fixes: dict[str, str]
    levels: list[str]  # The right spellings, commonest first.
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

    A typo is one or two edits (a character inserted, deleted, changed, or swapped with the next) within one
    word, however long the rest is: one edit in a word of 5 letters or more, two from 10 letters, and in 4
    letters only a swapped or doubled one. The first letter must be right, or swapped with the second, so
    Zambia is no typo of Gambia. Symbols, Roman numerals, and words with a digit or a Chinese character must
    be equal. Spellings that differ only in case, or in the spaces and punctuation between words, match too.

    The whole spellings must also reach `similarity`: 1 less the edits over the longer length. A value below
    0.8 also admits edits in shorter words, in the first letter and in Chinese characters.

    A spelling goes to the most similar category that has `ratio` times as many train rows; one that train
    lacks counts as one row. It stays as it is if two are equally similar, or if it is over 200 characters
    long. Only the 2,000 commonest categories can be right spellings.

    The step has no dictionary, so a rare Iceland beside a common Ireland is a typo. With `levels`, those are
    the right spellings, and any other goes to the most similar of them, however common it is.
    """

    name = "fix_typos"
    example = "columns:\n  city: [fix_typos, rare: 10, one_hot]"
    learned_type = Spellings
    explains_each = ("fixes",)
    reads = "level"
    takes = ("text",)
    keeps_role = mends = True

    similarity: Annotated[float, Meta(gt=0, le=1)] = USUAL_SIMILARITY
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
        hopeful, lower = np.flatnonzero(own_kinds >= 0), levels.str.to_lowercase()
        choices, first_spelling = lower.to_list(), mask(lower.is_first_distinct())
        least, size = max(self.similarity - 1e-6, 1e-6), max(_PAIRS_AT_ONCE // max(len(levels), 1), 1)
        for start in range(0, len(hopeful), size):
            rows = hopeful[start : start + size]
            spelt = values.gather(rows).str.to_lowercase()
            scores = cdist(spelt.to_list(), choices, scorer=OSA.normalized_similarity, score_cutoff=least)
            scores *= own_kinds[rows, None] == their_kinds
            if counts is not None:
                scores *= counts[0][rows, None] * self.ratio <= counts[1]
            ours, near = np.nonzero(scores)
            if len(ours):
                scores[ours, near] *= are_typos(spelt.gather(ours), lower.gather(near), self.similarity)
            best = scores.max(axis=1, keepdims=True)
            # Categories that differ only in letter case are no tie: the commonest wins.
            alone = ((scores == best) & first_spelling).sum(axis=1) == 1
            found[rows] = np.where((best[:, 0] > 0) & alone, scores.argmax(axis=1), -1)
        return found


def _digits(values: pl.Series) -> pl.Series:
    """What two spellings must share to be compared at all; a gap if one is too long."""
    numbers = values.str.replace_all(r"\D+", " ").str.strip_chars()
    return blanked(numbers, mask(values.str.len_chars() > _LONGEST))
