"""Multi-hot encoding, for values that hold several categories."""

import re
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Integers, Mask, map_unique, mask, set_missing
from prepcli.data.batch import Batch, Context, Event, PendingOutputs
from prepcli.data.categories import UNSEEN
from prepcli.data.column_data import ColumnData
from prepcli.data.matrix import SparseData
from prepcli.data.messages import counted
from prepcli.data.schema import output_schema
from prepcli.data.values.parse import read_text
from prepcli.data.words import item_rows
from prepcli.stats.aggregation import Fitting
from prepcli.stats.counts import category_counts
from prepcli.steps.base import AtLeastOne, Results, Traits
from prepcli.steps.categorical.encoding import CategoryStep, safe_name
from prepcli.steps.categorical.mapping import FrequentCategories
from prepcli.steps.text.ngrams import count_terms

_STRING = r"""u?'(?:[^'\\]|\\.)*'|u?"(?:[^"\\]|\\.)*\""""
_NULL = "None|null|NULL|nan|NaN|<NA>"
_NUMBER = r"-?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?"
_LITERAL = rf"{_STRING}|{_NULL}|True|False|{_NUMBER}"
_SCALAR = rf"np\.\w+\((?:{_LITERAL})\)"  # NumPy 2 prints np.str_('x').
_BARE = r"""[^\s,'"\[\]{}][^,"\[\]{}]*"""
_ITEM = f"(?:{_STRING}|{_SCALAR}|{_BARE})"
_WITH_COMMAS = rf"\s*(?:{_ITEM}\s*(?:,\s*{_ITEM}\s*)*,?\s*)?"
_ARRAY = rf"\[\s*(?:{_LITERAL})(?:\s+(?:{_LITERAL}))+\s*\]"  # NumPy puts spaces between items.
_TUPLE = rf"\((?:(?:{_LITERAL})(?:,\s*(?:{_LITERAL}))+|(?:{_LITERAL}),)?\)|set\(\)"
_LIST = rf"(?s)^(?:\[{_WITH_COMMAS}\]|\{{{_WITH_COMMAS}\}}|{_ARRAY}|{_TUPLE})$"
_START = r"""^[\[{][\s\[{(]*['"]"""
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


def find_lists(column: pl.Series) -> tuple[Mask, Mask]:
    """Find the values that are flat lists, and those that only start like a list of strings."""
    is_list, broken = np.zeros((2, len(column)), bool)
    if (opened := mask(column.str.contains(r"^(?:[\[{(]|set\()"))).any():
        column = column.filter(opened)
        is_list[opened], broken[opened] = mask(column.str.contains(_LIST)), mask(column.str.contains(_START))
    return is_list, broken & ~is_list


def list_items(column: pl.Series) -> tuple[Integers, pl.Series, Mask]:
    """Parse flat lists. Returns each item's row, its text and whether it was quoted; skips empty items."""
    inside = column.str.strip_prefix("set").str.slice(1).str.head(-1)
    lists = inside.str.extract_all(f"(?s){_ITEM}")
    if (is_array := column.str.contains(f"(?s)^{_ARRAY}$")).any():
        lists = inside.str.extract_all(f"(?s){_LITERAL}").zip_with(is_array, lists)
    items = lists.explode(empty_as_null=False)
    text = map_unique(items, _values)
    kept = mask(text.is_not_null())
    quoted = mask(items.str.contains(r"""^(?:np\.\w+\()?u?['"]"""))
    return item_rows(lists.list.len())[kept], text.filter(kept), quoted[kept]


