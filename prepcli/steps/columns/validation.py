"""Steps that convert a column to a type, or check its values."""

import re
from operator import gt, lt
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import map_unique, mask, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.categories import declared_categories
from prepcli.data.errors import RecipeError
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import LONG_INTEGERS, Column, ColumnSchema, output_schema, without_markers
from prepcli.data.values.dates import ORDERS, TIME, check_format
from prepcli.data.values.numbers import whole_numbers
from prepcli.data.values.parse import read_dates
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.text import iso_text
from prepcli.steps.base import (
    EVERY_TYPE,
    ColumnStep,
    Step,
    TextList,
    Traits,
    Values,
    declared_date,
    pattern_groups,
    require,
)
from prepcli.steps.columns.derive import ExpressionStep

_DAYS_ONLY = r"(?:[^%]|%[-_0]?[YymbBdejaAFD%])*"  # A format with no time of day.


class Cast(ColumnStep, frozen=True):
    """Convert a column to a number, integer, text, date or boolean (`flag`).

    A value that cannot be converted is a bad value. Values are parsed as in any file: `$1,200` and `12%` are
    numbers, and true, false, 1 and 0 are booleans. `integer` rounds nothing, and is exact up to 64 bits.
    `text` formats equal values alike, so 1.0 becomes 1; to keep a column as it was typed, use `read: types`.

    For `date`, `format` is day-first, month-first, year-first or a format such as '%d.%m.%y'; unambiguous
    dates in other formats are accepted too. For `text`, it is the format to write dates in.
    """

    example = "columns:\n  income: [cast: integer]\n  signed_up: [cast: {to: text, format: '%Y-%m'}]"
    takes = EVERY_TYPE
    traits = Traits(keeps_role=True, preserves_units=True)

    to: Literal["number", "integer", "text", "date", "flag"] = "number"
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format is None:
            return
        require(self.to in ("date", "text"), "`format` is for `to: date` and `to: text`")
        try:
            if self.to == "date":
                check_format(self.format)
            elif "%" in self.format:
                pl.Series([0], dtype=TIME).dt.to_string(self.format)
            else:
                raise ValueError("must be a format such as '%d/%m/%Y'")
        except ValueError as error:
            raise RecipeError(f"`format` {error}") from None
        except pl.exceptions.PolarsError:
            raise RecipeError("`format` cannot be used to write a date") from None

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        column = context.column
        if self.to == "integer":  # The unparsed values have digits that a float loses.
            return [(column, "number"), (column, "remainder"), (column, "cells")]
        if self.to == "text":
            return [(column, "date" if self.format else "string")]
        return [(column, "cells" if self.format else self.to)]

    def prepared(self, context: Context) -> tuple[ColumnSchema, bool]:
        """The schema to parse dates by, and whether they came without a time of day, and so get none."""
        schema = context.column.schema
        if self.format is None or self.format in ORDERS or schema.type == "date":
            in_days = schema.stored == "date"
        else:
            in_days = re.fullmatch(_DAYS_ONLY, self.format) is not None
        return replace(schema, type="date", dates=self.format), in_days and self.to == "date"

    def outputs(self, context: Context) -> list[OutputColumn]:
        _, in_days = context.prepared
        schema = output_schema("date", "date") if in_days else None
        if self.to == "integer" and context.column.schema.exact:
            schema = LONG_INTEGERS
        return [OutputColumn(context.name, "number" if self.to == "integer" else self.to, schema=schema)]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        column, (schema, in_days) = batch.column, batch.prepared
        if self.to == "integer":
            whole = whole_numbers(column, batch.columns[1])
            wrong = mask(column.is_not_null() & whole.is_null())
            batch.report_bad_values(wrong, "is not a whole number of 64 bits", 2, "put `round` first")
            return [whole]
        if self.to == "number":
            return [column.cast(pl.Float64)]
        if self.to == "date":
            dates, bad_values, _ = read_dates(column, schema, "point") if self.format else (column, (), ())
            batch.bad_values += bad_values
            return [map_unique(dates, iso_text) if in_days else dates]
        return [column.dt.to_string(self.format).str.strip_chars() if self.format else column]


class _Rule(NamedTuple):
    read_as: ReadAs
    is_broken: pl.Expr
    reason: str


