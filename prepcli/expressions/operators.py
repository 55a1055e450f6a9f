"""What each operator means for the kinds that it is given."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import polars as pl

from prepcli.data.errors import RecipeError
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.settings import DeclaredType
from prepcli.data.values.dates import iso_text
from prepcli.expressions import dates, numbers, texts
from prepcli.expressions.terms import (
    DTYPES,
    Call,
    ColumnTerm,
    Constant,
    Kernel,
    Term,
    TermKind,
    best_of,
    choose,
    compared,
    connect,
    fallible,
    total,
)
from prepcli.expressions.tokens import MOST_DIGITS, NUMBER

_NOUNS: dict[TermKind, str] = {
    "number": "a number",
    "text": "text",
    "date": "a date",
    "flag": "true or false",
    "interval": "an interval",
    "months": "an interval of months",
    "null": "NULL",
}
_HINTS: dict[tuple[TermKind, TermKind], str] = {
    ("text", "number"): "join text with ||, compare it with 'quoted' values, or use CAST(x AS NUMBER)",
    ("text", "date"): "use CAST(x AS DATE)",
    ("number", "date"): "write a date as DATE '2024-01-31', or use make_date(year, month, day)",
    ("date", "number"): "subtract another date to get days, or take a part such as year(x)",
    ("interval", "number"): "date - date is a number of days, and an interval is for adding to a date",
    ("number", "flag"): "compare it with something, as in x > 0",
    ("text", "flag"): "compare it with something, as in x = 'yes'",
}
# The reader does these, since it knows the file's decimal mark, day order and markers.
_REREADS: dict[tuple[TermKind, TermKind], DeclaredType] = {
    ("text", "number"): "number",
    ("text", "date"): "date",
    ("text", "flag"): "flag",
    ("number", "text"): "text",
}
_TO_TEXT: dict[TermKind, Kernel] = {
    "date": iso_text,
    "flag": lambda flag: flag.cast(pl.String),
}
_FROM_TEXT: dict[TermKind, Kernel] = {
    "date": dates.from_text,
    "flag": texts.to_flag,
}
_TYPES: dict[str, TermKind] = {
    **dict.fromkeys(["number", "double", "double precision", "float", "real"], "number"),
    **dict.fromkeys(["numeric", "decimal", "integer", "int", "bigint"], "number"),
    **dict.fromkeys(["text", "varchar", "string"], "text"),
    **dict.fromkeys(["date", "timestamp", "datetime"], "date"),
    **dict.fromkeys(["flag", "boolean", "bool"], "flag"),
}


def convert(term: Term, kind: TermKind, user: str) -> Term:
    """The term as the kind that `user`, an operator or a function, needs."""
    if term.kind == kind:
        return term
    if isinstance(term, Constant) and term.value is None:
        return Constant(kind, None)
    if isinstance(term, Constant) and isinstance(term.value, str):
        if (constant := _read(term.value, kind)) is not None:
            return constant
    elif isinstance(term, ColumnTerm):
        if (term.kind, kind) in _REREADS:
            return ColumnTerm(_REREADS[term.kind, kind], term.name)
        if (term.kind, kind) == ("number", "flag"):
            return fallible("flag", numbers.to_flag, term)
    elif isinstance(term, Call) and term.remake and term.kind == "text":
        return term.remake(kind)
    if (term.kind, kind) == ("flag", "number"):
        return total("number", lambda flag: flag.cast(pl.Float64), term)
    if (term.kind, kind) == ("number", "text"):
        return numbers.to_text(term)
    if kind == "text" and term.kind in _TO_TEXT:
        return total("text", _TO_TEXT[term.kind], term)
    raise RecipeError(
        f"{user} needs {_NOUNS[kind]}, not {describe(term)}", hint=_HINTS.get((term.kind, kind))
    )


def condition(term: Term, user: str) -> Term:
    if isinstance(term, ColumnTerm) and term.kind == "text":
        raise RecipeError(f"{user} needs true or false, not {describe(term)}", hint=_HINTS["text", "flag"])
    return convert(term, "flag", user)


def comparison_kind(left: Term, right: Term, user: str) -> TermKind:
    kind = _kind_beside_text([left, right], user)
    has_number_column = any(isinstance(term, ColumnTerm) and term.kind == "number" for term in (left, right))
    if has_number_column and not _all_convert([left, right], kind):
        return "text"  # Codes such as 1, 2 and X9.
    return kind


def branch_kind(branches: Sequence[Term], user: str) -> TermKind:
    """The kind that can hold every branch. Text holds anything, so it is the last resort."""
    kind = _kind_beside_text(branches, user)
    words = [branch for branch in branches if branch.kind == "text"]
    if kind != "date" and not all(map(_is_plain_literal, words)):
        return "text"
    return kind if _all_convert(words, kind) else "text"


def cast(term: Term, type_name: str) -> Term:
    if type_name not in _TYPES:
        hint = did_you_mean(type_name, _TYPES) or "the types are NUMBER, INTEGER, TEXT, DATE, TIMESTAMP, FLAG"
        raise RecipeError(f"CAST knows no type {quoted(type_name)}", hint=hint)
    kind, user = _TYPES[type_name], f"CAST AS {type_name.upper()}"
    if (term.kind, kind) == ("number", "date"):
        term = convert(term, "text", user)  # 20240131
    if term.kind == "text" and kind != "text":
        # Parsed here and not by the reader, so that a CASE can guard it.
        term = numbers.from_text(term) if kind == "number" else fallible(kind, _FROM_TEXT[kind], term)
    elif (term.kind, kind) == ("number", "flag"):
        term = total("flag", lambda number: number != 0, term)
    term = convert(term, kind, user)
    if type_name in ("integer", "int", "bigint"):
        return numbers.truncated(term)
    return total("date", partial(dates.truncate, "day"), term) if type_name == "date" else term


def describe(term: Term) -> str:
    if isinstance(term, ColumnTerm):
        return f"the {term.kind} column {quoted(term.name)}"
    if isinstance(term, Constant) and isinstance(term.value, str):
        return f"the text {quoted(term.value)}"
    return _NOUNS[term.kind]


def _read(text: str, kind: TermKind) -> Constant | None:
    text = text.strip()
    if kind == "date":
        return dates.date_literal(text)
    if kind == "flag" and text.lower() in texts.FLAG_WORDS:
        return Constant("flag", texts.FLAG_WORDS[text.lower()])
    if kind == "number" and re.fullmatch(f"[-+]?{NUMBER}", text):
        is_too_long = text.lstrip("+-").isdigit() and len(text.lstrip("+-0")) > MOST_DIGITS
        return Constant.number(text) if math.isfinite(float(text)) and not is_too_long else None
    return None


def _kind_beside_text(terms: Sequence[Term], user: str) -> TermKind:
    examples = {term.kind: term for term in terms if term.kind not in ("text", "null")}
    if "number" in examples:
        examples.pop("flag", None)
    if len(examples) > 1:
        first, second, *_ = examples.values()
        hint = _HINTS.get((second.kind, first.kind)) or _HINTS.get((first.kind, second.kind))
        raise RecipeError(f"{user} cannot mix {describe(first)} with {describe(second)}", hint=hint)
    return next(iter(examples), "text" if any(term.kind == "text" for term in terms) else "null")


def _all_convert(terms: Sequence[Term], kind: TermKind) -> bool:
    try:
        for term in terms:
            convert(term, kind, "")
    except RecipeError:
        return False
    return True


def _is_plain_literal(term: Term) -> bool:
    """A code such as '007' must stay text."""
    return isinstance(term, Constant) and not re.match("0[0-9]", str(term.value))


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
