"""Text as a sequence of word ids, for an embedding layer."""

from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.categories import Categories, check_distinct
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.matrix import DenseData
from prepcli.data.words import Words
from prepcli.stats.aggregation import Fitting, Params, bucketed
from prepcli.steps.base import ColumnStep, Results, TextList, Traits, numbered_names
from prepcli.steps.text.ngrams import count_new_terms

_UNKNOWN, _FIRST_WORD = 1, 2
_IDS_PER_TASK = 2**23


class WordIds(Params, frozen=True):
    is_layout = True

    words: TextList  # In the order of their ids.

    def __post_init__(self) -> None:
        check_distinct(self.words)

    def integer_codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words, _FIRST_WORD)}

    @cached_property
    def table(self) -> Categories:
        return Categories(self.words)


class Tokenize(ColumnStep, frozen=True):
    """Turn text into `length` integer word ids, `c_0`, `c_1` and so on, for an embedding layer.

    Words are those of `ngrams`: in lower case, and of two characters or more. They are numbered from 2, by
    falling frequency in the training set and then alphabetically. 0 pads at the end, and 1 is an unknown
    word. `max_tokens` includes those two, so every id is below it. A missing value is encoded as all zeros.

    A row with more words is truncated, and counted as clipped. A row with an unknown word is counted as
    replaced, and one with no known word also as not matched.
    """

    example = "columns:\n  last_ticket: [tokenize: {length: 8, max_tokens: 1000}]"
    takes = ("text",)
    reads = "words"

    length: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)] = 64
    max_tokens: Annotated[int, Meta(gt=_FIRST_WORD, le=2**24)] = 20_000

    @property
    def traits(self) -> Traits:
        return Traits(task_rows=_IDS_PER_TASK // self.length)

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "number", members=numbered_names(context.name, self.length))]

    def check(self, context: Context, params: WordIds) -> None:
        if len(params.words) + _FIRST_WORD > self.max_tokens:
            raise ValueError("there are more words than `max_tokens` allows")

    def fit(self, context: Context) -> Fitting[WordIds]:
        about = yield from count_new_terms(context)
        best = yield from bucketed(_word_counts, lambda found: [self._most_frequent(found)], about)
        found = self._most_frequent(pl.concat(best)).sort("times", "word", descending=[True, False])
        if found.is_empty():
            raise context.error("the training set has no word of two characters or more")
        return WordIds(found["word"].to_list())

    def transform(self, params: WordIds, batch: Batch) -> Results:
        ids, start = np.zeros((self.length, len(batch)), np.int32), 0
        for size, (rows, codes, words) in _words_of(batch).chunks():
            sizes = np.bincount(rows, minlength=size)
            places = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows]
            kept = np.flatnonzero(places < self.length)
            known = params.table.exact_codes(words)
            by_code = np.where(known < 0, _UNKNOWN, known + _FIRST_WORD)
            ids[places[kept], start + rows[kept]] = by_code[codes[kept]]
            batch.count(Event.CLIPPED, sizes > self.length)
            start += size
        batch.count(Event.MISSING_AS_ZEROS, missing := batch.column_data.null_count())
        batch.count(Event.REPLACED, np.asarray((ids == _UNKNOWN).any(axis=0)))
        batch.count(Event.UNMATCHED, len(batch) - missing - int((ids.max(axis=0) > _UNKNOWN).sum()))
        return [DenseData(ids)]

    def _most_frequent(self, found: pl.DataFrame) -> pl.DataFrame:
        summed = found.group_by("word").agg(pl.col("times").sum())
        return summed.top_k(self.max_tokens - _FIRST_WORD, by=["times", "word"], reverse=[False, True])


def _words_of(batch: Batch) -> Words:
    assert isinstance(batch.column_data, Words)
    return batch.column_data


def _word_counts(batch: Batch) -> pl.DataFrame:
    parts = (
        pl.DataFrame({"word": words, "times": np.bincount(codes, minlength=len(words))})
        for _, (_, codes, words) in _words_of(batch).chunks()
    )
    return pl.concat(parts).filter(pl.col("times") > 0).with_columns(bucket=pl.col("word").hash())