class Require(ColumnStep, frozen=True):
    """Validate values, at fit and in every `apply`. One that breaks a rule is a bad value.

    `min` and `max` are inclusive, and are numbers or dates; a date alone is its midnight. `levels` lists the
    allowed categories, and is case-sensitive. `pattern` must match the whole value. Missing values pass,
    unless `present: true`. `otherwise: missing` sets the values that break a rule to missing, and counts
    them; text where a bound needs a number is still a bad value.

    `where` is a rule across columns, such as `end >= start`, written as in `derive`. A row where it is false
    has a bad value: the target if the rule names it, and else the first feature that it names. A row where a
    missing value leaves it unknown passes.

    Valid values stay as they are. The check runs even if the column is dropped later.
    """

    example = "columns:\n  age: [require: {min: 18, max: 110, otherwise: missing}]"
    takes = EVERY_TYPE

    min: float | str | None = None
    max: float | str | None = None
    levels: TextList | None = None
    pattern: str | None = None
    present: bool = False
    otherwise: Literal["stop", "missing"] = "stop"
    where: str | None = None

    def variant(self) -> Step:
        return self if self.where is None else _RequireWhere(where=self.where, otherwise=self.otherwise)

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        has_rule = bounds or self.levels or self.pattern is not None or self.present
        require(
            has_rule or self.where is not None, "give `min`, `max`, `levels`, `pattern`, `present` or `where`"
        )
        if self.where is not None:
            require(not has_rule, "`where` cannot be used with other rules", "give it a `require` of its own")
            require(self.variant().traits.own_columns, "`where` names no column")
        require(
            not (self.present and self.otherwise == "missing"),
            "`present` cannot be used with `otherwise: missing`",
        )
        values = list(map(_value, bounds))
        if len(bounds) == 2:
            require(
                isinstance(self.min, str) == isinstance(self.max, str), "one bound is a date, and one is not"
            )
            require(values[0] <= values[1], "`min` is above `max`")
        if self.pattern is not None:
            pattern_groups(self.pattern)
            pattern_groups(_anchored(self.pattern))

    @property
    def traits(self) -> Traits:
        return Traits(
            categories=self.levels or (),
            validates=True,
            keeps_role=True,
            keeps_values=True,
            preserves_units=True,
        )

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        return [(context.column, "cells"), *((context.column, rule.read_as) for rule in context.prepared)]

    def prepared(self, context: Context) -> list[_Rule]:
        column, value, rules = context.column, pl.first(), []
        for bound, side, breaks in ((self.min, "below the minimum", lt), (self.max, "above the maximum", gt)):
            if isinstance(bound, str):
                rules.append(_Rule("date", breaks(value.to_physical(), _value(bound)), f"is {side} {bound}"))
            elif bound is not None:
                message = f"{quoted(column.name)} holds dates, so its bounds must be dates"
                require(column.kind != "date", message, "write them as 2024-01-31")
                rules.append(_Rule("number", breaks(value.cast(float), bound), f"is {side} {bound:.15g}"))
        if self.levels:
            levels = list(dict.fromkeys(declared_categories(self.levels, column)))
            rules.append(
                _Rule("category", ~value.is_in(levels), f"is not one of {listed(map(quoted, levels))}")
            )
        if self.pattern is not None:
            matches = value.str.contains(_anchored(self.pattern))
            rules.append(_Rule("category", ~matches, f"does not match {quoted(self.pattern)}"))
        if self.present:
            rules.append(_Rule("key", value.is_null(), "is missing, and a value is required"))
        return rules

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [_checked_column(context, 0)]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        wrong, unread = np.zeros((2, len(batch)), bool)
        for rule, column in zip(batch.prepared, batch.columns[1:], strict=True):
            rows = mask(column.to_frame().select_seq(rule.is_broken).to_series())
            if self.otherwise == "stop":
                batch.report_bad_values(rows & ~wrong, rule.reason)
            wrong |= rows
            if rule.read_as in ("number", "date"):  # What could not be read has been reported already.
                unread = mask(column.is_null())
        if self.otherwise == "missing":
            batch.count(Event.SET_MISSING, wrong)
        return [set_missing(batch.column, wrong | unread)]


class _RequireWhere(ExpressionStep, ColumnStep, frozen=True):
    """`require` with a rule across columns. It replaces the one column whose value counts as bad."""

    name = "require"

    where: str
    otherwise: Literal["stop", "missing"]

    @property
    def expression(self) -> str:
        return self.where

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            validates=True,
            keeps_sources=True,
            keeps_role=True,
            keeps_values=True,
            preserves_units=True,
        )

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        return [*super().inputs(context), (context.columns[_at_fault(context)], "cells")]

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [_checked_column(context, _at_fault(context))]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        wrong, last = mask(self.evaluate(batch) == 0), len(batch.columns) - 1
        if self.otherwise == "missing":
            batch.count(Event.SET_MISSING, wrong)
        else:
            batch.report_bad_values(wrong, f"breaks the rule `{self.where}`", last)
        wrong = np.logical_or.reduce([wrong, *(bad.rows for bad in batch.bad_values)])
        return [set_missing(batch.columns[last], wrong)]


def _at_fault(context: Context) -> int:
    """The target comes first, since no feature may depend on it."""
    roles = [column.role for column in context.columns]
    return next((roles.index(role) for role in ("target", None) if role in roles), 0)


def _checked_column(context: Context, index: int) -> OutputColumn:
    column = context.columns[index]
    schema = None if column.typed else without_markers(column.schema)
    return OutputColumn(context.names[index], column.kind, index, schema=schema, numeric=column.numeric)


def _value(bound: float | str) -> float:
    if not isinstance(bound, str):
        return bound
    if (moment := declared_date(bound)) is None:
        raise RecipeError(f"{quoted(bound)} is neither a number nor a date")
    return moment


def _anchored(pattern: str) -> str:
    return rf"\A(?:{pattern})\z"
