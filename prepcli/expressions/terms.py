"""The typed graph of terms that an expression compiles to, and how bad values propagate through it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import IntEnum
from functools import partial, reduce
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Mask, mask
from prepcli.data.settings import DeclaredType
from prepcli.data.values.numbers import EXACT_INTEGERS

# An interval is counted in microseconds, or in months if the calendar sets its length. "null" is a bare NULL.
TermKind = DeclaredType | Literal["interval", "months", "null"]
Kernel = Callable[..., pl.Series]

DTYPES: dict[TermKind, pl.DataType] = {
    "number": pl.Float64(),
    "text": pl.String(),
    "date": pl.Datetime("us"),
    "flag": pl.Boolean(),
    "interval": pl.Float64(),
    "months": pl.Float64(),
    "null": pl.Float64(),
}
NUMBER = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"  # The pattern of a literal.
MAX_DIGITS = 30  # Of a whole number. A float and its remainder hold that many exactly.


def has_too_many_digits(number: str) -> bool:
    return number.lstrip("+-").isdigit() and len(number.lstrip("+-0")) > MAX_DIGITS


class Value(NamedTuple):
    """A term's result for a batch. In a bad row, the series may hold anything finite."""

    series: pl.Series
    bad: Mask = np.zeros(1, bool)  # A single False stands for every row.
    # What is rounded off long whole numbers, or times in nanoseconds. None without any, and after arithmetic.
    remainder: pl.Series | None = None

    def remainders(self) -> pl.Series:
        return pl.Series(np.zeros(len(self.series))) if self.remainder is None else self.remainder


class Digits(IntEnum):
    """What is known at fit about a number term's values. A conditional has the maximum of its branches'."""

    INTEGERS = 0
    LONG_INTEGERS = 1  # Some are too long for a float, so the result is a column of integers.
    FLOATS = 2


@dataclass(frozen=True)
class ColumnTerm:
    kind: DeclaredType
    name: str
    digits: Digits = Digits.FLOATS
    operands = ()


@dataclass(frozen=True, eq=False)
class Constant:
    kind: TermKind
    value: float | str | bool | datetime | None
    remainder: float | None = None  # Given for a whole number from 2^53 up.
    operands = ()

    @classmethod
    def number(cls, text: str) -> "Constant":
        value = float(text)
        is_long = abs(value) >= EXACT_INTEGERS and text.lstrip("+-").isdigit()
        return cls("number", value, float(Decimal(text) - Decimal(value)) if is_long else None)

    @property
    def digits(self) -> Digits:
        if self.remainder is not None:
            return Digits.LONG_INTEGERS
        return Digits.FLOATS if isinstance(self.value, float) and self.value % 1 else Digits.INTEGERS

    def repeated(self, rows: int) -> Value:
        series = pl.Series([self.value], dtype=DTYPES[self.kind]).new_from_index(0, rows)
        remainder = None if self.remainder is None else pl.Series(np.full(rows, self.remainder))
        return Value(series, remainder=remainder)


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    kind: TermKind
    run: Callable[..., Value]
    operands: tuple["Term", ...]
    # Set on a conditional: rebuilds it with each branch converted to another type.
    convert_branches: Callable[[TermKind], "Term"] | None = None
    digits: Digits = Digits.FLOATS


Term = ColumnTerm | Constant | Call


def checked(kernel: Kernel, *values: Value) -> Value:
    """Run a kernel, which gives null where it fails. A row is bad if it is null and no operand was."""
    result = kernel(*(value.series for value in values))
    bad = reduce(np.logical_or, (value.bad for value in values))
    if result.has_nulls():
        bad = bad | mask(
            reduce(lambda rows, each: rows & each.series.is_not_null(), values, result.is_null())
        )
    return Value(result, bad)


def call(kind: TermKind, kernel: Kernel, *operands: Term) -> Call:
    return Call(kind, partial(checked, kernel), operands)


def choose(condition: Term, then: Term, otherwise: Term) -> Call:
    """One of two terms of the same kind. A failure in the one not taken does not count."""

    def run(otherwise: Value, condition: Value, then: Value) -> Value:
        taken, bad, remainder = condition.series.fill_null(False), condition.bad, None
        if then.bad.any() or otherwise.bad.any():
            bad = bad | np.where(mask(taken), then.bad, otherwise.bad)
        if then.remainder is not None or otherwise.remainder is not None:
            remainder = then.remainders().zip_with(taken, otherwise.remainders())
        return Value(then.series.zip_with(taken, otherwise.series), bad, remainder)

    # The rest of a long CASE is evaluated first, so that only one branch is in memory at a time.
    return Call(then.kind, run, (otherwise, condition, then), digits=max(then.digits, otherwise.digits))


def compared(test: Kernel, left: Term, right: Term) -> Call:
    """A comparison of two terms of the same kind, which is exact for long whole numbers too."""

    def run(left: Value, right: Value) -> Value:
        result = test(left.series, right.series)
        if left.remainder is not None or right.remainder is not None:
            are_equal = (left.series == right.series).fill_null(False)
            result = test(left.remainders(), right.remainders()).zip_with(are_equal, result)
        return Value(result, left.bad | right.bad)

    return Call("flag", run, (left, right))


def connect(word: Literal["AND", "OR"], left: Term, right: Term) -> Call:
    """Three-valued AND or OR. Where one side decides the result, the other may fail."""

    def run(left: Value, right: Value) -> Value:
        bad = left.bad | right.bad
        for side in (left, right) if bad.any() else ():
            bad = bad & (side.bad | ~mask(side.series if word == "OR" else ~side.series))
        return Value(left.series | right.series if word == "OR" else left.series & right.series, bad)

    return Call("flag", run, (left, right))
