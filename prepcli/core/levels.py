"""Known levels, and the codes of a column's cells among them."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

from prepcli.core.arrays import Integers, mask
from prepcli.core.batch import Batch, Event
from prepcli.core.columns import Column
from prepcli.core.errors import RecipeError
from prepcli.core.values.coding import decoded, is_coded, levels_of
from prepcli.core.values.meaning import made
from prepcli.core.values.reading import read_levels
from prepcli.core.words import quoted

# Negative, so that a table with two more entries at its end can be indexed by any code.
UNSEEN, GAP = -2, -1


class Levels:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = names if isinstance(names, pl.Series) else pl.Series(list(names), dtype=pl.String)

    def __reduce__(self) -> tuple[type["Levels"], tuple[pl.Series]]:
        return Levels, (self.names,)

    def __len__(self) -> int:
        return len(self.names)

    def exact_codes(self, column: pl.Series) -> Integers:
        if is_coded(column):
            table = np.append(self.exact_codes(levels_of(column)), GAP)
            return table.take(column.to_physical().fill_null(len(table) - 1).to_numpy())
        codes: Integers = column.to_frame().select(self._coded).to_series().to_numpy(writable=True)
        return codes

    def codes(self, column: pl.Series, batch: Batch) -> Integers:
        """As `exact_codes`, but an unseen level that is just one known level in another case is that."""
        codes = self.exact_codes(column)
        if codes.min(initial=0) == UNSEEN:
            unseen = codes == UNSEEN
            folded, originals = self._folded
            matches = originals[
                folded.exact_codes(decoded(column.filter(pl.Series(unseen))).str.to_lowercase())
            ]
            batch.count(Event.RECASED, matches >= 0)
            codes[unseen] = matches
        return codes

    def spelt(self, codes: Integers) -> pl.Series:
        return self.names.extend_constant(None, 2).gather(codes)

    @cached_property
    def _coded(self) -> pl.Expr:
        # An expression keeps its hash table, which a cast to the Enum itself would build again each time.
        known = pl.first().cast(pl.Enum(self.names), strict=False).to_physical().cast(pl.Int64)
        return known.fill_null(GAP - pl.first().is_not_null().cast(pl.Int64))

    @cached_property
    def _folded(self) -> tuple["Levels", Integers]:
        lower = self.names.str.to_lowercase()
        alone = mask(lower.is_unique())
        return Levels(lower.filter(alone)), np.append(np.flatnonzero(alone), [UNSEEN, UNSEEN])


def distinct_codes(column: pl.Series) -> tuple[pl.Series, Integers]:
    """The levels of some text, in no fixed order, and each cell's code among them."""
    if is_coded(column):
        return levels_of(column), _physical(column)
    # The default categories are shared by the process, and never shrink.
    codes = _physical(column.rechunk().cast(pl.Categorical(pl.Categories.random())))
    # Polars would list the categories one by one in Python, so take each from a row. The last is the gap's.
    rows = np.zeros(codes.max(initial=GAP) + 2, np.uint32)
    rows[codes] = np.arange(len(codes), dtype=np.uint32)
    return column.gather(rows[:-1]).alias(""), codes


def _physical(column: pl.Series) -> Integers:
    codes = column.to_physical().cast(pl.Int64)
    return (codes.fill_null(GAP) if codes.has_nulls() else codes).to_numpy()


def declared_levels(typed: Iterable[str], column: Column) -> list[str]:
    """Levels from a recipe, spelt as the column's own are: in a number column, 1.0 is "1"."""
    text = pl.Series(list(typed), dtype=pl.String)
    meaning = made(column.kind) if column.kind != "date" else column.meaning
    levels: list[str] = read_levels(text, meaning, "point").values.fill_null(text).to_list()
    return levels


def distinct_levels(typed: Iterable[str], column: Column) -> list[str]:
    levels = declared_levels(typed, column)
    check_distinct(levels, RecipeError)
    return levels


def check_distinct(levels: list[str], error: type[Exception] = ValueError) -> None:
    if len(set(levels)) < len(levels):
        series = pl.Series(levels)
        raise error(f"the level {quoted(series.filter(series.is_duplicated())[0])} is listed twice")
