"""Rules that a column's values must keep."""

from collections.abc import Iterator
from operator import gt, lt
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Mask, blanked, mask
from prepcli.core.batch import Batch, Event
from prepcli.core.columns import Column
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.errors import RecipeError
from prepcli.core.levels import UNSEEN, Levels, declared_levels
from prepcli.core.values.forms import Form
from prepcli.core.values.meaning import once_blanked
from prepcli.core.words import listed, quoted
from prepcli.steps import options
from prepcli.steps.options import EVERY_KIND, declared_date, pattern_groups, require


class _Rules(NamedTuple):
    forms: list[Form]
    levels: Levels | None


class Require(ColumnStep, frozen=True):
    """Check values, at fit and in every `apply`. One that breaks a rule is a bad value.

    `min` and `max` are numbers or dates, and are allowed themselves; a date alone is its midnight. `levels`
    lists what is allowed, letter case included. `pattern` must match the whole cell. Gaps pass, unless there
    is `present: true`. `otherwise: missing` blanks and counts the values that break a rule; a word where a
    bound needs a number is still a bad value.

    The others stay as they came. The check runs even if the column is dropped later.
    """

    name = "require"
    example = "columns:\n  age: [require: {min: 18, max: 110, otherwise: missing}]"
    takes = EVERY_KIND
    keeps_role = keeps_values = mends = checks = True

    min: float | str | None = None
    max: float | str | None = None
    levels: options.Values | None = None
    pattern: str | None = None
    present: bool = False
    otherwise: Literal["stop", "missing"] = "stop"

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        has_rule = bounds or self.levels or self.pattern is not None or self.present
        require(has_rule, "give `min`, `max`, `levels`, `pattern` or `present`")
        require(not (self.present and self.otherwise == "missing"), "`present` cannot be met by blanking")
        values = list(map(_value, bounds))
        if len(bounds) == 2:
            require(
                isinstance(self.min, str) == isinstance(self.max, str), "one bound is a date, and one is not"
            )
            require(values[0] <= values[1], "`min` is above `max`")
        if self.pattern is not None:
            pattern_groups(self.pattern)
            pattern_groups(_whole(self.pattern))

    def inputs(self, context: Context) -> list[tuple[Column, Form]]:
        return [(context.column, form) for form in context.prepared.forms]

    def prepared(self, context: Context) -> _Rules:
        column = context.column
        forms: list[Form] = ["cells"]
        if (bound := self.max if self.min is None else self.min) is not None:
            form: Form = "date" if isinstance(bound, str) else "number"
            message = f"{quoted(column.name)} holds dates, so its bounds must be dates"
            require(column.kind != "date" or form == "date", message, "write them as 2024-01-31")
            forms.append(form)
        if self.levels or self.pattern is not None:
            forms.append("level")
        if self.present:
            forms.append("key")
        levels = Levels(dict.fromkeys(declared_levels(self.levels, column))) if self.levels else None
        return _Rules(forms, levels)

    def outputs(self, context: Context) -> list[Made]:
        column = context.column
        meaning = None if column.typed else once_blanked(column.meaning)
        return [Made(context.name, column.kind, meaning=meaning, numeric=column.numeric)]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        read = dict(zip(batch.prepared.forms, batch.columns, strict=True))
        wrong = np.zeros(len(batch), bool)
        for rows, reason in self._breaches(read, batch.prepared.levels):
            if self.otherwise == "stop":
                batch.refuse(rows & ~wrong, reason)
            wrong |= rows
        if self.otherwise == "missing":
            batch.count(Event.BLANKED, wrong)
        for form in read.keys() & {"number", "date"}:  # What could not be read has been reported already.
            wrong |= mask(read[form].is_null())
        return [blanked(batch.column, wrong)]

    def _breaches(self, read: dict[Form, pl.Series], levels: Levels | None) -> Iterator[tuple[Mask, str]]:
        for bound, side, breaks in ((self.min, "below the minimum", lt), (self.max, "above the maximum", gt)):
            if isinstance(bound, str):
                yield mask(breaks(read["date"].to_physical(), _value(bound))), f"is {side} {bound}"
            elif bound is not None:
                yield mask(breaks(read["number"].cast(pl.Float64), bound)), f"is {side} {bound:.15g}"
        if levels is not None:
            yield (
                levels.exact_codes(read["level"]) == UNSEEN,
                f"is not one of {listed(map(quoted, levels.names))}",
            )
        if self.pattern is not None:
            yield (
                mask(~read["level"].str.contains(_whole(self.pattern))),
                f"does not match {quoted(self.pattern)}",
            )
        if self.present:
            yield mask(read["key"].is_null()), "is missing, and a value is required"


def _value(bound: float | str) -> float:
    if not isinstance(bound, str):
        return bound
    if (moment := declared_date(bound)) is None:
        raise RecipeError(f"{quoted(bound)} is neither a number nor a date")
    return moment


def _whole(pattern: str) -> str:
    return rf"\A(?:{pattern})\z"
