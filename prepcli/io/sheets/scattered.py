"""Recognizes a sheet that has no table, only labels and figures here and there, as a dashboard does."""

import numpy as np
import polars as pl

from prepcli.data.arrays import Mask
from prepcli.data.settings import FileLayout, SavedLayout
from prepcli.io.csv.layout import layout_error

_MOST_ROWS, _MOST_COLUMNS = 300, 100
_FEWEST_CELLS = 6
_TABLE_ROWS = 7  # So many filled cells under one another are a column of a table.
_NAMED = 0.9  # The share of a table's cells that have a heading above them.


def check_has_table(cells: pl.DataFrame, layout: FileLayout, name: str) -> None:
    """Raises for scattered cells, unless an option says where the table is. `cells` has every row."""
    is_placed = layout.names or layout.skip_rows is not None or layout.header_rows is not None
    if is_placed or isinstance(layout, SavedLayout):
        return
    if cells.height > _MOST_ROWS or cells.width > _MOST_COLUMNS:
        return
    filled = cells.select(pl.all().is_not_null()).to_numpy()
    if filled.sum() < _FEWEST_CELLS or _is_compact(filled):
        return
    words = filled & cells.select(pl.all().cast(pl.Float64, strict=False).is_null()).to_numpy()
    if not _has_header(filled, words):
        message = f"the sheet has no table: its {filled.sum()} cells are scattered, and no row heads them"
        hint = "use the sheet that has the data; if this is a table, `skip_rows` says where it starts"
        raise layout_error(name, None, message, hint)


def _is_compact(filled: Mask) -> bool:
    """Whether a column has a long run of cells, or the rows and columns in use are mostly filled."""
    totals = filled.cumsum(axis=0)
    runs = totals - np.maximum.accumulate(np.where(filled, 0, totals), axis=0)
    area = filled.any(axis=0).sum() * filled.any(axis=1).sum()
    return bool(runs.max() >= _TABLE_ROWS or 2 * filled.sum() > area)


def _has_header(filled: Mask, words: Mask) -> bool:
    """Whether a row near the top names most columns, and has a word above nearly all that follows."""
    below = filled[::-1].cumsum(axis=0)[::-1] - filled
    named, every = (below * words).sum(axis=1), below.sum(axis=1)
    has_most = 2 * (every + filled.sum(axis=1)) >= filled.sum()
    is_wide = 2 * words.sum(axis=1) > filled.any(axis=0).sum()
    return bool(((named >= _NAMED * every) & (every > 0) & has_most & is_wide).any())