def _values(items: pl.Series) -> pl.Series:
    items = items.str.strip_chars().str.replace(r"(?s)^np\.\w+\((.*)\)$", "$1")
    items = items.set(items.str.contains(f"^(?:{_NULL})$"), None)
    quoted = items.str.contains(f"(?s)^(?:{_STRING})$").fill_null(False)
    text = items.str.strip_prefix("u").str.slice(1).str.head(-1).zip_with(quoted, items)
    if len(escaped := np.flatnonzero(mask(quoted & text.str.contains("\\", literal=True)))):
        text = text.scatter(escaped, list(map(_unescaped, text.gather(escaped))))
    return read_text(text, output_schema("text"), "point").values


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)

    # JSON writes a character beyond U+FFFF as two surrogates.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class MultiHot(CategoryStep, frozen=True):
    """Multi-hot encode lists of tags, such as "red, small": an indicator column `c_tag` for each tag.

    A tag gets a column if it occurs in `min_count` training rows. Tags are trimmed, and a repeat in one row
    counts once. A missing value has no tags, and is encoded as all zeros. Rows with a tag that has no column
    are counted.

    A value that is a whole list, as pandas, NumPy, JSON or PostgreSQL save one, gives its items: `['x',
    'y']`, `['x' 'y']`, `["x","y"]`, `{x,y}` or `[]`. A quoted item is one tag, whatever it contains, and a
    null item is skipped. A nested or truncated list is a bad value. With `lists: false`, brackets and quotes
    are ordinary characters.
    """

    example = "columns:\n  last_ticket: [clean_text, multi_hot: {separator: ' ', min_count: 50}]"
    reads = "text"
    traits = Traits(unseen_result="those tags are ignored")

    separator: Annotated[str, Meta(min_length=1)] = ","
    min_count: AtLeastOne = 1
    max_levels: AtLeastOne = 1000
    lists: bool = True

    def outputs(self, context: Context) -> PendingOutputs:
        return PendingOutputs(safe_name(context.name), "flag", min(self.max_levels, 100))

    def fit(self, context: Context) -> Fitting[FrequentCategories]:
        prune = FrequentCategories.pruning(context, self.max_levels + 1, self.min_count, refuses=True)
        tags, counts, _ = yield from category_counts(context, prune, self._distinct_tags_per_row)
        stays = counts >= self.min_count
        if not stays.any():
            raise context.error(
                f"no tag occurs in {counted(self.min_count, 'training row')}", "lower `min_count`"
            )
        if stays.sum() > self.max_levels:
            raise context.error(
                f"the training set has more tags than the {self.max_levels:,} that `max_levels` allows",
                "check `separator`, or raise `min_count` or `max_levels`",
            )
        return FrequentCategories.of(context, tags, stays)

    def transform(self, params: FrequentCategories, batch: Batch) -> Results:
        rows, tags, broken = self._tags(batch.column)
        hint = "if its brackets and quotes are part of the tags, set `lists: false`"
        batch.report_bad_values(broken, "starts like a list, but is not a complete, flat list", hint=hint)
        codes = params.table.codes(tags, batch)
        known = (codes >= 0) & (codes < len(params.levels))
        width, missing = len(params.levels), broken
        found = count_terms(rows[known], codes[known], width)

        def rows_with(of: Mask) -> Mask:
            return np.bincount(rows[of], minlength=len(batch)) > 0

        if batch.on_target:  # A row with no label, or a wrong one, must not look like a set of classes.
            batch.report_bad_values(unseen := rows_with(codes == UNSEEN), "has a tag that is not known")
            batch.count(Event.UNMATCHED, rows_with(codes >= len(params.levels)))
            missing = unseen | broken | mask(batch.column.is_null())
        else:  # With `min_count`, an unseen tag cannot be distinguished from one that was rare in training.
            batch.count(Event.UNSEEN if self.min_count == 1 else Event.UNMATCHED, rows_with(~known))
            batch.count(Event.MISSING_AS_ZEROS, batch.column.null_count())
        ones = np.ones(len(found.rows), np.int8)
        return [SparseData.of_entries(found.rows, found.codes, ones, len(batch), width, missing)]

    def _tags(self, column: pl.Series) -> tuple[Integers, pl.Series, Mask]:
        """Every tag and its row, and the rows that hold a broken list."""
        is_list, broken = find_lists(column) if self.lists else np.zeros((2, len(column)), bool)
        rows, tags = self._split(set_missing(column, is_list | broken))
        if is_list.any():
            lists, items, quoted = list_items(column.filter(is_list))
            list_rows = np.flatnonzero(is_list)[lists]
            positions, pieces = self._split(items.filter(~quoted))
            rows = np.concatenate([rows, list_rows[quoted], list_rows[~quoted][positions]])
            tags = pl.concat([tags, items.filter(quoted), pieces], rechunk=True)
        return rows, tags, broken

    def _split(self, text: pl.Series) -> tuple[Integers, pl.Series]:
        lists = text.fill_null("").str.split(self.separator)
        tags = lists.explode(empty_as_null=False).str.strip_chars()
        real = tags != ""
        return item_rows(lists.list.len())[mask(real)], tags.filter(real)

    def _distinct_tags_per_row(self, batch: Batch) -> pl.Series:
        rows, tags, _ = self._tags(batch.column)
        names, codes = ColumnData(tags).codes()
        return names.gather(count_terms(rows, codes, len(names)).codes)
