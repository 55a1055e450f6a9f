"""What the steps from text to text share."""

from typing import Any

import polars as pl

from prepcli.core.arrays import blanked, mask, per_distinct
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values


class TextStep(ColumnStep, frozen=True):
    reads = "text"
    takes = ("text",)


class Rewrite(TextStep, frozen=True):
    """Leaves cells as the reader would: trimmed, in NFC, and a gap if nothing is left."""

    keeps_role = mends = True

    def rewritten(self, learned: Any, text: pl.Series) -> pl.Series:
        """Of distinct cells, without gaps."""
        raise NotImplementedError

    def outputs(self, context: Context) -> list[Made]:
        return [Made(context.name, "text")]

    def apply(self, learned: Any, batch: Batch) -> list[Values]:
        before = batch.column
        after = per_distinct(before, lambda text: _tidy(self.rewritten(learned, text)) if len(text) else text)
        batch.count(Event.REPLACED, mask(after != before))
        batch.count(Event.BLANKED, after.null_count() - before.null_count())
        return [after]


def is_ascii(text: pl.Series) -> bool:
    return bool(text.str.len_bytes().sum() == text.str.len_chars().sum())


def _tidy(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    return blanked(text if is_ascii(text) else text.str.normalize("NFC"), mask(text == ""))
