"""From one kind to another: unasked where the meaning is plain, and by CAST."""

import math
import re
from collections.abc import Sequence
from functools import partial

import polars as pl

from prepcli.core.errors import RecipeError
from prepcli.core.expressions import dates, numbers, texts
from prepcli.core.expressions.terms import Call, Column, Constant, Kernel, Term, TermKind, fallible, total
from prepcli.core.expressions.tokens import MOST_DIGITS, NUMBER
from prepcli.core.settings import DeclaredKind
from prepcli.core.values.dates import iso_text
from prepcli.core.words import did_you_mean, quoted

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
_REREADS: dict[tuple[TermKind, TermKind], DeclaredKind] = {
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
    elif isinstance(term, Column):
        if (term.kind, kind) in _REREADS:
            return Column(_REREADS[term.kind, kind], term.name)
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
    if isinstance(term, Column) and term.kind == "text":
        raise RecipeError(f"{user} needs true or false, not {describe(term)}", hint=_HINTS["text", "flag"])
    return convert(term, "flag", user)


def comparison_kind(left: Term, right: Term, user: str) -> TermKind:
    kind = _kind_beside_text([left, right], user)
    has_number_column = any(isinstance(term, Column) and term.kind == "number" for term in (left, right))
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
    if isinstance(term, Column):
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
