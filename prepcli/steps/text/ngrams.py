"""Text to counts of its terms."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.core.asking import Learning, bucketed, total
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import Learned, Values
from prepcli.core.levels import Levels, check_distinct
from prepcli.core.limits import MAX_COLUMNS
from prepcli.core.words import counted
from prepcli.steps.categories.encoding import level_column, safe_name
from prepcli.steps.options import AtLeastOne, require
from prepcli.steps.text.rewriting import TextStep
from prepcli.steps.text.tokens import Unit, grams, known_tally, runs, tally

_Size = Annotated[int, Meta(ge=1, le=16)]
_STORED = {"count": np.int32, "binary": np.int8, "tfidf": np.float64}
_BYTES_PER_TERM = 8  # Of text, for each term that is new to its partition; a guess on the safe side.


class Vocabulary(Learned, frozen=True):
    terms: Annotated[list[str], Meta(min_length=1)]
    idf: list[Annotated[float, Meta(ge=1, le=100)]] = []  # noqa: RUF012

    def __post_init__(self) -> None:
        check_distinct(self.terms)

    @cached_property
    def table(self) -> Levels:
        return Levels(self.terms)


class Ngrams(TextStep, frozen=True):
    """A column `c_term` for each of the commonest words, or runs of words or characters.

    Text is put in lower case. A word is two or more letters, digits or `_`, with their combining marks.
    `range: [1, 2]` takes words and pairs of words. Of the terms that stand in `min_count` train rows, the
    `max_features` commonest stay. `tfidf` multiplies counts by 1 + ln((1 + rows) / (1 + rows with the term)),
    and scales each row to length 1. A gap gives zeros. For scripts without spaces, use `unit: char`.
    """

    name = "ngrams"
    example = "columns:\n  last_ticket: [ngrams: {max_features: 20, range: [1, 2], weight: tfidf}]"
    learned_type = Vocabulary

    max_features: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)] = 1000
    unit: Unit = "word"
    range: tuple[_Size, _Size] = (1, 1)
    min_count: AtLeastOne = 1
    weight: Literal["count", "binary", "tfidf"] = "count"

    def __post_init__(self) -> None:
        require(self.range[0] <= self.range[1], "`range` must give the smaller size first")

    def outputs(self, context: Context) -> Unknown:
        return Unknown(safe_name(context.name), self._kind, self.max_features)

    def learned_outputs(self, context: Context, learned: Vocabulary) -> list[Made]:
        return [level_column(context.name, term, self._kind) for term in learned.terms]

    def check(self, context: Context, learned: Vocabulary) -> None:
        wanted = len(learned.terms) if self.weight == "tfidf" else 0
        if len(learned.idf) != wanted:
            raise ValueError(f"`idf` has {counted(len(learned.idf), 'value')}, not {wanted:,}")

    def learn(self, context: Context) -> Learning[Vocabulary]:
        size = yield from total(lambda batch: int(batch.column.str.len_bytes().cast(pl.Int64).sum()))
        if not size:
            raise context.empty()
        about = size // _BYTES_PER_TERM * (self.range[1] - self.range[0] + 1)
        best = yield from bucketed(self._measure, lambda found: [self._commonest(found)], about)
        found = self._commonest(pl.concat(best)).sort("term")
        if found.is_empty():
            raise context.error(
                f"no term stands in {counted(self.min_count, 'train row')} or more",
                "lower `min_count` or `range`; a word has two characters or more, so try `unit: char`",
            )
        idf = np.log((context.rows + 1) / (found["rows"].to_numpy() + 1)) + 1
        return Vocabulary(found["term"].to_list(), idf.tolist() if self.weight == "tfidf" else [])

    def apply(self, learned: Vocabulary, batch: Batch) -> list[Values]:
        table = np.zeros((len(learned.terms), len(batch)), _STORED[self.weight])
        idf, matched = np.array(learned.idf), np.zeros(len(batch), bool)
        for first, text in runs(batch.column, self.unit):
            rows, codes, counts = known_tally(text, self.unit, self.range, learned.table)
            places = codes * len(batch) + (rows + first)
            if self.weight == "tfidf":
                weights = counts * idf[codes]
                table.ravel()[places] = weights / np.sqrt(np.bincount(rows, weights * weights))[rows]
            else:
                table.ravel()[places] = counts if self.weight == "count" else 1
            matched[first:][rows] = True
        batch.count(Event.ZEROED, batch.column.null_count())
        batch.count(Event.UNMATCHED, batch.column.count() - int(matched.sum()))
        return [pl.Series(column) for column in table]

    @property
    def _kind(self) -> Literal["flag", "number"]:
        return "flag" if self.weight == "binary" else "number"

    def _measure(self, batch: Batch) -> pl.DataFrame:
        parts, pieces = [], list(runs(batch.column, self.unit))
        for _, text in pieces:
            for rows, codes, names in grams(text, self.unit, self.range):
                holders = np.bincount(tally(rows, codes, len(names)).codes, minlength=len(names))
                times = holders if self.weight == "binary" else np.bincount(codes, minlength=len(names))
                parts.append(pl.DataFrame({"term": names, "rows": holders, "times": times}))
        found = pl.concat(parts) if len(pieces) == 1 else _summed(pl.concat(parts))
        return found.with_columns(bucket=pl.col("term").hash())

    def _commonest(self, found: pl.DataFrame) -> pl.DataFrame:
        common = _summed(found).filter(pl.col("rows") >= self.min_count)
        return common.top_k(self.max_features, by=["times", "term"], reverse=[False, True])


def _summed(found: pl.DataFrame) -> pl.DataFrame:
    return found.group_by("term").agg(pl.col("rows", "times").sum())
