"""What `join` and `aggregate` share: a side table's keys, and when each of its rows is known."""

from collections.abc import Iterable
from datetime import time
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl
from msgspec import Meta
from msgspec.structs import replace

from prepcli.data.arrays import Integers, Mask, map_unique, mask
from prepcli.data.batch import Context, SideColumn
from prepcli.data.column_data import ColumnData
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.data.settings import FileLayout
from prepcli.data.values import dates
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.timeline import ticks
from prepcli.steps.base import Syntax, TableStep, TextList, Traits, require
from prepcli.steps.history.search import Clock, check_spans

DAY = dates.UNITS["days"]

_MOSTLY = 0.9
_MONTH = r"^(?:[0-9]{4}-[0-9]{2}|\p{L}+[-\s.,]+[0-9]{4})$"
_TIME_OF_DAY = r":|(?:[0-9][^0-9]*){9}"  # A date has at most eight digits.
_ZONED_MIDNIGHT = r"(?i)[t\s]00:?00(?::?00(?:[.,]0+)?)?\s*(?:[-+z]|utc|gmt)"


class SideTimes(Params, frozen=True):
    """Decided at fit, since a later table may be too short to show it."""

    midnight_is_date: bool


class Periods(NamedTuple):
    """The times of a side table's rows. One that is a date or a month lasts until its end."""

    starts: Integers
    whole: Integers  # The rows that are at midnight.
    ends: Integers  # For each of those, the last instant of its day or month.
    is_date: Mask  # For each of those, whether it has no time of day.

    @classmethod
    def of(cls, times: ColumnData, raw: ColumnData, clock: Clock) -> "Periods":
        """`raw` has the same values as they came."""
        starts = ticks(times)
        if clock.is_number:
            return cls(starts, starts[:0], starts[:0], np.zeros(0, bool))
        local, cells = clock.local(starts), raw.series()
        at_midnight = local // DAY * DAY == local
        if cells.dtype.is_temporal():
            zoned = getattr(cells.dtype, "time_zone", None) and mask(cells.dt.time() == time())
        else:
            cells = cells.cast(pl.String)
            zoned = clock.zone and _matches(cells, _ZONED_MIDNIGHT)
        whole = np.flatnonzero(at_midnight if zoned is None else at_midnight | zoned)
        cells, ends = cells.gather(whole), local[whole] + DAY
        if cells.dtype == pl.String:
            is_date, is_month = ~_matches(cells, _TIME_OF_DAY), _matches(cells, _MONTH)
            months = pl.Series(local[whole[is_month]]).cast(dates.TIME).dt.offset_by("1mo")
            ends[is_month] = months.to_physical().to_numpy()
        else:
            is_date = np.full(len(whole), cells.dtype == pl.Date)
        return cls(starts, whole, clock.instants(ends) - 1, is_date & at_midnight[whole])

    def last_instants(self, midnight_is_date: bool) -> Integers:
        """A row is known at any time after this."""
        if not (lasting := self.is_date | midnight_is_date).any():
            return self.starts
        found = self.starts.copy()
        found[self.whole[lasting]] = self.ends[lasting]
        return found


def _matches(text: pl.Series, pattern: str) -> Mask:
    return mask(map_unique(text, lambda distinct: distinct.str.strip_chars().str.contains(pattern)))


class KeyedTable(TableStep, frozen=True):
    """Its index has `midnights`: how many of the table's rows are at midnight, and how many have a time."""

    syntax = Syntax.OWN_COLUMNS

    key: TextList | Annotated[dict[str, str], Meta(min_length=1)]
    as_of: str | None = None
    delay: str | None = None
    read: FileLayout | None = None

    def __post_init__(self) -> None:
        require(self.file, "`file` is empty")
        names = [*self.table_keys, *filter(None, [self.time_column])]
        require(len(set(names)) == len(names), "a column is listed twice in `key` and `as_of`")
        require(self.time_column or self.delay is None, "`delay` needs `as_of`, the table's time column")
        check_spans("delay", [self.delay])

    @property
    def table_keys(self) -> list[str]:
        """The table's names for the keys."""
        return list(self.key.values() if isinstance(self.key, dict) else self.key)

    @property
    def time_column(self) -> str | None:
        return None if self.as_of == "none" else self.as_of

    @property
    def traits(self) -> Traits:
        return Traits(
            multivariate=True,
            own_columns=list(self.key),
            uses_time=self.time_column is not None,
            paths=("file",),
            fixed=True,
            keeps_sources=True,
            adds_information=True,
        )

    @property
    def layout(self) -> FileLayout | None:
        return self.read

    def read_as(self, column: Column) -> ReadAs:
        return "code"

    def prepared(self, context: Context) -> Clock | None:
        for column in context.columns:
            message = f"the target {quoted(column.name)} cannot be a key"
            require(column.role != "target", message, "that would leak it, and new data has none")
        if context.time is None:
            return None
        clock = Clock.of(context.time)
        clock.check(context, "delay", self.delay)
        return clock

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        times = [(context.time, context.prepared.read_as)] if context.time else []
        return [*super().inputs(context), *times]

    def fit(self, context: Context) -> Fitting[SideTimes | None]:
        yield from ()
        counts = (
            [bucket.midnights for bucket in context.index.each()] if context.index else []
        )  # None in a draft.
        midnights, rows = np.sum([(0, 0), *counts], axis=0)
        return SideTimes(True) if rows and midnights >= _MOSTLY * rows else None

    def _keys_and_times(self, context: Context) -> Iterable[SideColumn]:
        """The first columns of its table. The time comes twice, as its text shows whether it is a date."""
        for name, column in zip(self.table_keys, context.columns, strict=True):
            yield SideColumn(name, self.read_as(column), column)
        if self.time_column and (own := context.time):
            clock = Clock.of(own)
            like = own._replace(schema=replace(own.schema, type="number" if clock.is_number else "date"))
            yield SideColumn(self.time_column, clock.read_as, like)
            yield SideColumn(self.time_column, "cells")
