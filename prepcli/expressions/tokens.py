"""Split an expression into tokens. This is apart from the grammar, so `date` or `end` can name a column."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_NESTING
from prepcli.data.messages import quoted

CLOCK_WORDS = frozenset({"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"})

_ONE_ROW = "an expression sees one row alone"
_SAME_OUTPUT = "the same data must give the same output"

# Functions that expressions do not support: their names, the reason and a hint.
_UNSUPPORTED = [
    (
        "avg mean median mode count std stddev stddev_pop stddev_samp var variance var_pop var_samp corr "
        "quantile quantile_cont percentile percentile_cont percentile_disc string_agg group_concat array_agg",
        f"is an aggregate, and {_ONE_ROW}",
        "steps such as scale, impute and frequency are fitted on the train rows",
    ),
    ("sum", f"is an aggregate, and {_ONE_ROW}", "to add columns, write a + b"),
    ("min max", f"is an aggregate, and {_ONE_ROW}", "within a row, use least(a, b) or greatest(a, b)"),
    (
        "lag lead row_number rank dense_rank percent_rank cume_dist ntile first last first_value last_value "
        "nth_value cumsum shift over",
        f"is a window over other rows, and {_ONE_ROW}",
        None,
    ),
    ("select from exists", f"starts a subquery, and {_ONE_ROW}", "the join step reads another table"),
    (
        " ".join(["now today getdate sysdate", *CLOCK_WORDS]),
        f"reads the clock, and {_SAME_OUTPUT}",
        "write the date out, as in DATE '2024-01-31'",
    ),
    ("random rand randn uuid gen_random_uuid newid", f"gives random values, and {_SAME_OUTPUT}", None),
    ("log", "has a different base in each dialect of SQL", "write ln(x), log10(x) or log2(x)"),
    (
        "try_cast safe_cast",
        "would set values to missing without counting them",
        "use CAST, with --on-bad-value missing",
    ),
]
_REASONS = {name: (reason, hint) for names, reason, hint in _UNSUPPORTED for name in names.split()}

# Functions of other languages that are written differently here.
FUNCTION_HINTS = {
    name: hint
    for names, hint in [
        ("int float str bool date to_date to_number", "convert with CAST, as in CAST(x AS INTEGER)"),
        ("datediff date_diff timestampdiff age", "subtract the dates: later - earlier is in days"),
        ("dateadd date_add date_sub", "add an interval, as in d + INTERVAL '3 days'"),
        ("isnull isna isnan notnull notna", "write x IS NULL or x IS NOT NULL"),
        ("dayofweek dow", "weekday(d) counts from Monday, which is 0"),
        ("regexp_replace", "use the regex_replace step"),
        ("clip clamp", "write least(greatest(x, low), high), or use the clip step"),
        ("where", "write if(condition, a, b)"),
        ("strip", "write trim(text)"),
    ]
    for name in names.split()
}

BACKTICKS = "a name that is not a plain word goes in backticks"
SYMBOL_HINTS = {
    symbol: hint
    for symbols, hint in [
        ("& &&", "write AND"),
        ("|", "write OR, or || to join text"),
        ("! ~", "write NOT"),
        ("//", "write floor(a / b)"),
        ("::", "write CAST(x AS type)"),
        ("--", "an expression has no comments; to subtract a negative, write a - (-b)"),
        ("[ ]", "a list goes in round brackets, as in x IN (1, 2), and a name in backticks"),
        (".", f"functions are written as lower(name), and {BACKTICKS}"),
        ("?", "write if(condition, a, b)"),
        ("‘ ’ “ ”", "text goes in straight single quotes"),
    ]
    for symbol in symbols.split()
}


def check_supported(word: str) -> None:
    """Raise an error for a function that needs other rows, is not reproducible or is ambiguous."""
    if word.lower() in _REASONS:
        reason, hint = _REASONS[word.lower()]
        raise RecipeError(f"{quoted(word)} {reason}", hint=hint)


MAX_TOKENS = 50_000
MAX_DIGITS = 30  # Of a whole number. A float and its remainder hold that many exactly.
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
    "true": "BOOLEAN",
    "false": "BOOLEAN",
    "like": "LIKE",
    "ilike": "LIKE",
}
VALUE_ENDS = frozenset({"NAME", "NUMBER", "TEXT", "NULL", "BOOLEAN", "_CLOSE", "_END"})


class Token(NamedTuple):
    """`type` is a terminal of the grammar. Those that start with "_" are left out of the tree."""

    type: str
    value: str
    source: str


def scan(text: str) -> list[Token]:
    matches = list(islice(_TOKEN.finditer(text), MAX_TOKENS + 1))
    if len(matches) > MAX_TOKENS:
        raise RecipeError(
            f"the expression is too long: over {MAX_TOKENS:,} names, values and operators",
            hint="derive it in several steps",
        )
    tokens: list[Token] = []
    for match, following in zip(matches, [*matches[1:], None], strict=False):
        source = match.group()
        if match.lastgroup == "word":
            tokens.append(_word(source, tokens, following))
        else:
            tokens.append(_other(str(match.lastgroup), source))
    if max(_depths(tokens), default=0) > MAX_NESTING:
        raise RecipeError(
            f"the expression is nested more than {MAX_NESTING} levels deep", hint="derive it in several steps"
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
        check_supported(word)
        return Token(f"_{word.upper()}" if lower in ("cast", "extract") else "FUNCTION", lower, word)
    if lower in CLOCK_WORDS or lower in ("select", "from") or (lower == "over" and after_value):
        try:
            check_supported(word)
        except RecipeError as error:
            error.hint = "; ".join(filter(None, [error.hint, f"for a column of that name, write `{word}`"]))
            raise
    if word == "None":
        raise RecipeError('"None" is not SQL', hint="write NULL, as in x IS NULL, or 'None' for the text")
    return Token("NAME", word, word)


def _other(group: str, source: str) -> Token:
    if group == "NUMBER":
        if math.isinf(float(source)):
            raise RecipeError(f"the number {quoted(source)} is too large")
        if source.isdigit() and len(source.lstrip("0")) > MAX_DIGITS:
            hint = "put an ID in single quotes; end a quantity with .0 to round it"
            raise RecipeError(f"the number {quoted(source)} has more than {MAX_DIGITS} digits", hint=hint)
        return Token(group, source, source)
    if group in ("TEXT", "NAME"):
        mark = source[0]
        value = source[1:-1].replace(mark * 2, mark)
        # Cells are compared in NFC, so text must be too.
        return Token(group, unicodedata.normalize("NFC", value) if group == "TEXT" else value, source)
    if group == "double":
        inner = source.strip('"')
        shown = inner if len(inner) <= 40 else "..."
        raise RecipeError(
            f"double quotes are ambiguous in {quoted(inner)}",
            hint=f"write '{shown}' in single quotes for text, or `{shown}` in backticks for a column",
        )
    if source in _SYMBOLS:
        return Token(_SYMBOLS[source], source, source)
    if source == "'":
        raise RecipeError("a quote is never closed", hint="a quote within text is doubled: 'it''s'")
    if source == "`":
        raise RecipeError("a backtick is never closed")
    raise RecipeError(f"unexpected {quoted(source)}", hint=SYMBOL_HINTS.get(source, BACKTICKS))


def _backticks(name: str) -> str:
    return f"{BACKTICKS}: `{name}`" if len(name) <= 80 else BACKTICKS


def _depths(tokens: list[Token]) -> Iterator[int]:
    depth = 0
    for token in tokens:
        depth += (token.type in ("_OPEN", "_CASE")) - (token.type in ("_CLOSE", "_END"))
        yield depth
