"""A list of known categories, and the lookup of a column's values in it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import FEW_ROWS, Integers, mask
from prepcli.data.batch import Batch, Event
from prepcli.data.column_data import MISSING, ColumnData, ColumnLike, RowSelection
from prepcli.data.errors import RecipeError
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column, output_schema
from prepcli.data.values.parse import read_categories
from prepcli.data.values.text import normalized

# The code of a value that is not a known category. Like `MISSING` it is negative, so any code can index a
# table that has two extra entries at its end.
UNSEEN = MISSING - 1
_UNSEEN, _MISSING = pl.Series([UNSEEN]), pl.Series([MISSING])
_MANY_CATEGORIES = 8192


class _HashIndex:
    """Finds text among many names, some three times as fast as a cast to an Enum does."""

    def __init__(self, names: pl.Series) -> None:
        self._names, self._seed = names.rechunk(), 0
        while True:  # Until no two names have the same hash.
            hashes = names.hash(self._seed).to_numpy()
            order = hashes.argsort()
            hashes = hashes[order]
            same = np.flatnonzero(hashes[1:] == hashes[:-1])
            if names[order[same]].equals(names[order[same + 1]]):
                break
            self._seed += 1
        self._hashes, self._codes = np.append(hashes, ~np.uint64(0)), np.append(order, UNSEEN)
        # For each value of a hash's first bits, where such hashes start.
        bits = len(names).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        sizes = np.bincount((hashes >> self._shift).view(np.int64), minlength=2**bits)
        self._starts = np.cumsum(sizes) - sizes

    def find(self, text: pl.Series) -> Integers:
        hashes = text.hash(self._seed).to_numpy()
        places = self._starts.take((hashes >> self._shift).view(np.int64))
        early = np.flatnonzero(self._hashes.take(places) < hashes)
        while len(early):
            places[early] += 1
            early = early[self._hashes.take(places[early]) < hashes[early]]
        codes: Integers = self._codes.take(places)
        codes[self._hashes.take(places) != hashes] = UNSEEN
        if len(rows := np.flatnonzero(codes >= 0)):  # Equal hashes do not prove that the text is equal.
            found = text if len(rows) == len(text) else text[rows]
            codes[rows[mask(self._names[codes[rows]] != found)]] = UNSEEN
        if text.has_nulls():
            codes[mask(text.is_null())] = MISSING
        return codes


class Categories:
    """Known categories. A category's code is its position in `names`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = names if isinstance(names, pl.Series) else pl.Series(list(names), dtype=pl.String)

    def __reduce__(self) -> tuple[type["Categories"], tuple[pl.Series]]:
        return Categories, (self.names,)

    def __len__(self) -> int:
        return len(self.names)

    def exact_codes(self, column: ColumnLike) -> Integers:
        """The code of each row, which is `MISSING` or `UNSEEN` if the row has no known category."""
        return ColumnData.of(column).map(self._exact_codes)

    def _exact_codes(self, text: pl.Series) -> Integers:
        if len(text) <= FEW_ROWS and text.dtype == pl.String:
            return np.array([self._code_of.get(value, UNSEEN) for value in text.to_list()], np.int64)
        if len(self) >= _MANY_CATEGORIES and text.dtype == pl.String:
            return self._index.find(text)
        known = text.to_frame().select_seq(self._coded).to_series().cast(pl.Int64)
        if known.has_nulls():  # `fill_null` would wait for one of Polars' threads.
            known = known.zip_with(known == known, _UNSEEN)
            known = known.zip_with(text.is_not_null(), _MISSING) if text.has_nulls() else known
        return known.to_numpy(writable=True)

    def codes(self, column: ColumnLike, batch: Batch) -> Integers:
        """As `exact_codes`, but a value also matches if it differs from just one category in letter case."""
        data = ColumnData.of(column)
        return self.match_case(data.map(self._exact_codes), data, batch)

    def match_case(self, codes: Integers, data: ColumnData, batch: Batch) -> Integers:
        """Change a column's `exact_codes` to its `codes`, in place."""
        if np.count_nonzero(unseen := codes == UNSEEN):
            folded, originals = self._folded
            rest = data.take(RowSelection(0, len(data), unseen))
            codes[unseen] = rest.map(lambda text: originals[folded._exact_codes(text.str.to_lowercase())])
            batch.count(Event.RECASED, unseen & (codes >= 0))
        return codes

    @cached_property
    def case_variants(self) -> str:
        """For a message: the categories that differ from another only in letter case. It may be empty."""
        if (lower := self.names.str.to_lowercase()).n_unique() == len(self):
            return ""
        variants = self.names.filter(lower.is_duplicated())
        return listed((quoted(category) for category in sorted(variants, key=str.lower)), 6)

    def decode(self, codes: Integers) -> pl.Series:
        """The category of each code, or null for a negative code."""
        return self.names.extend_constant(None, 2).gather(codes)

    @cached_property
    def _code_of(self) -> dict[str | None, int]:
        return dict(zip(self.names.to_list(), range(len(self)), strict=True)) | {None: MISSING}

    @cached_property
    def _index(self) -> _HashIndex:
        return _HashIndex(self.names)

    @cached_property
    def _coded(self) -> pl.Expr:
        # An expression keeps its hash table, which a cast to the Enum itself would build again each time.
        return pl.first().cast(pl.Enum(self.names), strict=False).to_physical()

    @cached_property
    def _folded(self) -> tuple["Categories", Integers]:
        lower = normalized(self.names).str.to_lowercase()
        # `is_unique` takes several times as long as `n_unique`.
        unambiguous = np.ones(len(self), bool) if lower.n_unique() == len(self) else mask(lower.is_unique())
        return Categories(lower.filter(unambiguous)), np.append(np.flatnonzero(unambiguous), [UNSEEN, UNSEEN])


def declared_categories(declared: Iterable[str], column: Column) -> list[str]:
    """Categories from a recipe, formatted as the column's own are: in a number column, 1.0 is "1"."""
    text = pl.Series(list(declared), dtype=pl.String)
    schema = (
        output_schema(column.kind) if column.kind != "date" else replace(column.schema, naive_times="local")
    )
    categories: list[str] = read_categories(text, schema, "point").values.fill_null(text).to_list()
    return categories


def distinct_categories(declared: Iterable[str], column: Column) -> list[str]:
    categories = declared_categories(declared, column)
    check_distinct(categories, RecipeError)
    return categories


def check_distinct(categories: list[str], error: type[Exception] = ValueError) -> None:
    if len(set(categories)) < len(categories):
        series = pl.Series(categories)
        raise error(f"the category {quoted(series.filter(series.is_duplicated())[0])} is listed twice")
