"""Text to tokens. Done apart from the grammar, so that `date` or `end` can still name a column."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from prepcli.core.errors import RecipeError
from prepcli.core.expressions.refusals import BACKTICKS, CLOCK_WORDS, SYMBOL_HINTS, refuse
from prepcli.core.limits import MAX_NESTING
from prepcli.core.words import quoted

MAX_TOKENS = 50_000
MOST_DIGITS = 30  # Of a whole number. A float and its remainder hold that many exactly.
NUMBER = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"

_LETTER = r"[^\s\x00-/:-@\[-^`{-\x7f‘’“”]"  # Wider than \w, which leaves out combining marks.
_TOKEN = re.compile(
    rf"""(?P<NUMBER>{NUMBER}(?!{_LETTER}))
    |(?P<word>(?:[0-9]*+\.(?=[0-9]))?{_LETTER}+)
    |(?P<TEXT>'(?:[^']|'')*+')
    |(?P<NAME>`(?:[^`]|``)*+`)
    |(?P<double>"[^"]*+"?)
    |(?P<symbol><=|>=|<>|!=|==|\|\||\*\*|&&|//|::|--|\S)""",
    re.VERBOSE,
)
_SYMBOLS = {
    **dict.fromkeys(["=", "==", "!=", "<>", "<", "<=", ">", ">="], "COMPARE"),
    **dict.fromkeys("+-", "SIGN"),
    **dict.fromkeys("*/%", "TIMES"),
    **dict.fromkeys(["^", "**"], "POWER"),
    "||": "_JOIN",
    "(": "_OPEN",
    ")": "_CLOSE",
    ",": "_COMMA",
}
_KEYWORDS = {
    **{word: f"_{word.upper()}" for word in ("and", "or", "is", "in", "between", "as")},
    **{word: f"_{word.upper()}" for word in ("case", "when", "then", "else")},
    "not": "NOT",
    "null": "NULL",
    "true": "FLAG",
    "false": "FLAG",
    "like": "LIKE",
    "ilike": "LIKE",
}
VALUE_ENDS = frozenset({"NAME", "NUMBER", "TEXT", "NULL", "FLAG", "_CLOSE", "_END"})


class Token(NamedTuple):
    """`type` is a terminal of the grammar. Those that start with "_" are left out of the tree."""

    type: str
    value: str
    spelling: str


def scan(text: str) -> list[Token]:
    matches = list(islice(_TOKEN.finditer(text), MAX_TOKENS + 1))
    if len(matches) > MAX_TOKENS:
        raise RecipeError(
            f"the expression is too long: over {MAX_TOKENS:,} names, values and operators",
            hint="derive it in several parts",
        )
    tokens: list[Token] = []
    for match, following in zip(matches, [*matches[1:], None], strict=False):
        spelling = match.group()
        if match.lastgroup == "word":
            tokens.append(_word(spelling, tokens, following))
        else:
            tokens.append(_other(str(match.lastgroup), spelling))
    if max(_depths(tokens), default=0) > MAX_NESTING:
        raise RecipeError(
            f"the expression is nested more than {MAX_NESTING} levels deep", hint="derive it in several parts"
        )
    return tokens


def _word(word: str, before: list[Token], following: re.Match[str] | None) -> Token:
    if not word.isidentifier():
        raise RecipeError(f"{quoted(word)} is neither a number nor a plain word", hint=_backticks(word))
    lower = word.lower()
    after_value = bool(before) and before[-1].type in VALUE_ENDS
    next_type = following.lastgroup if following else None
    if lower in _KEYWORDS:
        return Token(_KEYWORDS[lower], lower, word)
    if lower == "end" and after_value:
        return Token("_END", lower, word)
    if lower == "from" and len(before) > 2 and before[-3].type == "_EXTRACT":
        return Token("_FROM", lower, word)
    if lower in ("date", "timestamp") and next_type == "TEXT":
        return Token("_DATE", lower, word)
    if lower == "interval" and next_type in ("TEXT", "NUMBER"):
        return Token("_INTERVAL", lower, word)
    if following and following.group() == "(":
        refuse(word)
        return Token(f"_{word.upper()}" if lower in ("cast", "extract") else "FUNCTION", lower, word)
    if lower in CLOCK_WORDS or lower in ("select", "from") or (lower == "over" and after_value):
        try:
            refuse(word)
        except RecipeError as error:
            error.hint = "; ".join(filter(None, [error.hint, f"for a column of that name, write `{word}`"]))
            raise
    if word == "None":
        raise RecipeError('"None" is not SQL', hint="write NULL, as in x IS NULL, or 'None' for the text")
    return Token("NAME", word, word)


def _other(group: str, spelling: str) -> Token:
    if group == "NUMBER":
        if math.isinf(float(spelling)):
            raise RecipeError(f"the number {quoted(spelling)} is too large")
        if spelling.isdigit() and len(spelling.lstrip("0")) > MOST_DIGITS:
            hint = "put an ID in single quotes; end a quantity with .0 to round it"
            raise RecipeError(f"the number {quoted(spelling)} has more than {MOST_DIGITS} digits", hint=hint)
        return Token(group, spelling, spelling)
    if group in ("TEXT", "NAME"):
        mark = spelling[0]
        value = spelling[1:-1].replace(mark * 2, mark)
        # Cells are compared in NFC, so text must be too.
        return Token(group, unicodedata.normalize("NFC", value) if group == "TEXT" else value, spelling)
    if group == "double":
        inner = spelling.strip('"')
        shown = inner if len(inner) <= 40 else "..."
        raise RecipeError(
            f"double quotes are ambiguous in {quoted(inner)}",
            hint=f"write '{shown}' in single quotes for text, or `{shown}` in backticks for a column",
        )
    if spelling in _SYMBOLS:
        return Token(_SYMBOLS[spelling], spelling, spelling)
    if spelling == "'":
        raise RecipeError("a quote is never closed", hint="a quote within text is doubled: 'it''s'")
    if spelling == "`":
        raise RecipeError("a backtick is never closed")
    raise RecipeError(f"unexpected {quoted(spelling)}", hint=SYMBOL_HINTS.get(spelling, BACKTICKS))


def _backticks(name: str) -> str:
    return f"{BACKTICKS}: `{name}`" if len(name) <= 80 else BACKTICKS


def _depths(tokens: list[Token]) -> Iterator[int]:
    depth = 0
    for token in tokens:
        depth += (token.type in ("_OPEN", "_CASE")) - (token.type in ("_CLOSE", "_END"))
        yield depth
