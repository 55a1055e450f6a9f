"""What each operator means for the kinds that it is given."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import polars as pl

from prepcli.core.errors import RecipeError
from prepcli.core.expressions import dates, numbers, texts
from prepcli.core.expressions.convert import branch_kind, comparison_kind, condition, convert, describe
from prepcli.core.expressions.terms import (
    DTYPES,
    Call,
    Constant,
    Term,
    TermKind,
    best_of,
    choose,
    compared,
    connect,
    fallible,
    total,
)
from prepcli.core.words import quoted

NULL = Constant("null", None)

_INTERVALS = ("interval", "months")
_ARITHMETIC = {
    "+": numbers.add,
    "-": numbers.subtract,
    "*": numbers.multiply,
    "/": numbers.divide,
    "%": numbers.remainder,
    "^": numbers.power,
    "**": numbers.power,
}
_COMPARISONS = {
    **dict.fromkeys(["=", "=="], operator.eq),
    **dict.fromkeys(["!=", "<>"], operator.ne),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def arithmetic(symbol: str, left: Term, right: Term) -> Term:
    user = quoted(symbol)
    kind: TermKind = "number"
    if symbol in ("+", "-") and left.kind == right.kind and left.kind in _INTERVALS:
        return fallible(left.kind, _ARITHMETIC[symbol], left, right)
    if symbol in ("+", "-") and {left.kind, right.kind} & {"date", *_INTERVALS}:
        return _date_arithmetic(symbol, left, right)
    if symbol == "*" and right.kind in _INTERVALS:
        left, right = right, left
    if symbol in ("*", "/") and left.kind in _INTERVALS:
        kind = left.kind
    return fallible(kind, _ARITHMETIC[symbol], convert(left, kind, user), convert(right, "number", user))


def _date_arithmetic(symbol: str, left: Term, right: Term) -> Term:
    user = quoted(symbol)
    if symbol == "+" and (right.kind == "date" or left.kind in _INTERVALS):
        left, right = right, left
    date = convert(left, "date", user)
    if symbol == "-" and right.kind in ("date", "text"):
        return total("number", dates.days_between, date, convert(right, "date", user))
    if right.kind not in _INTERVALS:
        right = arithmetic("*", convert(right, "number", user), Constant("interval", dates.DAY))
    shift = dates.shift_months if right.kind == "months" else dates.shift
    return fallible("date", shift, date, sign(symbol, right))


def sign(symbol: str, term: Term) -> Term:
    if term.kind not in _INTERVALS:
        term = convert(term, "number", quoted(symbol))
    if symbol == "+":
        return term
    if isinstance(term, Constant) and isinstance(term.value, float):
        return Constant(term.kind, 0.0 - term.value, term.remainder and -term.remainder)
    return total(term.kind, numbers.negate, term)


def join(*parts: Term) -> Term:
    return total("text", texts.join, *(convert(part, "text", '"||"') for part in parts))


def negate(term: Term) -> Term:
    return total("flag", operator.invert, condition(term, "NOT"))


def compare(symbol: str, left: Term, right: Term, user: str | None = None) -> Term:
    user = user or quoted(symbol)
    kind = _comparison_kind(left, right, user)
    return compared(_COMPARISONS[symbol], convert(left, kind, user), convert(right, kind, user))


def _comparison_kind(left: Term, right: Term, user: str) -> TermKind:
    if left is NULL or right is NULL:
        raise RecipeError(f"{user} with NULL is never true", hint="write x IS NULL or x IS NOT NULL")
    return comparison_kind(left, right, user)


def test(term: Term, word: str) -> Term:
    """IS NULL, IS TRUE or IS FALSE."""
    if word == "null":
        return total("flag", pl.Series.is_null, term)
    return total("flag", lambda flag: flag.eq_missing(word == "true"), condition(term, f"IS {word.upper()}"))


def between(term: Term, low: Term, high: Term) -> Term:
    return connect("and", compare(">=", term, low, "BETWEEN"), compare("<=", term, high, "BETWEEN"))


def among(term: Term, *choices: Term) -> Term:
    """IN. The literals of each kind are looked up at once."""
    literals: dict[TermKind, list[Any]] = {}
    tests = []
    for choice in choices:
        kind = _comparison_kind(term, choice, "IN")
        converted = convert(choice, kind, "IN")
        if isinstance(converted, Constant) and converted.value is not None and converted.remainder is None:
            literals.setdefault(kind, []).append(converted.value)
        else:
            tests.append(compare("=", term, choice, "IN"))
    for kind, values in literals.items():
        look_up = partial(pl.Series.is_in, other=pl.Series(values, dtype=DTYPES[kind]).implode())
        tests.append(total("flag", look_up, convert(term, kind, "IN")))
    return reduce(partial(connect, "or"), tests)


def like(word: str, term: Term, pattern: Term) -> Term:
    kernel = partial(texts.like, pattern=fixed_text(pattern, word.upper()), any_case=word == "ilike")
    kernel(pl.Series([""]))  # A pattern that is too large fails now, and not in the middle of a run.
    return total("flag", kernel, convert(term, "text", word.upper()))


def fixed_text(term: Term, user: str) -> str:
    """Patterns come from the recipe alone: a cell is never code."""
    if isinstance(term, Constant) and isinstance(term.value, str):
        return term.value
    raise RecipeError(f"{user} needs fixed text in single quotes, not {describe(term)}")


def case(*operands: Term, user: str = "CASE") -> Term:
    """Conditions and their results in turn, then the ELSE if there is one."""
    if len(operands) % 2 == 0:
        operands = (*operands, NULL)
    conditions = [condition(term, user) for term in operands[:-1:2]]

    def build(*branches: Term) -> Term:
        result = branches[-1]
        for when, then in zip(reversed(conditions), reversed(branches[:-1]), strict=True):
            result = choose(when, then, result)
        return result

    return _choice(build, [*operands[1::2], operands[-1]], user)


def case_of(subject: Term, *operands: Term) -> Term:
    spelt_out = list(operands)
    spelt_out[:-1:2] = [compare("=", subject, value, "WHEN") for value in operands[:-1:2]]
    return case(*spelt_out)


def coalesce(*operands: Term) -> Term:
    def build(*branches: Term) -> Term:
        return reduce(lambda first, second: choose(test(first, "null"), second, first), branches)

    return _choice(build, operands, "coalesce")


def nullif(term: Term, value: Term) -> Term:
    return case(compare("=", term, value, "nullif"), NULL, term, user="nullif")


def extreme(user: str, *operands: Term) -> Term:
    """`least` or `greatest`."""
    beats = operator.lt if user == "least" else operator.gt

    # Unlike branches, these are ordered, and numbers must not be ordered as text.
    leader = next((term for term in operands if term.kind in ("number", "date")), None)
    kind = leader.kind if leader else branch_kind(operands, user)
    return reduce(partial(best_of, beats), [convert(term, kind, user) for term in operands])


def _choice(build: Callable[..., Term], branches: Sequence[Term], user: str) -> Term:
    @cache
    def remake(kind: TermKind) -> Term:
        result = build(*(convert(branch, kind, user) for branch in branches))
        return replace(result, remake=remake) if isinstance(result, Call) else result

    return remake(branch_kind(branches, user))
