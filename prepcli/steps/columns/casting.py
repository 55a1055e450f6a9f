"""Changing a column's type."""

import re
from typing import Literal, NamedTuple

import polars as pl
from msgspec.structs import replace

from prepcli.core.arrays import mask, per_distinct
from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.errors import RecipeError
from prepcli.core.values.dates import ORDERS, TIME, check_spelling, iso_text
from prepcli.core.values.forms import Form
from prepcli.core.values.meaning import LONG_INTEGERS, Meaning, made
from prepcli.core.values.numbers import whole_numbers
from prepcli.core.values.reading import read_dates
from prepcli.steps.options import EVERY_KIND, require

_DAYS_ONLY = r"(?:[^%]|%[-_0]?[YymbBdejaAFD%])*"  # A format with no time of day.


class _Dates(NamedTuple):
    meaning: Meaning
    in_days: bool  # Dates that came without a time of day go out without one.


class Cast(ColumnStep, frozen=True):
    """Make a column a number, integer, text, date or flag. A cell that is none is a bad value.

    Cells are read as in any file: `$1,200` and `12%` are numbers, and true, false, 1 and 0 are flags.
    `integer` rounds nothing, and is exact up to 64 bits. `text` spells equal values alike, so 1.0 becomes 1;
    to keep a column as it was typed, use `read: types`.

    For `date`, `format` is day-first, month-first, year-first or a format such as '%d.%m.%y'; spellings that
    leave no doubt are accepted beside it. For `text`, it is the format to write dates in.
    """

    name = "cast"
    example = "columns:\n  income: [cast: integer]\n  signed_up: [cast: {to: text, format: '%Y-%m'}]"
    takes = EVERY_KIND
    keeps_role = mends = True

    to: Literal["number", "integer", "text", "date", "flag"] = "number"
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format is None:
            return
        require(self.to in ("date", "text"), "`format` is for `to: date` and `to: text`")
        try:
            if self.to == "date":
                check_spelling(self.format)
            elif "%" in self.format:
                pl.Series([0], dtype=TIME).dt.to_string(self.format)
            else:
                raise ValueError("must be a format such as '%d/%m/%Y'")
        except ValueError as error:
            raise RecipeError(f"`format` {error}") from None
        except pl.exceptions.PolarsError:
            raise RecipeError("`format` cannot be used to write a date") from None

    def inputs(self, context: Context) -> list[tuple[Column, Form]]:
        column = context.column
        if self.to == "integer":  # The cells have digits that a float has not.
            return [(column, "number"), (column, "remainder"), (column, "cells")]
        if self.to == "text":
            return [(column, "date" if self.format else "string")]
        return [(column, "cells" if self.format else self.to)]

    def prepared(self, context: Context) -> _Dates:
        meaning = context.column.meaning
        if self.format is None or self.format in ORDERS or meaning.type == "date":
            in_days = meaning.stored == "date"
        else:
            in_days = re.fullmatch(_DAYS_ONLY, self.format) is not None
        return _Dates(replace(meaning, type="date", dates=self.format), in_days and self.to == "date")

    def outputs(self, context: Context) -> list[Made]:
        meaning = made("date", "date") if context.prepared.in_days else None
        if self.to == "integer" and context.column.meaning.exact:
            meaning = LONG_INTEGERS
        return [Made(context.name, "number" if self.to == "integer" else self.to, meaning=meaning)]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        column = batch.column
        if self.to == "integer":
            return [_integers(batch)]
        if self.to == "number":
            return [column.cast(pl.Float64)]
        if self.to == "date":
            dates = _formatted(batch) if self.format else column
            return [per_distinct(dates, iso_text) if batch.prepared.in_days else dates]
        return [column.dt.to_string(self.format).str.strip_chars() if self.format else column]


def _formatted(batch: Batch) -> pl.Series:
    read = read_dates(batch.column, batch.prepared.meaning, "point")
    if read.doubt:
        batch.refuse(read.doubt.rows, read.doubt.reason, hint=read.doubt.hint, doubt=True)
    if read.bad is not None:
        batch.refuse(read.bad, read.reason)
    return read.values


def _integers(batch: Batch) -> pl.Series:
    numbers, remainders, _ = batch.columns
    whole = whole_numbers(numbers, remainders)
    wrong = mask(numbers.is_not_null() & whole.is_null())
    batch.refuse(wrong, "is not a whole number of 64 bits", 2, "put `round` first")
    return whole
