"""Text to numbers about its shape."""

from typing import Annotated, Literal

import polars as pl
from msgspec import Meta

from prepcli.core.batch import Batch
from prepcli.core.context import Context, Made
from prepcli.core.contract import Values
from prepcli.steps.options import require
from prepcli.steps.text.cleaning import LINK, PUNCTUATION
from prepcli.steps.text.rewriting import TextStep

Stat = Literal["characters", "words", "lines", "digits", "capitals", "punctuation", "links"]

_text = pl.first().str
_STATS = {
    "characters": _text.len_chars(),
    "words": _text.count_matches(r"\S+"),
    "lines": _text.count_matches(r"\r\n|[\r\n]") + 1,
    "digits": _text.count_matches(r"\p{Nd}"),
    "capitals": _text.count_matches(r"\p{Lu}"),
    "punctuation": _text.count_matches(PUNCTUATION),
    "links": _text.count_matches(LINK),
}


class TextStats(TextStep, frozen=True):
    """A column `c_stat` for each count of a text's characters, words and the like.

    Characters are Unicode code points in NFC, and words are what spaces part. Punctuation and links are those
    that `clean_text` removes, so count them before it. A gap stays a gap.
    """

    name = "text_stats"
    example = "columns:\n  last_ticket: [text_stats: [characters, words, capitals], impute: {value: 0}]"

    stats: Annotated[tuple[Stat, ...], Meta(min_length=1)] = ("characters", "words")

    def __post_init__(self) -> None:
        require(len(set(self.stats)) == len(self.stats), "a count is listed twice")

    def outputs(self, context: Context) -> list[Made]:
        return [Made(f"{context.name}_{stat}", "number") for stat in self.stats]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        counts = (_STATS[stat].cast(pl.Int32).alias(stat) for stat in self.stats)
        return list(batch.column.to_frame().select(counts))
