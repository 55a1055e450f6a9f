"""Bag-of-words and TF-IDF features."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Meta, field
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, factorize_integers
from prepcli.data.batch import Batch, Context, Event, PendingOutputs
from prepcli.data.categories import Categories
from prepcli.data.column_data import ColumnData
from prepcli.data.limits import MAX_MATRIX_COLUMNS
from prepcli.data.matrix import SparseData
from prepcli.data.messages import counted
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType
from prepcli.data.values.read_as import ReadAs
from prepcli.data.words import Terms, Unit, Words, item_rows, text_chunks
from prepcli.stats.aggregation import Fitting, bucketed, total
from prepcli.steps.base import AtLeastOne, Results, TextList, pattern_groups, require
from prepcli.steps.categorical.encoding import CategoryList, CategoryStep, safe_name

_SEPARATORS = {"word": " ", "char": ""}
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it spreads a key over the high bits.


class TermCounts(NamedTuple):
    """How often each term occurs in each row, sorted by row and then by code."""

    rows: Integers
    codes: Integers
    counts: Integers


def char_ngrams_by_size(text: pl.Series, sizes: tuple[int, int]) -> Iterator[Terms]:
    """The n-grams of characters of each size, in lower case. Their names are distinct."""
    return (grams.terms for grams in _grams(_characters(text), "char", sizes))


class _Grams:
    """Occurrences of n-grams, each as a key that joins the codes of its head and of its last token."""

    def __init__(self, rows: Integers, keys: Integers, heads: pl.Series | None, tokens: pl.Series) -> None:
        """Single tokens have no `heads`."""
        self.rows, self.keys, self.heads, self.tokens = rows, keys, heads, tokens

    @cached_property
    def terms(self) -> Terms:
        if self.heads is None:
            return Terms(self.rows, self.keys, self.tokens)
        keys, codes = factorize_integers(self.keys)
        heads, lasts = np.divmod(keys, max(len(self.tokens), 1))
        return Terms(self.rows, codes, self.heads.gather(heads) + self.tokens.gather(lasts))

    def counts(self, once_per_row: bool) -> pl.DataFrame:
        """How often each occurs, and in how many rows. Most are rare, so their text is left in two parts."""
        bits = int(self.rows.max(initial=0)).bit_length()
        keys, distinct = self.keys, None
        if int(keys.max(initial=0)).bit_length() + bits > 63:
            distinct, keys = factorize_integers(keys)
        packed = _sorted((keys << bits) | self.rows)
        keys = packed >> bits
        firsts = np.flatnonzero(_changes(keys))
        rows = np.add.reduceat(_changes(packed), firsts, dtype=np.uint32)
        heads, lasts = np.divmod(keys[firsts] if distinct is None else distinct, max(len(self.tokens), 1))
        names = pl.Series([""]) if self.heads is None else self.heads
        return pl.DataFrame(
            {
                "head": names.gather(heads),
                "last": self.tokens.gather(lasts),
                "rows": rows,
                "times": rows if once_per_row else np.diff(firsts, append=len(keys)).astype(np.uint32),
                "bucket": (names.hash(1).to_numpy() * _MIXER)[heads] + self.tokens.hash().to_numpy()[lasts],
            }
        )


def _grams(single: Terms, unit: Unit, sizes: tuple[int, int]) -> Iterator[_Grams]:
    grams, lasts = _Grams(single.rows, single.codes, None, single.names), single.codes
    for size in range(1, sizes[1] + 1):
        if size > 1:  # An n-gram is a shorter one, and the last token of the next in its row.
            rows, codes, names = grams.terms
            goes_on = rows[1:] == rows[:-1]
            lasts = lasts[1:][goes_on]
            keys = codes[:-1][goes_on] * len(single.names) + lasts
            grams = _Grams(rows[1:][goes_on], keys, names + _SEPARATORS[unit], single.names)
        if size >= sizes[0]:
            yield grams


def _sorted(keys: Integers) -> NDArray[Any]:
    """It may sort in place."""
    narrow = keys.astype(np.int32) if keys.max(initial=0) < 2**31 else keys  # These sort twice as fast.
    narrow.sort()
    return narrow


def _changes(ordered: NDArray[Any]) -> Mask:
    """Whether each value is the first of its run."""
    found = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=found[1:])
    return found


def count_terms(rows: Integers, codes: Integers, size: int) -> TermCounts:
    """Count each code in each row. Codes are below `size`."""
    bits = size.bit_length()
    keys = _sorted((rows << bits) | codes)
    firsts = np.flatnonzero(_changes(keys))
    counts, keys = np.diff(firsts, append=len(keys)), keys[firsts].astype(np.int64, copy=False)
    return TermCounts(keys >> bits, keys & ((1 << bits) - 1), counts)


def count_known_chars(text: pl.Series, sizes: tuple[int, int], known: Categories) -> TermCounts:
    """Count only the known n-grams of characters, by their codes in `known`."""
    return _count_known(char_ngrams_by_size(text, sizes), known)


def _count_known(each: Iterable[Terms], known: Categories) -> TermCounts:
    rows, codes = [], []
    for terms in each:
        found = known.exact_codes(terms.names)[terms.codes]
        kept = np.flatnonzero(found >= 0)
        rows.append(terms.rows[kept])
        codes.append(found[kept])
    return count_terms(np.concatenate(rows), np.concatenate(codes), len(known))


def _matched_terms(text: pl.Series, pattern: str, sizes: tuple[int, int]) -> Terms:
    """The n-grams of a pattern's matches. A token may hold a space, so unlike n-grams may be one term."""
    text = text.fill_null("").str.to_lowercase().str.replace_all("\0", "\ufffd", literal=True)
    # A group must be taken where the match stands: on its own, the match may not fit an anchor.
    marked = text.str.replace_all(pattern, "\0${1}\0" if _has_group(pattern) else "\0${0}\0")
    found = marked.str.split("\0").list.gather_every(2, 1).list.filter(pl.element() != "")
    names, codes = ColumnData(found.explode(empty_as_null=False)).codes()
    each = [grams.terms for grams in _grams(Terms(item_rows(found.list.len()), codes, names), "word", sizes)]
    names, codes = ColumnData(pl.concat([terms.names for terms in each])).codes()
    own = np.split(codes, np.cumsum([len(terms.names) for terms in each[:-1]], dtype=np.int64))
    return Terms(
        np.concatenate([terms.rows for terms in each]),
        np.concatenate([new[terms.codes] for new, terms in zip(own, each, strict=True)]),
        names,
    )


