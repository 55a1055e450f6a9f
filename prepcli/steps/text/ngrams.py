"""Bag-of-words and TF-IDF features."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Meta, field

from prepcli.data.arrays import Floats, Integers, factorize_integers
from prepcli.data.batch import Batch, Context, Event, PendingOutputs
from prepcli.data.categories import Categories
from prepcli.data.column_data import ColumnData
from prepcli.data.limits import MAX_MATRIX_COLUMNS
from prepcli.data.matrix import SparseData
from prepcli.data.messages import counted
from prepcli.data.settings import ColumnType
from prepcli.stats.aggregation import Fitting, bucketed, total
from prepcli.steps.base import AtLeastOne, Results, TextList, require
from prepcli.steps.categorical.encoding import CategoryList, CategoryStep, safe_name

Unit = Literal["word", "char"]

# Python's \w, and combining marks after it.
WORD_START, WORD_REST = r"[\p{L}\p{N}_]", r"[\p{L}\p{M}\p{N}_]"
# Long chunks share the work on distinct words. Characters are few, and gain more from fitting the cache.
_CHUNK_BYTES = {"word": 2**22, "char": 2**18}


class Terms(NamedTuple):
    """One entry for each occurrence of a term in a row."""

    rows: Integers
    codes: Integers
    names: pl.Series  # By code. They are distinct, and in no fixed order.


class TermCounts(NamedTuple):
    """How often each term occurs in each row, sorted by row and then by code."""

    rows: Integers
    codes: Integers
    counts: Integers


def text_chunks(text: pl.Series, unit: Unit) -> Iterator[tuple[int, pl.Series]]:
    """Split the rows into chunks, each with its first row number. Tokens take far more memory than text."""
    ends = np.cumsum(text.str.len_bytes().fill_null(0).to_numpy(), dtype=np.int64)
    cuts = np.flatnonzero(np.diff(ends // _CHUNK_BYTES[unit])) + 1
    for start, end in pairwise([0, *cuts.tolist(), len(text)]):
        yield start, text.slice(start, end - start)


def ngrams_by_size(text: pl.Series, unit: Unit, sizes: tuple[int, int]) -> Iterator[Terms]:
    """The n-grams of each size, in lower case."""
    text = text.fill_null("")
    single = _words(text) if unit == "word" else _characters(text)
    joined = " " + single.names if unit == "word" and sizes[1] > 1 else single.names
    terms, starts, base = single, np.arange(len(single.rows) if sizes[1] > 1 else 0), max(len(joined), 1)
    for size in range(1, sizes[1] + 1):
        if size > 1:  # An n-gram is a shorter one and the next token in its row.
            goes_on = np.append(single.rows, -1)[starts + size - 1] == terms.rows
            starts = starts[goes_on]
            keys, codes = factorize_integers(terms.codes[goes_on] * base + single.codes[starts + size - 1])
            names = terms.names.gather(keys // base) + joined.gather(keys % base)
            terms = Terms(terms.rows[goes_on], codes, names)
        if size >= sizes[0]:
            yield terms


def count_terms(rows: Integers, codes: Integers, size: int) -> TermCounts:
    """Count each code in each row. Codes are below `size`."""
    bits = size.bit_length()
    keys = (rows << bits) | codes
    if keys.max(initial=0) < 2**31:  # These sort twice as fast.
        keys = keys.astype(np.int32)
    keys, counts = np.unique(keys, return_counts=True)
    keys = keys.astype(np.int64)
    return TermCounts(keys >> bits, keys & ((1 << bits) - 1), counts)


def count_known_terms(text: pl.Series, unit: Unit, sizes: tuple[int, int], known: Categories) -> TermCounts:
    """Count only the known n-grams, by their codes in `known`."""
    rows, codes = [], []
    for terms in ngrams_by_size(text, unit, sizes):
        found = known.exact_codes(terms.names)[terms.codes]
        kept = np.flatnonzero(found >= 0)
        rows.append(terms.rows[kept])
        codes.append(found[kept])
    return count_terms(np.concatenate(rows), np.concatenate(codes), len(known))


def item_rows(sizes: pl.Series) -> Integers:
    """The row of each item, given how many each row has."""
    return np.repeat(np.arange(len(sizes)), sizes.to_numpy())


def _words(text: pl.Series) -> Terms:
    """Tokenize. Splitting at spaces is far faster than a pattern, which then searches distinct pieces."""
    split = text.str.split(" ")
    chunks, chunk_codes = ColumnData(split.explode(empty_as_null=False)).codes()
    rows = item_rows(split.list.len())
    found = chunks.str.to_lowercase().str.extract_all(f"{WORD_START}{WORD_REST}+")
    names, codes = ColumnData(found.explode(empty_as_null=False)).codes()
    sizes = found.list.len().to_numpy().astype(np.int64)
    if (sizes == 1).all():
        return Terms(rows, codes[chunk_codes], names)
    each = sizes[chunk_codes]
    shifts = np.cumsum(sizes)[chunk_codes] - np.cumsum(each)
    indexes = np.repeat(shifts, each) + np.arange(each.sum())
    return Terms(np.repeat(rows, each), codes[indexes], names)


def _characters(text: pl.Series) -> Terms:
    text = text.str.to_lowercase().str.replace_all(r"\s\s+", " ")
    whole: str = text.str.join("").item()
    points, codes = factorize_integers(np.frombuffer(whole.encode("utf-32-le"), "<u4").astype(np.int64))
    return Terms(item_rows(text.str.len_chars()), codes, pl.Series(list(map(chr, points)), dtype=pl.String))


_Size = Annotated[int, Meta(ge=1, le=16)]
_BYTES_PER_TERM = 8  # Of text, for each term that is new to its partition; a guess on the safe side.


class Vocabulary(CategoryList, frozen=True):
    levels: TextList = field(name="terms")
    idf: list[Annotated[float, Meta(ge=1, le=100)]] = []  # noqa: RUF012

    @cached_property
    def idf_array(self) -> Floats:
        return np.array(self.idf)


class Ngrams(CategoryStep, frozen=True):
    """Make bag-of-words or TF-IDF features: a column `c_term` for each frequent word or n-gram.

    Text is converted to lower case. A word is two or more letters, digits or `_`, with their combining marks.
    `range: [1, 2]` takes words and pairs of words. Of the terms that occur in `min_count` training rows, the
    `max_features` most frequent stay. `tfidf` multiplies counts by 1 + ln((1 + rows) / (1 + rows with the
    term)), and scales each row to length 1. A missing value is encoded as all zeros. For scripts without
    spaces, use `unit: char`.
    """

    example = "columns:\n  last_ticket: [ngrams: {max_features: 20, range: [1, 2], weight: tfidf}]"
    reads = "text"

    max_features: Annotated[int, Meta(ge=1, le=MAX_MATRIX_COLUMNS)] = 1000
    unit: Unit = "word"
    range: tuple[_Size, _Size] = (1, 1)
    min_count: AtLeastOne = 1
    weight: Literal["count", "binary", "tfidf"] = "count"

    def __post_init__(self) -> None:
        require(self.range[0] <= self.range[1], "`range` must give the smaller size first")

    def outputs(self, context: Context) -> PendingOutputs:
        kind: ColumnType = "flag" if self.weight == "binary" else "number"
        return PendingOutputs(safe_name(context.name), kind, self.max_features)

    def check(self, context: Context, params: Vocabulary) -> None:
        wanted = len(params.levels) if self.weight == "tfidf" else 0
        if len(params.idf) != wanted:
            raise ValueError(f"`idf` has {counted(len(params.idf), 'value')}, not {wanted:,}")

    def fit(self, context: Context) -> Fitting[Vocabulary]:
        size = yield from total(lambda batch: int(batch.column.str.len_bytes().cast(pl.Int64).sum()))
        if not size:
            raise context.empty()
        about = size // _BYTES_PER_TERM * (self.range[1] - self.range[0] + 1)
        best = yield from bucketed(self._measure, lambda found: [self._most_frequent(found)], about)
        found = self._most_frequent(pl.concat(best)).sort("term")
        if found.is_empty():
            raise context.error(
                f"no term occurs in {counted(self.min_count, 'training row')} or more",
                "lower `min_count` or `range`; a word has two characters or more, so try `unit: char`",
            )
        context.category_rows = found["rows"].to_numpy()
        idf = np.log((context.rows + 1) / (found["rows"].to_numpy() + 1)) + 1
        return Vocabulary(found["term"].to_list(), idf.tolist() if self.weight == "tfidf" else [])

    def transform(self, params: Vocabulary, batch: Batch) -> Results:
        parts = []
        for _, text in text_chunks(batch.column, self.unit):
            rows, codes, counts = count_known_terms(text, self.unit, self.range, params.table)
            if self.weight == "tfidf":
                weights = counts * params.idf_array[codes]
                values = weights / np.sqrt(np.bincount(rows, weights * weights))[rows]
            else:
                values = counts.astype(np.int32) if self.weight == "count" else np.ones(len(rows), np.int8)
            parts.append(SparseData.of_entries(rows, codes, values, len(text), len(params.levels)))
        matrix = SparseData.concat(parts)
        batch.count(Event.ZEROED, batch.column.null_count())
        batch.count(Event.UNMATCHED, batch.column.count() - int(np.count_nonzero(matrix.sizes())))
        return [matrix]

    def _measure(self, batch: Batch) -> pl.DataFrame:
        parts, pieces = [], list(text_chunks(batch.column, self.unit))
        for _, text in pieces:
            for rows, codes, names in ngrams_by_size(text, self.unit, self.range):
                row_counts = np.bincount(count_terms(rows, codes, len(names)).codes, minlength=len(names))
                times = row_counts if self.weight == "binary" else np.bincount(codes, minlength=len(names))
                parts.append(pl.DataFrame({"term": names, "rows": row_counts, "times": times}))
        found = pl.concat(parts) if len(pieces) == 1 else _summed(pl.concat(parts))
        return found.with_columns(bucket=pl.col("term").hash())

    def _most_frequent(self, found: pl.DataFrame) -> pl.DataFrame:
        common = _summed(found).filter(pl.col("rows") >= self.min_count)
        return common.top_k(self.max_features, by=["times", "term"], reverse=[False, True])


def _summed(found: pl.DataFrame) -> pl.DataFrame:
    return found.group_by("term").agg(pl.col("rows", "times").sum())
