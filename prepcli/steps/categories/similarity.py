"""Levels to how much they look like the commonest ones."""

from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.core.arrays import Floats, Integers
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import ColumnStep, Learned, Values
from prepcli.core.held import distinct_codes
from prepcli.core.levels import Levels, check_distinct
from prepcli.core.statistics.counts import top_levels
from prepcli.steps.categories.encoding import level_column, safe_name
from prepcli.steps.text.tokens import Tally, grams, known_tally, runs

_SIZES = 2, 4


class Prototypes(Learned, frozen=True):
    levels: Annotated[list[str], Meta(min_length=1)]

    def __post_init__(self) -> None:
        check_distinct(self.levels)

    @cached_property
    def table(self) -> tuple[Levels, Tally, Integers]:
        """Their n-grams, how often each has each, and how many each has in all."""
        text = _padded(pl.Series(self.levels))
        known = Levels(pl.concat([terms.names for terms in grams(text, "char", _SIZES)]))
        return known, known_tally(text, "char", _SIZES, known), _sizes(text)

    def scores(self, levels: pl.Series) -> Floats:
        """A row for each prototype."""
        known, own, own_sizes = self.table
        text = _padded(levels)
        rows, codes, counts = known_tally(text, "char", _SIZES, known)
        shared, edges = [], np.searchsorted(own.rows, np.arange(1, len(self.levels)))
        for its_codes, its_counts in zip(
            np.split(own.codes, edges), np.split(own.counts, edges), strict=True
        ):
            has = np.zeros(len(known), np.int64)
            has[its_codes] = its_counts
            shared.append(np.bincount(rows, np.minimum(counts, has[codes]), len(text)))
        both: Floats = np.array(shared, np.float64)
        return both / (own_sizes[:, None] + _sizes(text) - both)


class Similarity(ColumnStep, frozen=True):
    """A column `c_level` for each of the commonest levels, with how much the cell looks like it, from 0 to 1.

    It suits dirty categories, such as job titles, where an unseen level is still like a known one. Both are
    put in lower case between two spaces, and cut into runs of 2, 3 and 4 characters. The score is the number
    of runs that they share over the number that either has, repeats included. A gap stays a gap.
    """

    name = "similarity"
    example = "columns:\n  city: [similarity: 10]"
    learned_type = Prototypes
    reads = "level"
    takes = ("text",)

    prototypes: Annotated[int, Meta(ge=1, le=5000)] = 30

    def outputs(self, context: Context) -> Unknown:
        return Unknown(safe_name(context.name), "number", self.prototypes)

    def learned_outputs(self, context: Context, learned: Prototypes) -> list[Made]:
        return [level_column(context.name, level, "number") for level in learned.levels]

    def learn(self, context: Context) -> Learning[Prototypes]:
        return Prototypes((yield from top_levels(context, self.prototypes)).values.to_list())

    def apply(self, learned: Prototypes, batch: Batch) -> list[Values]:
        levels, codes = distinct_codes(batch.column)
        gap = np.full((len(learned.levels), 1), np.nan)
        scores = np.hstack([*(learned.scores(run) for _, run in runs(levels, "char")), gap])
        return [each[codes] for each in scores]


def _padded(text: pl.Series) -> pl.Series:
    return (" " + text.str.to_lowercase() + " ").str.replace_all(r"\s+", " ")


def _sizes(text: pl.Series) -> Integers:
    lengths = text.str.len_chars().to_numpy().astype(np.int64)
    sizes: Integers = np.maximum(lengths[:, None] + 1 - np.arange(_SIZES[0], _SIZES[1] + 1), 0).sum(axis=1)
    return np.maximum(sizes, 1)