@cache
def _has_group(pattern: str) -> bool:
    groups = pattern_groups(pattern)
    require(len(groups) < 2, "`token_pattern` may have only one capture group", "write the others as (?:...)")
    return bool(groups)


def _characters(text: pl.Series) -> Terms:
    text = text.fill_null("").str.to_lowercase().str.replace_all(r"\s\s+", " ")
    whole: str = text.str.join("").item()
    points, codes = factorize_integers(np.frombuffer(whole.encode("utf-32-le"), "<u4").astype(np.int64))
    return Terms(item_rows(text.str.len_chars()), codes, pl.Series(list(map(chr, points)), dtype=pl.String))


class _KeyTable:
    """Numbers some sorted keys from 1, and gives 0 for any other. Keys whose hashes clash are searched."""

    def __init__(self, keys: Integers) -> None:
        bits = len(keys).bit_length() + 3
        self._keys, self._shift = np.append(-1, keys), np.uint64(64 - bits)
        self._table = np.zeros(2**bits, np.int32)
        slots, numbers = self._slots(keys), np.arange(1, len(keys) + 1)
        self._table[slots] = numbers
        self._table[slots[self._table[slots] != numbers]] = -1

    def numbers(self, keys: Integers) -> NDArray[np.int32]:
        found: NDArray[np.int32] = self._table.take(self._slots(keys))
        clashes = np.flatnonzero(found < 0)
        found[clashes] = self._keys.searchsorted(keys[clashes], side="right") - 1
        found *= self._keys.take(found) == keys
        return found

    def _slots(self, keys: Integers) -> Integers:
        return ((keys.view(np.uint64) * _MIXER) >> self._shift).view(np.int64)


class _TermIndex:
    """Finds known n-grams token by token, as a trie does, without building their text."""

    def __init__(self, terms: pl.Series, unit: Unit) -> None:
        split = terms.str.split(_SEPARATORS[unit])
        names, tokens = ColumnData(split.explode(empty_as_null=False)).codes()
        sizes = split.list.len().to_numpy().astype(np.int64)
        self._tokens, self._count = Categories(names), len(terms)
        # For each size, a table of the terms' beginnings, and the term that each of those is, or -1.
        self._levels: list[tuple[_KeyTable | None, Integers]] = []
        starts, own, nodes = np.cumsum(sizes) - sizes, np.arange(len(terms)), np.zeros(len(terms), np.int64)
        for size in range(1, min(sizes.max(), _LONGEST) + 1):
            own, nodes = own[sizes[own] >= size], nodes[sizes[own] >= size]
            table, count, nodes = (
                None,
                len(names),
                nodes * (len(names) + 1) + tokens[starts[own] + size - 1] + 1,
            )
            if size > 1:
                keys, codes = factorize_integers(nodes)
                table, count, nodes = _KeyTable(keys), len(keys), codes + 1
            whole = np.full(count + 1, -1)
            whole[nodes[sizes[own] == size]] = own[sizes[own] == size]
            self._levels.append((table, whole))

    def count(self, single: Terms) -> TermCounts:
        nodes = tokens = (self._tokens.exact_codes(single.names).clip(-1) + 1).take(single.codes)
        rows, codes = [], []
        for before, (table, whole) in enumerate(self._levels):
            if table:
                keys = nodes[:-1] * np.int64(len(self._tokens) + 1) + tokens[before:]
                keys *= single.rows[before:] == single.rows[: len(keys)]
                nodes = table.numbers(keys)
            kept = np.flatnonzero((found := whole.take(nodes)) >= 0)
            rows.append(single.rows.take(kept))
            codes.append(found.take(kept))
        return count_terms(np.concatenate(rows), np.concatenate(codes), self._count)


