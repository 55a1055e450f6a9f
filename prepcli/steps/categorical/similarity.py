"""Steps that compare categories by their spelling."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Floats, Integers, Mask, mask, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn, PendingOutputs
from prepcli.data.categories import Categories, check_distinct, distinct_categories
from prepcli.data.messages import quoted
from prepcli.data.words import item_rows, text_chunks
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.counts import sort_type, top_categories, value_counts
from prepcli.steps.base import TextList, Traits, Values
from prepcli.steps.categorical.encoding import CategoryStep, safe_name
from prepcli.steps.text.ngrams import TermCounts, char_ngrams_by_size, count_known_chars

_SIZES = 2, 4


class Prototypes(Params, frozen=True):
    is_layout = True

    levels: Annotated[list[str], Meta(min_length=1)]

    def __post_init__(self) -> None:
        check_distinct(self.levels)

    @cached_property
    def table(self) -> tuple[Categories, TermCounts, Integers]:
        """The prototypes' n-grams, each prototype's counts of them, and its total count."""
        text = _padded(pl.Series(self.levels))
        known = Categories(pl.concat([terms.names for terms in char_ngrams_by_size(text, _SIZES)]))
        return known, count_known_chars(text, _SIZES, known), _sizes(text)

    def scores(self, categories: pl.Series) -> Floats:
        """The similarity of each category to each prototype, with a row per prototype."""
        known, own, own_sizes = self.table
        text = _padded(categories)
        rows, codes, counts = count_known_chars(text, _SIZES, known)
        shared = np.empty((len(self.levels), len(text)))
        for index, (start, end) in enumerate(pairwise(np.searchsorted(own.rows, range(len(shared) + 1)))):
            has = np.bincount(own.codes[start:end], own.counts[start:end], len(known))
            shared[index] = np.bincount(rows, np.minimum(counts, has[codes]), len(text))
        return shared / (own_sizes[:, None] + _sizes(text) - shared)


class Similarity(CategoryStep, frozen=True):
    """Encode messy categories by their string similarity, from 0 to 1, to the most frequent ones.

    It makes a column `c_category` for each of the `prototypes` most frequent categories. It suits values such
    as job titles, where an unseen category still resembles a known one. Both strings are lowercased, padded
    with a space at each end, and cut into character n-grams of lengths 2 to 4. The score is the number of
    n-grams that they share over the number that either has, repeats included. A missing value stays missing.
    """

    example = "columns:\n  city: [similarity: 10]"
    reads = "category"

    prototypes: Annotated[int, Meta(ge=1, le=5000)] = 30

    def outputs(self, context: Context) -> PendingOutputs:
        return PendingOutputs(safe_name(context.name), "number", self.prototypes)

    def fit(self, context: Context) -> Fitting[Prototypes]:
        return Prototypes((yield from top_categories(context, self.prototypes)).values.to_list())

    def transform(self, params: Prototypes, batch: Batch) -> list[Values]:
        categories, codes = batch.column_data.codes()
        missing = np.full((len(params.levels), 1), np.nan)
        scores = np.hstack([*(params.scores(run) for _, run in text_chunks(categories, "char")), missing])
        return [each[codes] for each in scores]


def _padded(text: pl.Series) -> pl.Series:
    return (" " + text.str.to_lowercase() + " ").str.replace_all(r"\s+", " ")


def _sizes(text: pl.Series) -> Integers:
    lengths = text.str.len_chars().to_numpy().astype(np.int64)
    sizes: Integers = np.maximum(lengths[:, None] + 1 - np.arange(_SIZES[0], _SIZES[1] + 1), 0).sum(axis=1)
    return np.maximum(sizes, 1)


USUAL_SIMILARITY = 0.8
_MOST_EDITS = 2
_CODE = r"[^\p{L}\p{M}]|^[ivx]+$"  # It has a digit or a symbol, or is a Roman numeral.
# A number keeps its sign and marks, and a symbol is a word of its own. Other punctuation only separates.
_WORD = r"""(?:-?\.?\p{N}(?:[.,]\p{N})?|[\p{L}\p{M}])+|-\B|[^\s.,;:'\x{2019}"()/_-]"""


def are_typos(values: pl.Series, categories: pl.Series, similarity: float) -> Mask:
    """Whether each value is a typo of the category beside it. Both are in lower case."""
    ours, theirs = values.str.extract_all(_WORD), categories.str.extract_all(_WORD)
    found = mask(ours.list.join("") == theirs.list.join("")).copy()
    aligned = ~found & mask(ours.list.len() == theirs.list.len())
    ours, theirs = ours.filter(aligned), theirs.filter(aligned)
    pairs = np.flatnonzero(aligned)[item_rows(ours.list.len())]
    ours, theirs = ours.explode(empty_as_null=False), theirs.explode(empty_as_null=False)
    differs = mask(ours != theirs)
    differs = differs & (np.bincount(pairs[differs], minlength=len(found)) == 1)[pairs]
    if differs.any():
        found[pairs[differs]] = _are_word_typos(ours.filter(differs), theirs.filter(differs), similarity)
    return found


def _are_word_typos(ours: pl.Series, theirs: pl.Series, similarity: float) -> Mask:
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cpdist

    edits = cpdist(ours.to_list(), theirs.to_list(), scorer=OSA.distance)
    length = np.maximum(ours.str.len_chars().to_numpy(), theirs.str.len_chars().to_numpy())
    allowed = np.minimum((1 - min(similarity, USUAL_SIMILARITY) + 1e-6) * length, _MOST_EDITS)
    # In four letters, a swapped or doubled letter is a typo, but another letter tends to make another word.
    if len(short := np.flatnonzero((allowed < 1) & (length == 4))):
        allowed[short[mask(_letters(ours[short]) == _letters(theirs[short]))]] = 1
    both = ours + theirs
    found: Mask = (edits <= allowed) & ~mask(both.str.contains(_CODE))
    if similarity >= USUAL_SIMILARITY:
        swapped = ours.str.head(2) == theirs.str.head(2).str.reverse()
        found &= mask(((ours.str.head(1) == theirs.str.head(1)) | swapped) & ~both.str.contains(r"\p{Han}"))
    return found


def _letters(words: pl.Series) -> pl.Series:
    return words.str.split("").list.unique().list.sort().list.join("")


_MAX_CATEGORIES = 2000  # Every distinct spelling is compared with each of them.
_LONGEST = 200  # The cost of a comparison grows with the square of the length.
_PAIRS_AT_ONCE = 2**20


class Spellings(Params, frozen=True):
    is_layout = True
    listed_in_full = ("fixes",)

    fixes: dict[str, str]
    levels: list[str]  # The correct spellings, most frequent first.
    spared: list[str] = []  # noqa: RUF012  # Near one of those, but too frequent in training to be a typo.

    def __post_init__(self) -> None:
        check_distinct([*self.levels, *self.spared, *self.fixes])
        if stray := set(self.fixes.values()) - set(self.levels):
            raise ValueError(f"a fix leads to {quoted(min(stray))}, which is not among the categories")

    @cached_property
    def table(self) -> tuple[Categories, pl.Series]:
        """The spellings that were decided at fit, and what each becomes."""
        staying = [*self.levels, *self.spared]
        return Categories([*staying, *self.fixes]), pl.Series(
            [*staying, *self.fixes.values()], dtype=pl.String
        )


class FixTypos(CategoryStep, frozen=True):
    """Fix typos in categories: map a rare spelling to a similar, much more frequent one.

    `explain` lists each fix. A typo is one or two edits (a character inserted, deleted, changed, or swapped
    with the next) within one word, however long the rest is: one edit in a word of 5 letters or more, two
    from 10 letters, and in 4 letters only a swapped or doubled one. The first letter must be right, or
    swapped with the second, so Zambia is not a typo of Gambia. Symbols, Roman numerals, and words with a
    digit or a Chinese character must be equal. Spellings that differ only in case, or in the spaces and
    punctuation between words, match too.

    The whole spellings must also reach `similarity`: 1 minus the edits over the longer length. A value below
    0.8 also allows edits in shorter words, in the first letter and in Chinese characters.

    A spelling is mapped to the most similar category that has `ratio` times as many training rows; one that
    was not seen in training counts as one row. It stays as it is if two are equally similar, or if it is over
    200 characters long. Only the 2,000 most frequent categories can be correct spellings.

    The step has no dictionary, so a rare Iceland beside a frequent Ireland is a typo. With `levels`, those
    are the correct spellings, and any other is mapped to the most similar of them, however frequent it is.
    """

    example = "columns:\n  city: [fix_typos, rare: 10, one_hot]"

    similarity: Annotated[float, Meta(gt=0, le=1)] = USUAL_SIMILARITY
    levels: TextList | None = None
    ratio: Annotated[float, Meta(gt=1)] = 5

    @property
    def traits(self) -> Traits:
        return Traits(
            categories=self.levels or (),
            fixed=self.levels is not None,
            keeps_role=True,
            preserves_units=True,
        )

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "text", numeric=sort_type(context.column) == "number")]

    def fit(self, context: Context) -> Fitting[Spellings]:
        if self.levels:
            return Spellings({}, distinct_categories(self.levels, context.column))
        categories, counts, _ = yield from top_categories(context, _MAX_CATEGORIES)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= self.ratio)]
        categories, counts = categories.gather(order), counts[order]
        # A typo that is itself frequent is not a correct spelling, so no fix leads to another.
        right = self._nearest(categories, categories, (counts, counts)) < 0
        categories, counts = categories.filter(right), counts[right]

        def is_near(values: pl.Series) -> Mask:
            return (self._nearest(values, categories) >= 0) & ~mask(values.is_in(categories.implode()))

        found = yield from value_counts(
            lambda batch: batch.column_data, "text", lambda rows: rows.filter(is_near(rows["value"]))
        )
        near = is_near(found.values)
        values = found.values.filter(near)
        codes = self._nearest(values, categories, (found.counts[near], counts))
        fixes = dict(zip(values.filter(codes >= 0), categories.gather(codes[codes >= 0]), strict=True))
        return Spellings(fixes, categories.to_list(), values.filter(codes < 0).to_list())

    def transform(self, params: Spellings, batch: Batch) -> list[Values]:
        known, results = params.table
        values, rows = batch.column_data.codes()
        codes = known.exact_codes(values)
        if (new := codes < 0).any():
            codes[new] = self._nearest(values.filter(new), results[: len(params.levels)])
        fixed = results.extend_constant(None, 1).gather(codes).fill_null(values)
        batch.count(Event.REPLACED, np.append(mask(fixed != values), False)[rows])
        return [fixed.extend_constant(None, 1).gather(rows)]

    def _nearest(
        self, values: pl.Series, categories: pl.Series, counts: tuple[Integers, Integers] | None = None
    ) -> Integers:
        """Each value's most similar category, or -1. With `counts`, it must be much more frequent."""
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import cdist

        found = np.full(len(values), -1)
        own, theirs = _digits(values), _digits(categories)
        kinds = Categories(theirs.drop_nulls().unique())
        own_kinds, their_kinds = kinds.exact_codes(own), kinds.exact_codes(theirs)
        candidates, lower = np.flatnonzero(own_kinds >= 0), categories.str.to_lowercase()
        choices, first_spelling = lower.to_list(), mask(lower.is_first_distinct())
        least, size = max(self.similarity - 1e-6, 1e-6), max(_PAIRS_AT_ONCE // max(len(categories), 1), 1)
        for start in range(0, len(candidates), size):
            rows = candidates[start : start + size]
            lowered = values.gather(rows).str.to_lowercase()
            scores = cdist(lowered.to_list(), choices, scorer=OSA.normalized_similarity, score_cutoff=least)
            scores *= own_kinds[rows, None] == their_kinds
            if counts is not None:
                scores *= counts[0][rows, None] * self.ratio <= counts[1]
            ours, near = np.nonzero(scores)
            if len(ours):
                scores[ours, near] *= are_typos(lowered.gather(ours), lower.gather(near), self.similarity)
            best = scores.max(axis=1, keepdims=True)
            # Categories that differ only in letter case are no tie: the most frequent wins.
            alone = ((scores == best) & first_spelling).sum(axis=1) == 1
            found[rows] = np.where((best[:, 0] > 0) & alone, scores.argmax(axis=1), -1)
        return found


def _digits(values: pl.Series) -> pl.Series:
    """The digits, which two spellings must share to be compared at all. Null if a value is too long."""
    numbers = values.str.replace_all(r"\D+", " ").str.strip_chars()
    return set_missing(numbers, mask(values.str.len_chars() > _LONGEST))
