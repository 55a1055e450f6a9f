"""Type checks and implicit conversions, and the term that each operator compiles to."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import polars as pl

from prepcli.data.errors import RecipeError
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.values.parse import BOOLEAN_WORDS
from prepcli.data.values.text import iso_text
from prepcli.expressions import kernels
from prepcli.expressions.terms import (
    DTYPES,
    NUMBER,
    Call,
    ColumnTerm,
    Constant,
    Term,
    TermKind,
    Value,
    call,
    checked,
    choose,
    compared,
    connect,
    has_too_many_digits,
)
from prepcli.expressions.text_order import compare_text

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
# A column is converted in these ways by the reader, which knows the decimal mark, day order and markers.
_BY_READER = {("text", "number"), ("text", "date"), ("text", "flag"), ("number", "text")}
_IMPLICIT: dict[tuple[TermKind, TermKind], Callable[[Value], Value]] = {
    ("flag", "number"): partial(checked, lambda boolean: boolean.cast(pl.Float64)),
    ("flag", "text"): partial(checked, lambda boolean: boolean.cast(pl.String)),
    ("date", "text"): partial(checked, iso_text),
    ("number", "text"): kernels.number_to_text,
}
# CAST parses text itself, so that a CASE can guard it.
_EXPLICIT: dict[tuple[TermKind, TermKind], Callable[[Value], Value]] = {
    ("text", "number"): kernels.text_to_number,
    ("text", "date"): partial(checked, kernels.text_to_date),
    ("text", "flag"): partial(checked, kernels.text_to_boolean),
    ("number", "flag"): partial(checked, lambda number: number != 0),
}
_TYPES: dict[str, TermKind] = {
    **dict.fromkeys(["number", "double", "double precision", "float", "real"], "number"),
    **dict.fromkeys(["numeric", "decimal", "integer", "int", "bigint"], "number"),
    **dict.fromkeys(["text", "varchar", "string"], "text"),
    **dict.fromkeys(["date", "timestamp", "datetime"], "date"),
    **dict.fromkeys(["flag", "boolean", "bool"], "flag"),
}


def convert(term: Term, kind: TermKind, operation: str) -> Term:
    """Convert a term to the type that an operator or function needs. `operation` names that in errors."""
    if term.kind == kind:
        return term
    if isinstance(term, Constant) and term.value is None:
        return Constant(kind, None)
    if isinstance(term, Constant) and isinstance(term.value, str):
        if (constant := _parse_literal(term.value, kind)) is not None:
            return constant
    elif isinstance(term, ColumnTerm):
        if (term.kind, kind) in _BY_READER:
            return ColumnTerm(kind, term.name)  # type: ignore[arg-type]
        if (term.kind, kind) == ("number", "flag"):
            return call("flag", kernels.number_to_boolean, term)
    elif isinstance(term, Call) and term.convert_branches and term.kind == "text":
        return term.convert_branches(kind)
    if (term.kind, kind) not in _IMPLICIT:
        raise _wrong_type(term, kind, operation)
    return Call(kind, _IMPLICIT[term.kind, kind], (term,))


def condition(term: Term, operation: str) -> Term:
    if isinstance(term, ColumnTerm) and term.kind == "text":
        raise _wrong_type(term, "flag", operation)
    return convert(term, "flag", operation)


def _wrong_type(term: Term, kind: TermKind, operation: str) -> RecipeError:
    hint = _HINTS.get((term.kind, kind))
    return RecipeError(f"{operation} needs {_NOUNS[kind]}, not {describe(term)}", hint=hint)


def _comparison_kind(left: Term, right: Term, operation: str) -> TermKind:
    if left is NULL or right is NULL:
        raise RecipeError(f"{operation} with NULL is never true", hint="write x IS NULL or x IS NOT NULL")
    kind = _kind_beside_text([left, right], operation)
    has_number_column = any(isinstance(term, ColumnTerm) and term.kind == "number" for term in (left, right))
    if has_number_column and not _all_convert([left, right], kind):
        return "text"  # Codes such as 1, 2 and X9.
    return kind


def branch_kind(branches: Sequence[Term], operation: str) -> TermKind:
    """The type that every branch converts to. Anything converts to text, so that is the last resort."""
    kind = _kind_beside_text(branches, operation)
    words = [branch for branch in branches if branch.kind == "text"]
    if kind != "date" and not all(map(_is_plain_literal, words)):
        return "text"
    return kind if _all_convert(words, kind) else "text"


def cast(term: Term, *words: str) -> Term:
    type_name = " ".join(words).lower()
    if type_name not in _TYPES:
        types = "the types are NUMBER, INTEGER, TEXT, DATE, TIMESTAMP, BOOLEAN"
        hint = did_you_mean(type_name, _TYPES) or types
        raise RecipeError(f"CAST knows no type {quoted(type_name)}", hint=hint)
    kind, operation = _TYPES[type_name], f"CAST AS {type_name.upper()}"
    if (term.kind, kind) == ("number", "date"):
        term = convert(term, "text", operation)  # 20240131
    if (term.kind, kind) in _EXPLICIT:
        term = Call(kind, _EXPLICIT[term.kind, kind], (term,))
    term = convert(term, kind, operation)
    if type_name in ("integer", "int", "bigint"):
        return Call(kind, kernels.truncated, (term,), digits=term.digits)
    return call(kind, kernels.truncate_date, term) if type_name == "date" else term


def describe(term: Term) -> str:
    if isinstance(term, ColumnTerm):
        return f"the {'boolean' if term.kind == 'flag' else term.kind} column {quoted(term.name)}"
    if isinstance(term, Constant) and isinstance(term.value, str):
        return f"the text {quoted(term.value)}"
    return _NOUNS[term.kind]


def _parse_literal(text: str, kind: TermKind) -> Constant | None:
    text = text.strip()
    if kind == "date":
        return kernels.date_literal(text)
    if kind == "flag" and text.lower() in BOOLEAN_WORDS:
        return Constant("flag", BOOLEAN_WORDS[text.lower()])
    if kind == "number" and re.fullmatch(f"[-+]?{NUMBER}", text):
        return None if math.isinf(float(text)) or has_too_many_digits(text) else Constant.number(text)
    return None


def _kind_beside_text(terms: Sequence[Term], operation: str) -> TermKind:
    examples = {term.kind: term for term in terms if term.kind not in ("text", "null")}
    if "number" in examples:
        examples.pop("flag", None)
    if len(examples) > 1:
        first, second, *_ = examples.values()
        hint = _HINTS.get((second.kind, first.kind)) or _HINTS.get((first.kind, second.kind))
        raise RecipeError(f"{operation} cannot mix {describe(first)} with {describe(second)}", hint=hint)
    return next(iter(examples), "text" if any(term.kind == "text" for term in terms) else "null")


def _all_convert(terms: Sequence[Term], kind: TermKind) -> bool:
    try:
        for term in terms:
            convert(term, kind, "")
    except RecipeError:
        return False
    return True


def _is_plain_literal(term: Term) -> bool:
    """Whether a term is a literal that may be read as a number. A code such as '007' must stay text."""
    return isinstance(term, Constant) and not re.match("0[0-9]", str(term.value))


NULL = Constant("null", None)

_INTERVALS = ("interval", "months")
_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_COMPARISONS = {
    **dict.fromkeys(["=", "=="], operator.eq),
    **dict.fromkeys(["!=", "<>"], operator.ne),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def arithmetic(left: Term, symbol: str, right: Term) -> Term:
    kernel = kernels.from_numpy(_UFUNCS[symbol]) if symbol in _UFUNCS else kernels.power
    if symbol in ("+", "-") and left.kind == right.kind and left.kind in _INTERVALS:
        return call(left.kind, kernel, left, right)
    if symbol in ("+", "-") and {left.kind, right.kind} & {"date", *_INTERVALS}:
        return _date_arithmetic(symbol, left, right)
    if symbol == "*" and right.kind in _INTERVALS:
        left, right = right, left
    kind = left.kind if symbol in ("*", "/") and left.kind in _INTERVALS else "number"
    return call(kind, kernel, convert(left, kind, quoted(symbol)), convert(right, "number", quoted(symbol)))


def _date_arithmetic(symbol: str, left: Term, right: Term) -> Term:
    operation = quoted(symbol)
    if symbol == "+" and (right.kind == "date" or left.kind in _INTERVALS):
        left, right = right, left
    date = convert(left, "date", operation)
    if symbol == "-" and right.kind in ("date", "text"):
        return call("number", kernels.days_between, date, convert(right, "date", operation))
    if right.kind not in _INTERVALS:
        right = arithmetic(convert(right, "number", operation), "*", Constant("interval", kernels.DAY))
    shift = kernels.shift_months if right.kind == "months" else kernels.shift_time
    return call("date", shift, date, sign(symbol, right))


def sign(symbol: str, term: Term) -> Term:
    if term.kind not in _INTERVALS:
        term = convert(term, "number", quoted(symbol))
    if symbol == "+":
        return term
    if isinstance(term, Constant) and isinstance(term.value, float):
        return Constant(term.kind, 0.0 - term.value, term.remainder and -term.remainder)
    return call(term.kind, kernels.from_numpy(np.negative), term)


def join(*parts: Term, skip_missing: bool = False) -> Term:
    kernel = partial(kernels.join, skip_missing=skip_missing)
    return call("text", kernel, *(convert(part, "text", "joining") for part in parts))


def negate(term: Term) -> Term:
    return call("flag", operator.invert, condition(term, "NOT"))


def compare(left: Term, symbol: str, right: Term, operation: str | None = None) -> Term:
    operation = operation or quoted(symbol)
    kind = _comparison_kind(left, right, operation)
    return _compared(symbol, convert(left, kind, operation), convert(right, kind, operation))


def _compared(symbol: str, left: Term, right: Term) -> Term:
    orders_text = left.kind == "text" and symbol in ("<", "<=", ">", ">=")
    comparison = _COMPARISONS[symbol]
    return compared(partial(compare_text, comparison) if orders_text else comparison, left, right)


def test(term: Term, word: str) -> Term:
    """IS NULL, IS TRUE or IS FALSE."""
    if word == "null":
        return call("flag", pl.Series.is_null, term)
    return call("flag", lambda flag: flag.eq_missing(word == "true"), condition(term, f"IS {word.upper()}"))


def between(term: Term, low: Term, high: Term) -> Term:
    return connect("AND", compare(term, ">=", low, "BETWEEN"), compare(term, "<=", high, "BETWEEN"))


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
            tests.append(compare(term, "=", choice, "IN"))
    for kind, values in literals.items():
        look_up = partial(pl.Series.is_in, other=pl.Series(values, dtype=DTYPES[kind]).implode())
        tests.append(call("flag", look_up, convert(term, kind, "IN")))
    return reduce(partial(connect, "OR"), tests)


def case(*operands: Term, operation: str = "CASE") -> Term:
    """CASE. The operands are conditions and their results in turn, then the ELSE if there is one."""
    if len(operands) % 2 == 0:
        operands = (*operands, NULL)
    conditions = [condition(term, operation) for term in operands[:-1:2]]

    def build(*branches: Term) -> Term:
        result = branches[-1]
        for when, then in zip(reversed(conditions), reversed(branches[:-1]), strict=True):
            result = choose(when, then, result)
        return result

    return _conditional(build, [*operands[1::2], operands[-1]], operation)


def case_of(subject: Term, *operands: Term) -> Term:
    expanded = list(operands)
    expanded[:-1:2] = [compare(subject, "=", value, "WHEN") for value in operands[:-1:2]]
    return case(*expanded)


def coalesce(*operands: Term) -> Term:
    def build(*branches: Term) -> Term:
        return reduce(lambda first, second: choose(test(first, "null"), second, first), branches)

    return _conditional(build, operands, "coalesce")


def nullif(term: Term, value: Term) -> Term:
    return case(compare(term, "=", value, "nullif"), NULL, term, operation="nullif")


def extreme(operation: str, *operands: Term) -> Term:
    """`least` or `greatest`."""
    beats = "<" if operation == "least" else ">"

    def better(best: Term, other: Term) -> Term:
        return choose(connect("OR", _compared(beats, other, best), test(best, "null")), other, best)

    # Unlike branches, these are ordered, and numbers must not be ordered as text.
    ordered = next((term for term in operands if term.kind in ("number", "date")), None)
    kind = ordered.kind if ordered else branch_kind(operands, operation)
    return reduce(better, [convert(term, kind, operation) for term in operands])


def _conditional(build: Callable[..., Term], branches: Sequence[Term], operation: str) -> Term:
    @cache
    def convert_branches(kind: TermKind) -> Term:
        result = build(*(convert(branch, kind, operation) for branch in branches))
        return replace(result, convert_branches=convert_branches) if isinstance(result, Call) else result

    return convert_branches(branch_kind(branches, operation))