class _MostFrequent:
    """Picks the most frequent terms of each bucket, leaving out those that other buckets have outdone."""

    def __init__(self, count: int, min_rows: int) -> None:
        self._count, self._min_rows = count, min_rows
        self._seen: dict[int, NDArray[Any]] = {}  # How often the picks occur, by a hash in their bucket.

    def of_bucket(self, found: pl.DataFrame) -> list[pl.DataFrame]:
        """Sums by hash are never too low, so only terms with a high sum need be spelled out and counted."""
        hashes = found["bucket"].to_numpy()
        slots = (hashes >> np.uint64(63 - len(found).bit_length())).view(np.int64)
        sums = np.bincount(slots, found["times"].to_numpy())
        bounds, others = sums.take(slots), list(self._seen.values())
        least = self._least(others, self._count)
        tried = max(least, self._least([sums[sums > least]], 2 * self._count))
        best = self._exact(found.filter(bounds >= tried))
        if (least := self._least([*others, best["times"].to_numpy()], self._count)) < tried:
            best = self._exact(found.filter(bounds >= least))
        if len(best := best.filter(pl.col("times") >= least)):
            self._seen[int(hashes[0])] = best["times"].to_numpy()
        return [best]

    def top(self, terms: pl.DataFrame) -> pl.DataFrame:
        return terms.top_k(self._count, by=["times", "term"], reverse=[False, True])

    def _exact(self, found: pl.DataFrame) -> pl.DataFrame:
        summed = found.group_by(term=pl.col("head") + pl.col("last")).agg(
            pl.col("rows", "times").cast(pl.Int64).sum()
        )
        return self.top(summed.filter(pl.col("rows") >= self._min_rows))

    @staticmethod
    def _least(parts: list[NDArray[Any]], rank: int) -> int:
        """The count at a rank from the top, or 1 if there are not that many."""
        counts = np.concatenate([[], *parts])
        return int(np.sort(counts)[-rank]) if len(counts) >= rank else 1


_LONGEST = 16
_Size = Annotated[int, Meta(ge=1, le=_LONGEST)]
_BYTES_PER_TERM = 8  # Of text, for each term that is new to its partition; a guess on the safe side.


class Vocabulary(CategoryList, frozen=True):
    levels: TextList = field(name="terms")
    idf: list[Annotated[float, Meta(ge=1, le=100)]] = []  # noqa: RUF012

    @cached_property
    def idf_array(self) -> Floats:
        return np.array(self.idf)

    @cached_property
    def word_index(self) -> _TermIndex:
        return _TermIndex(self.table.names, "word")

    @cached_property
    def char_index(self) -> _TermIndex:
        return _TermIndex(self.table.names, "char")


