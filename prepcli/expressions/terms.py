"""The typed graph of terms that an expression compiles to, and how bad values propagate through it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import IntEnum
from functools import reduce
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


class Value(NamedTuple):
    """A term's result for a batch. In a bad row, the series may hold anything finite."""

    series: pl.Series
    bad: Mask | None = None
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


@dataclass(frozen=True, eq=False)
class Constant:
    kind: TermKind
    value: float | str | bool | datetime | None
    remainder: float | None = None  # Given for a whole number from 2^53 up.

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


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    kind: TermKind
    run: Callable[..., Value]
    operands: tuple["Term", ...]
    # Set on a conditional: rebuilds it with each branch converted to another type.
    convert_branches: Callable[[TermKind], "Term"] | None = None
    digits: Digits = Digits.FLOATS


Term = ColumnTerm | Constant | Call


def infallible(kind: TermKind, kernel: Kernel, *operands: Term) -> Call:
    """A call that cannot fail, and so only passes on its operands' bad rows."""

    def run(*values: Value) -> Value:
        return Value(kernel(*(value.series for value in values)), union(*(value.bad for value in values)))

    return Call(kind, run, operands)


def fallible(kind: TermKind, kernel: Kernel, *operands: Term) -> Call:
    """A call whose kernel gives null where it fails. A row is bad if it is null and no operand was."""

    def run(*values: Value) -> Value:
        result = kernel(*(value.series for value in values))
        failed = None
        if result.has_nulls():
            failed = reduce(lambda rows, value: rows & value.series.is_not_null(), values, result.is_null())
        return Value(result, union(None if failed is None else mask(failed), *(v.bad for v in values)))

    return Call(kind, run, operands)


def choose(condition: Term, then: Term, otherwise: Term) -> Call:
    """One of two terms of the same kind. A failure in the one not taken does not count."""

    def run(otherwise: Value, condition: Value, then: Value) -> Value:
        taken = condition.series.fill_null(False)
        bad = condition.bad
        if then.bad is not None or otherwise.bad is not None:
            rows = mask(taken)
            bad = union(bad, _within(then.bad, rows), _within(otherwise.bad, ~rows))
        return _picked(taken, then, otherwise)._replace(bad=bad)

    # The rest of a long CASE is evaluated first, so that only one branch is in memory at a time.
    return Call(then.kind, run, (otherwise, condition, then), digits=max(then.digits, otherwise.digits))


def compared(test: Kernel, left: Term, right: Term) -> Call:
    """A comparison of two terms of the same kind, which is exact for long whole numbers too."""

    def run(left: Value, right: Value) -> Value:
        return Value(_compare(test, left, right), union(left.bad, right.bad))

    return Call("flag", run, (left, right))


def best_of(beats: Kernel, best: Term, other: Term) -> Call:
    """The second term where it beats the first, or where the first is missing."""

    def run(best: Value, other: Value) -> Value:
        taken = _compare(beats, other, best).fill_null(False) | best.series.is_null()
        return _picked(taken, other, best)._replace(bad=union(best.bad, other.bad))

    return Call(best.kind, run, (best, other), digits=max(best.digits, other.digits))


def _compare(test: Kernel, left: Value, right: Value) -> pl.Series:
    result = test(left.series, right.series)
    if left.remainder is None and right.remainder is None:
        return result
    are_equal = (left.series == right.series).fill_null(False)
    return test(left.remainders(), right.remainders()).zip_with(are_equal, result)


def _picked(taken: pl.Series, then: Value, otherwise: Value) -> Value:
    series = then.series.zip_with(taken, otherwise.series)
    if then.remainder is None and otherwise.remainder is None:
        return Value(series)
    return Value(series, None, then.remainders().zip_with(taken, otherwise.remainders()))


def connect(word: Literal["and", "or"], left: Term, right: Term) -> Call:
    """Three-valued AND or OR. Where one side decides the result, the other may fail."""

    def run(left: Value, right: Value) -> Value:
        bad = union(left.bad, right.bad)
        for side in (left, right):
            if bad is not None:
                decides = mask(side.series if word == "or" else ~side.series)
                bad = bad & ~(decides if side.bad is None else decides & ~side.bad)
        return Value(left.series | right.series if word == "or" else left.series & right.series, bad)

    return Call("flag", run, (left, right))


def union(*masks: Mask | None) -> Mask | None:
    present = [rows for rows in masks if rows is not None]
    return reduce(np.logical_or, present) if present else None


def keep(series: pl.Series, valid: pl.Series) -> pl.Series:
    """The series, with null where it is not valid."""
    return (
        series if valid.all(ignore_nulls=False) else series.zip_with(valid.fill_null(False), series.clear(1))
    )


def _within(bad: Mask | None, rows: Mask) -> Mask | None:
    return None if bad is None else bad & rows
