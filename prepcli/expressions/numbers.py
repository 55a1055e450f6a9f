"""Kernels for numbers. Each gives null where there is no finite answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, floats
from prepcli.data.values.numbers import parse_numbers, rounding_errors, whole_numbers
from prepcli.data.values.parse import are_exact
from prepcli.expressions.terms import Call, Kernel, Term, Value, fallible, keep


def kernel(function: Callable[..., Any]) -> Kernel:
    """NumPy does the arithmetic, as Polars takes shortcuts that round differently (49 / 49 is not 1)."""

    def run(*operands: pl.Series) -> pl.Series:
        arrays = [operand.to_numpy() for operand in operands]
        with np.errstate(all="ignore"):
            result = function(*arrays) + 0.0  # Turns -0.0 into 0.0.
        result[np.isinf(result)] = np.nan
        return pl.Series(result, nan_to_null=True)

    return run


def _power(base: Floats, exponent: Floats) -> Floats:
    # A gap stays a gap, though C takes NaN ^ 0 and 1 ^ NaN for 1.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.float_power(base, exponent))


def _round(x: Floats, digits: Floats | float = 0.0) -> Floats:
    scale = np.float_power(10.0, np.minimum(np.abs(digits), 308))
    scaled = np.where(digits < 0, x / scale, x * scale)
    whole = np.trunc(scaled)
    whole += np.sign(scaled) * (np.abs(scaled - whole) >= 0.5)
    rounded = np.where(digits < 0, whole * scale, whole / scale)
    return np.where(np.abs(scaled) >= 2**52, x, rounded)  # There, no fraction is left to round.


add = kernel(np.add)
subtract = kernel(np.subtract)
multiply = kernel(np.multiply)
divide = kernel(np.divide)
remainder = kernel(np.fmod)
negate = kernel(np.negative)
_truncate = kernel(np.trunc)
power = kernel(_power)
round_half_away = kernel(_round)


def finite(x: pl.Series) -> pl.Series:
    return keep(x, x.is_finite())


def whole(x: pl.Series) -> pl.Series:
    """A count or position. It is capped far beyond any that can matter, so that sums cannot wrap."""
    return keep(x, x == x.floor()).clip(-(2**30), 2**30).cast(pl.Int64)


def to_flag(x: pl.Series) -> pl.Series:
    return keep(x == 1, (x == 0) | (x == 1))


def truncated(term: Term) -> Call:
    """Without the fraction. Long whole numbers stay exact."""

    def run(value: Value) -> Value:
        return value._replace(series=_truncate(value.series))

    return Call("number", run, (term,), digits=term.digits)


def to_text(term: Term) -> Call:
    def run(value: Value) -> Value:
        text = value.series.cast(pl.String).str.strip_suffix(".0")
        if value.remainder is not None:
            digits = whole_numbers(value.series, value.remainder, pl.Int128).cast(pl.String)
            text = digits.fill_null(text)
        return Value(text, value.bad)

    return Call("text", run, (term,))


def from_text(term: Term) -> Call:
    parse = fallible("number", lambda text: finite(parse_numbers(text.str.strip_chars(), "point")), term)

    def run(text: Value) -> Value:
        value = parse.run(text)
        if are_exact(numbers := floats(value.series)):
            return value
        return value._replace(remainder=pl.Series(rounding_errors(text.series, numbers, "point")))

    return Call("number", run, (term,))