class Ngrams(CategoryStep, frozen=True):
    """Make bag-of-words or TF-IDF features: a column `c_term` for each frequent word or n-gram.

    Text is converted to lower case. A word is two or more letters, digits or `_`, with their combining marks.
    `range: [1, 2]` takes words and pairs of words. Of the terms that occur in `min_count` training rows, the
    `max_features` most frequent stay. `tfidf` multiplies counts by 1 + ln((1 + rows) / (1 + rows with the
    term)), and scales each row to length 1. A missing value is encoded as all zeros. For scripts without
    spaces, use `unit: char`.

    `token_pattern` is a regular expression for other words, as in CountVectorizer: each match in the
    lower-case text is one or, if it has a capture group, that group is. Empty ones are skipped. It cannot
    look ahead or behind.
    """

    example = "columns:\n  last_ticket: [ngrams: {max_features: 20, range: [1, 2], weight: tfidf}]"
    reads = "text"

    max_features: Annotated[int, Meta(ge=1, le=MAX_MATRIX_COLUMNS)] = 1000
    unit: Unit = "word"
    range: tuple[_Size, _Size] = (1, 1)
    min_count: AtLeastOne = 1
    weight: Literal["count", "binary", "tfidf"] = "count"
    token_pattern: Annotated[str, Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        require(self.range[0] <= self.range[1], "`range` must give the smaller size first")
        if self.token_pattern:
            require(self.unit == "word", "`token_pattern` needs `unit: word`")
            _has_group(self.token_pattern)

    def read_as(self, column: Column) -> ReadAs:
        return "words" if self.unit == "word" and not self.token_pattern else "text"

    def outputs(self, context: Context) -> PendingOutputs:
        kind: ColumnType = "flag" if self.weight == "binary" else "number"
        return PendingOutputs(safe_name(context.name), kind, self.max_features)

    def check(self, context: Context, params: Vocabulary) -> None:
        wanted = len(params.levels) if self.weight == "tfidf" else 0
        if len(params.idf) != wanted:
            raise ValueError(f"`idf` has {counted(len(params.idf), 'value')}, not {wanted:,}")

    def fit(self, context: Context) -> Fitting[Vocabulary]:
        about = (yield from count_new_terms(context)) * (self.range[1] - self.range[0] + 1)
        frequent = _MostFrequent(self.max_features, self.min_count)
        best = yield from bucketed(self._measure, frequent.of_bucket, about)
        found = frequent.top(pl.concat(best)).sort("term")
        if found.is_empty():
            raise context.error(
                f"no term occurs in {counted(self.min_count, 'training row')} or more",
                "lower `min_count` or `range`; "
                + (
                    "`token_pattern` is matched with the text in lower case"
                    if self.token_pattern
                    else "a word has two characters or more, so try `unit: char`"
                ),
            )
        return self._vocabulary(context, found["term"].to_list(), found["rows"].to_numpy())

    def refit(self, context: Context, earlier: Vocabulary) -> Fitting[Vocabulary]:
        def rows_with_each(batch: Batch) -> Integers:
            found = np.zeros(len(earlier.levels), np.int64)
            for _, terms in self._chunks(batch):
                found += np.bincount(self._known_terms(earlier, terms).codes, minlength=len(found))
            return found

        return self._vocabulary(context, earlier.levels, (yield from total(rows_with_each)))

    def _vocabulary(self, context: Context, terms: list[str], rows: Integers) -> Vocabulary:
        context.category_rows = rows
        idf = np.log((context.rows + 1) / (rows + 1)) + 1
        return Vocabulary(terms, idf.tolist() if self.weight == "tfidf" else [])

    def transform(self, params: Vocabulary, batch: Batch) -> Results:
        parts = []
        for size, terms in self._chunks(batch):
            rows, codes, counts = self._known_terms(params, terms)
            if self.weight == "tfidf":
                weights = counts * params.idf_array[codes]
                values = weights / np.sqrt(np.bincount(rows, weights * weights))[rows]
            else:
                values = counts.astype(np.int32) if self.weight == "count" else np.ones(len(rows), np.int8)
            parts.append(SparseData.of_entries(rows, codes, values, size, len(params.levels)))
        matrix = SparseData.concat(parts)
        batch.count(Event.MISSING_AS_ZEROS, missing := batch.column_data.null_count())
        batch.count(Event.UNMATCHED, len(batch) - missing - int(np.count_nonzero(matrix.sizes())))
        return [matrix]

    def _chunks(self, batch: Batch) -> Iterator[tuple[int, Terms]]:
        """Some rows at a time: how many, and their tokens or, with a `token_pattern`, their n-grams."""
        if isinstance(batch.column_data, Words):
            yield from batch.column_data.chunks()
            return
        for _, text in text_chunks(batch.column, self.unit):
            pattern = self.token_pattern
            yield len(text), _matched_terms(text, pattern, self.range) if pattern else _characters(text)

    def _known_terms(self, params: Vocabulary, terms: Terms) -> TermCounts:
        if self.token_pattern:
            return _count_known([terms], params.table)
        return (params.word_index if self.unit == "word" else params.char_index).count(terms)

    def _measure(self, batch: Batch) -> Iterator[pl.DataFrame]:
        for _, terms in self._chunks(batch):
            each = _grams(terms, self.unit, (1, 1) if self.token_pattern else self.range)
            yield pl.concat([grams.counts(self.weight == "binary") for grams in each])


def count_new_terms(context: Context) -> Fitting[int]:
    """A high guess at how many terms of the step's column are new to their partition. It must have text."""

    def measure(batch: Batch) -> Integers:
        data = batch.column_data
        if isinstance(data, Words):
            return np.array([len(data) - data.null_count(), data.count])
        size = int(batch.column.str.len_bytes().cast(pl.Int64).sum())
        return np.array([size, size // _BYTES_PER_TERM])

    filled, terms = yield from total(measure)
    if not filled:
        raise context.empty()
    return int(terms)
