"""The typed graph that an expression becomes, and how bad rows travel through it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Mask, mask
from prepcli.core.settings import DeclaredKind

# An interval is counted in microseconds, or in months if the calendar sets its length. "null" is a bare NULL.
TermKind = DeclaredKind | Literal["interval", "months", "null"]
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


@dataclass(frozen=True)
class Column:
    kind: DeclaredKind
    name: str


@dataclass(frozen=True, eq=False)
class Constant:
    kind: TermKind
    value: float | str | bool | datetime | None


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    kind: TermKind
    run: Callable[..., Value]
    operands: tuple["Term", ...]
    # Set on a choice between branches, which can pass a wish for another kind on to them.
    remake: Callable[[TermKind], "Term"] | None = None


Term = Column | Constant | Call


def total(kind: TermKind, kernel: Kernel, *operands: Term) -> Call:
    """A call that cannot fail."""

    def run(*values: Value) -> Value:
        return Value(kernel(*(value.series for value in values)), union(*(value.bad for value in values)))

    return Call(kind, run, operands)


def fallible(kind: TermKind, kernel: Kernel, *operands: Term) -> Call:
    """A call whose kernel gives null where it fails. A gap that no operand had makes the row bad."""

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
        return Value(then.series.zip_with(taken, otherwise.series), bad)

    # The rest of a long CASE is worked out first, so that only one branch is in memory at a time.
    return Call(then.kind, run, (otherwise, condition, then))


def connect(word: Literal["and", "or"], left: Term, right: Term) -> Call:
    """Three-valued AND or OR. Where one side settles it, the other may fail."""

    def run(left: Value, right: Value) -> Value:
        bad = union(left.bad, right.bad)
        for side in (left, right):
            if bad is not None:
                settles = mask(side.series if word == "or" else ~side.series)
                bad = bad & ~(settles if side.bad is None else settles & ~side.bad)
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
