"""Cells that hold several levels."""

from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.core.arrays import Integers, Mask, blanked, mask
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.held import distinct_codes
from prepcli.core.levels import UNSEEN
from prepcli.core.statistics.counts import commonest, level_counts
from prepcli.core.words import counted
from prepcli.steps.categories.encoding import level_column, safe_name
from prepcli.steps.categories.levels import Kept
from prepcli.steps.categories.lists import find_lists, list_items
from prepcli.steps.options import AtLeastOne
from prepcli.steps.text.tokens import owners, tally


class MultiHot(ColumnStep, frozen=True):
    """A flag `c_tag` for each tag that stands in `min_count` train rows, for cells such as "red, small".

    Tags are trimmed, and a repeat in a cell counts once. A gap has no tags, and gives zeros. Rows with a tag
    that has no flag are counted.

    A cell that is a whole list, as pandas, NumPy, JSON or PostgreSQL save one, gives its items: `['x', 'y']`,
    `['x' 'y']`, `["x","y"]`, `{x,y}` or `[]`. A quoted item is one tag, whatever it holds, and a null item is
    none. A list that is nested or cut short is a bad value. With `lists: false`, brackets and quotes are
    ordinary characters.
    """

    name = "multi_hot"
    example = "columns:\n  last_ticket: [clean_text, multi_hot: {separator: ' ', min_count: 50}]"
    learned_type = Kept
    reads = "text"
    takes = ("text",)

    separator: Annotated[str, Meta(min_length=1)] = ","
    min_count: AtLeastOne = 1
    max_levels: AtLeastOne = 1000
    lists: bool = True

    def outputs(self, context: Context) -> Unknown:
        return Unknown(safe_name(context.name), "flag", min(self.max_levels, 100))

    def learned_outputs(self, context: Context, learned: Kept) -> list[Made]:
        return [level_column(context.name, tag, "flag") for tag in learned.levels]

    def learn(self, context: Context) -> Learning[Kept]:
        prune = (
            None
            if context.column.role == "target"
            else commonest("text", self.max_levels + 1, self.min_count)
        )
        tags, counts, _ = yield from level_counts(context, prune, self._once_a_row)
        stays = counts >= self.min_count
        if not stays.any():
            raise context.error(
                f"no tag stands in {counted(self.min_count, 'train row')}", "lower `min_count`"
            )
        if stays.sum() > self.max_levels:
            raise context.error(
                f"train has more than the {counted(self.max_levels, 'tag')} that `max_levels` allows",
                "check `separator`, or raise `min_count` or `max_levels`",
            )
        return Kept.of(context, tags, stays)

    def apply(self, learned: Kept, batch: Batch) -> list[Values]:
        rows, tags, broken = self._tags(batch.column)
        hint = "if its brackets and quotes are part of the tags, set `lists: false`"
        batch.refuse(broken, "starts like a list, but is not a complete, flat list", hint=hint)
        codes = learned.table.codes(tags, batch)
        flagged = (codes >= 0) & (codes < len(learned.levels))
        flags = np.zeros((len(learned.levels), len(batch)), bool)
        flags[codes[flagged], rows[flagged]] = True

        def holders(of: Mask) -> Mask:
            return np.bincount(rows[of], minlength=len(batch)) > 0

        if batch.on_target:  # A row with no label, or a wrong one, must not look like a set of classes.
            batch.refuse(unseen := holders(codes == UNSEEN), "has a tag that is not known")
            batch.count(Event.UNMATCHED, holders(codes >= len(learned.levels)))
            return list(np.where(unseen | broken | mask(batch.column.is_null()), np.nan, flags))
        # With `min_count`, a tag that train lacked cannot be told from one that was rare there.
        batch.count(Event.UNSEEN if self.min_count == 1 else Event.UNMATCHED, holders(~flagged))
        batch.count(Event.ZEROED, batch.column.null_count())
        return list(np.where(broken, np.nan, flags) if broken.any() else flags)

    def _tags(self, column: pl.Series) -> tuple[Integers, pl.Series, Mask]:
        """Every tag and its row, and the rows that hold a broken list."""
        whole, broken = find_lists(column) if self.lists else np.zeros((2, len(column)), bool)
        rows, tags = self._split(blanked(column, whole | broken))
        if whole.any():
            cells, items, quoted = list_items(column.filter(whole))
            holders = np.flatnonzero(whole)[cells]
            places, pieces = self._split(items.filter(~quoted))
            rows = np.concatenate([rows, holders[quoted], holders[~quoted][places]])
            tags = pl.concat([tags, items.filter(quoted), pieces], rechunk=True)
        return rows, tags, broken

    def _split(self, text: pl.Series) -> tuple[Integers, pl.Series]:
        lists = text.fill_null("").str.split(self.separator)
        tags = lists.explode(empty_as_null=False).str.strip_chars()
        real = tags != ""
        return owners(lists.list.len())[mask(real)], tags.filter(real)

    def _once_a_row(self, batch: Batch) -> pl.Series:
        rows, tags, _ = self._tags(batch.column)
        names, codes = distinct_codes(tags)
        return names.gather(tally(rows, codes, len(names)).codes)
