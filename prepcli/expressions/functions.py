"""The table of functions, and the manual that is generated from it."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from prepcli.data.errors import RecipeError
from prepcli.data.messages import counted, did_you_mean, quoted
from prepcli.expressions import kernels, operators
from prepcli.expressions.kernels import str_method
from prepcli.expressions.terms import DTYPES, Constant, Term, TermKind, call

# A parameter's name gives its kind. Any other is a number.
_KINDS: dict[str, TermKind] = {"text": "text", "part": "text", "date": "date"}
_WHOLE = frozenset({"digits", "start", "length", "n", "year", "month", "day"})


@dataclass(frozen=True)
class Function:
    """In a signature, [x] may be left out, 'x' is fixed text, and ... stands for any number more.

    With a `kind` of result, `function` is a kernel or a NumPy ufunc, and takes the fixed text last. Without
    one, it makes a term of terms.
    """

    signature: str
    doc: str
    function: Callable[..., Any]
    kind: TermKind | None = None

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    @property
    def parameters(self) -> list[str]:
        inside = self.signature.partition("(")[2].removesuffix(")")
        return inside.split(", ") if inside else []

    def check_count(self, given: int) -> None:
        least = sum(not parameter.startswith(("[", "...")) for parameter in self.parameters)
        most = math.inf if "..." in self.parameters else len(self.parameters)
        if not least <= given <= most:
            raise RecipeError(
                f"{self.name} cannot take {counted(given, 'argument')}", hint=f"write {self.signature}"
            )

    def build(self, *arguments: Term) -> Term:
        """Check the arguments' types, and make the term."""
        if (kind := self.kind) is None:
            return self.function(*arguments)  # type: ignore[no-any-return]
        pairs = list(zip((written.strip("[]") for written in self.parameters), arguments, strict=False))
        fixed = [_fixed_text(term, f"{name} in {self.name}") for name, term in pairs if name[0] == "'"]
        operands = [self._operand(name, term) for name, term in pairs if name[0] != "'"]
        kernel = kernels.from_numpy(self.function) if isinstance(self.function, np.ufunc) else self.function
        if fixed:  # A trial run, so that a wrong pattern or unit fails before any data is read.
            dtypes = [pl.Int64 if operand.kind == "number" else DTYPES[operand.kind] for operand in operands]
            kernel(*map(pl.Series([0]).cast, dtypes), *fixed)
        return call(kind, lambda *series: kernel(*series, *fixed).cast(DTYPES[kind]), *operands)

    def _operand(self, parameter: str, term: Term) -> Term:
        term = operators.convert(term, _KINDS.get(parameter, "number"), self.name)
        if parameter not in _WHOLE:
            return term
        if isinstance(term, Constant) and isinstance(term.value, float) and not term.value.is_integer():
            raise RecipeError(f"{parameter} in {self.name} must be a whole number, not {term.value}")
        return call("number", kernels.whole, term)


def _fixed_text(term: Term, operation: str) -> str:
    """The value of a text literal. Patterns come from the recipe alone: a cell is never code."""
    if isinstance(term, Constant) and isinstance(term.value, str):
        return term.value
    raise RecipeError(f"{operation} needs fixed text in single quotes, not {operators.describe(term)}")


_number, _text, _date, _boolean = (
    partial(Function, kind=kind) for kind in ("number", "text", "date", "flag")
)
_NUMBERS = [
    _number("abs(x)", "The size, without the sign.", np.abs),
    _number("sign(x)", "-1, 0 or 1.", np.sign),
    _number("round(x, [digits])", "Halves go away from zero.", kernels.round_half_away),
    _number("floor(x)", "Rounded down.", np.floor),
    _number("ceil(x)", "Rounded up.", np.ceil),
    _number("trunc(x)", "Rounded towards zero.", np.trunc),
    _number("mod(x, y)", "The same as x % y.", np.fmod),
    _number("power(x, y)", "The same as x ^ y.", kernels.power),
    _number("sqrt(x)", "The square root.", np.sqrt),
    _number("cbrt(x)", "The cube root.", np.cbrt),
    _number("exp(x)", "e ^ x.", np.exp),
    _number("expm1(x)", "e ^ x - 1, precise near zero.", np.expm1),
    _number("ln(x)", "The natural logarithm.", np.log),
    _number("log10(x)", "The logarithm to base 10.", np.log10),
    _number("log2(x)", "The logarithm to base 2.", np.log2),
    _number("log1p(x)", "ln(1 + x), precise near zero.", np.log1p),
    _number("sin(x)", "The sine of x radians.", np.sin),
    _number("cos(x)", "The cosine of x radians.", np.cos),
    _number("tan(x)", "The tangent of x radians.", np.tan),
    _number("asin(x)", "The inverse sine, in radians.", np.arcsin),
    _number("acos(x)", "The inverse cosine, in radians.", np.arccos),
    _number("atan(x)", "The inverse tangent, in radians.", np.arctan),
    _number("atan2(y, x)", "The angle of the point, in radians.", np.arctan2),
    _number("tanh(x)", "The hyperbolic tangent.", np.tanh),
    _number("radians(x)", "Degrees to radians.", np.radians),
    _number("degrees(x)", "Radians to degrees.", np.degrees),
    Function("pi()", "3.14159...", lambda: Constant("number", math.pi)),
]
_CHOICES = [
    Function("coalesce(a, b, ...)", "The first that is not missing.", operators.coalesce),
    Function("nullif(a, b)", "Missing if a equals b, else a.", operators.nullif),
    Function("if(condition, a, b)", "a if it is true, else b.", partial(operators.case, operation="if")),
    Function("least(a, b, ...)", "The smallest, skipping NULL.", partial(operators.extreme, "least")),
    Function("greatest(a, b, ...)", "The largest, skipping NULL.", partial(operators.extreme, "greatest")),
]
_TEXT = [
    _text("lower(text)", "In small letters.", str_method("to_lowercase")),
    _text("upper(text)", "In capitals.", str_method("to_uppercase")),
    _text("trim(text, ['set'])", "Without outer spaces, or these characters.", str_method("strip_chars")),
    _text("ltrim(text, ['set'])", "Trimmed at the start.", str_method("strip_chars_start")),
    _text("rtrim(text, ['set'])", "Trimmed at the end.", str_method("strip_chars_end")),
    _number("length(text)", "The number of characters.", str_method("len_chars")),
    _text("substr(text, start, [length])", "The first character is 1, the last -1.", kernels.substring),
    _text("left(text, n)", "The first n characters.", str_method("head")),
    _text("right(text, n)", "The last n characters.", str_method("tail")),
    _text("lpad(text, length, ['fill'])", "Filled on the left to a length; never cut.", kernels.pad_left),
    _text("replace(text, 'old', 'new')", "With every 'old' replaced.", kernels.replace),
    _text("split_part(text, 'mark', n)", "Part n, from 1 or -1; empty if it has none.", kernels.split_part),
    Function(
        "concat(a, ...)",
        "Joined as text, skipping NULL.",
        partial(operators.join, skip_missing=True),
    ),
    _boolean("starts_with(text, part)", "Whether it starts with the part.", str_method("starts_with")),
    _boolean("ends_with(text, part)", "Whether it ends with the part.", str_method("ends_with")),
    _boolean("contains(text, part)", "Whether it contains the part.", str_method("contains", literal=True)),
    _boolean("regexp_like(text, 'pattern')", "Whether it matches anywhere.", kernels.matches),
]
_PARTS = [
    _number("year(date)", "The calendar year.", lambda date: date.dt.year()),
    _number("quarter(date)", "1 to 4.", lambda date: date.dt.quarter()),
    _number("month(date)", "1 to 12.", lambda date: date.dt.month()),
    _number("week(date)", "The ISO week, 1 to 53.", lambda date: date.dt.week()),
    _number("day(date)", "The day of the month.", lambda date: date.dt.day()),
    _number("day_of_year(date)", "1 to 366.", lambda date: date.dt.ordinal_day()),
    _number("weekday(date)", "Monday is 0 and Sunday 6.", lambda date: date.dt.weekday() - 1),
    _number("hour(date)", "0 to 23.", lambda date: date.dt.hour()),
    _number("minute(date)", "0 to 59.", lambda date: date.dt.minute()),
    _number("second(date)", "0 to 59.", lambda date: date.dt.second()),
    _number("epoch(date)", "Seconds since the start of 1970.", kernels.epoch),
]


def date_part(name: str, date: Term) -> Term:
    parts = {part.name: part for part in _PARTS}
    if name.lower() not in parts:
        raise RecipeError(f"a date has no part {quoted(name)}", hint=f"the parts are {', '.join(parts)}")
    return parts[name.lower()].build(date)


_DATES = [
    *_PARTS,
    Function(
        "date_part('part', date)",
        "Any of the above, by name.",
        lambda name, date: date_part(_fixed_text(name, "'part' in date_part"), date),
    ),
    _date("date_trunc('unit', date)", "The start of its year, month, week ...", kernels.truncate_date),
    _date("make_date(year, month, day)", "A date from three numbers.", kernels.make_date),
]

_GROUPS = {"Numbers": _NUMBERS, "Choices": _CHOICES, "Text": _TEXT, "Dates": _DATES}
FUNCTIONS = {function.name: function for group in _GROUPS.values() for function in group}
_ALIASES = {
    "ceiling": "ceil",
    "pow": "power",
    "ifnull": "coalesce",
    "iif": "if",
    "len": "length",
    "substring": "substr",
    "dayofyear": "day_of_year",
}
LIKE = {
    word: _boolean(f"{word.upper()}(text, 'pattern')", "", partial(kernels.like, any_case=word == "ilike"))
    for word in ("like", "ilike")
}

CLOCK_WORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
_ONE_ROW = "and an expression sees one row alone"
_SAME_OUTPUT = "and the same data must give the same output"
# Functions of other languages, and why they are left out or what to write instead.
_ADVICE = {
    "avg mean median mode count std stddev stddev_pop stddev_samp var variance var_pop var_samp corr "
    "quantile quantile_cont percentile percentile_cont percentile_disc string_agg group_concat array_agg": (
        f"it is an aggregate, {_ONE_ROW}; steps such as scale, impute and frequency are fitted on train"
    ),
    "sum": f"it is an aggregate, {_ONE_ROW}; to add columns, write a + b",
    "min max": f"it is an aggregate, {_ONE_ROW}; within a row, use least(a, b) or greatest(a, b)",
    "lag lead row_number rank dense_rank percent_rank cume_dist ntile first last first_value last_value "
    "nth_value cumsum shift over": f"it is a window over other rows, {_ONE_ROW}",
    "select from exists": f"it starts a subquery, {_ONE_ROW}; the join step reads another table",
    f"now today getdate sysdate {' '.join(CLOCK_WORDS)}": (
        f"it reads the clock, {_SAME_OUTPUT}; write the date out, as in DATE '2024-01-31'"
    ),
    "random rand randn uuid gen_random_uuid newid": f"it gives random values, {_SAME_OUTPUT}",
    "log": "its base differs between dialects of SQL; write ln(x), log10(x) or log2(x)",
    "try_cast safe_cast": "it would not count what it sets to missing; use CAST, with --on-bad-value missing",
    "int float str bool date to_date to_number": "convert with CAST, as in CAST(x AS INTEGER)",
    "datediff date_diff timestampdiff age": "subtract the dates: later - earlier is in days",
    "dateadd date_add date_sub": "add an interval, as in d + INTERVAL '3 days'",
    "isnull isna isnan notnull notna": "write x IS NULL or x IS NOT NULL",
    "dayofweek dow": "weekday(d) counts from Monday, which is 0",
    "regexp_replace": "use the regex_replace step",
    "clip clamp": "write least(greatest(x, low), high), or use the clip step",
    "where": "write if(condition, a, b)",
    "strip": "write trim(text)",
}
UNSUPPORTED = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def find_function(written: str) -> Function:
    name = _ALIASES.get(written.lower(), written.lower())
    if name not in FUNCTIONS:
        hint = UNSUPPORTED.get(name) or did_you_mean(name, FUNCTIONS) or "`prepcli steps derive` lists them"
        raise RecipeError(f"there is no function {quoted(written)}", hint=hint)
    return FUNCTIONS[name]


_OPERATORS = [
    ("x ^ y", "A power; ** is the same."),
    ("-x", "The negative: -2 ^ 2 is -4."),
    ("*  /  %", "True division; % has the sign of the left."),
    ("+  -", "date - date is days; date + 1 is a day on."),
    ("a || b", "Joined as text."),
    ("=  !=  <  <=  >  >=", "Also == and <>."),
    ("x IS [NOT] NULL", "Also IS TRUE and IS FALSE."),
    ("x [NOT] IN (1, 2)", "Whether it is one of these."),
    ("x [NOT] BETWEEN a AND b", "Both ends are included."),
    ("x [NOT] LIKE 'a%'", "% is any text, _ one character."),
    ("x [NOT] ILIKE 'a%'", "The same, in any letter case."),
    ("NOT, AND, OR", "Missing is unknown: NULL OR TRUE is true."),
]
_VALUES = [
    ("age  `1stFlrSF`", "A column; in backticks if not a plain word."),
    ("1.5  'it''s'  TRUE  NULL", "Number, text, boolean and missing value."),
    ("DATE '2024-01-31'", "Also TIMESTAMP '2024-01-31 18:30:00'."),
    ("INTERVAL '3 hours'", "Also INTERVAL 3 DAY, n * INTERVAL '1 month'."),
    ("CASE WHEN c THEN a ELSE b END", "The first WHEN that is true."),
    ("CASE x WHEN 1 THEN a END", "The first WHEN that equals x."),
    ("CAST(x AS NUMBER)", "Also TEXT, BOOLEAN, TIMESTAMP; INTEGER and"),
    ("", "DATE cut off the fraction and the time."),
    ("EXTRACT(year FROM date)", "The same as year(date)."),
]
_RULES = (
    "An expression is SQL over one row: no aggregate, window, subquery, clock or random number. Keywords and "
    "functions may be in any letter case. Arithmetic is in 64-bit floats, and a boolean counts as 0 or 1. "
    "Long whole numbers, such as IDs, are compared and chosen exactly. A missing value gives a missing "
    "result, unless noted. Division by zero, ln(0), overflow and an impossible cast or date are bad values, "
    "except in a branch that is not taken: a / nullif(b, 0) is safe. Below, [x] may be left out, and 'x' "
    "must be fixed text."
)


def manual() -> str:
    """The whole language, in Markdown that also reads well in a terminal."""
    sections = {"Values": _VALUES, "Operators, tightest first": _OPERATORS}
    sections |= {title: [(f.signature, f.doc) for f in group] for title, group in _GROUPS.items()}
    blocks = [textwrap.fill(_RULES, 80)]
    for title, rows in sections.items():
        blocks += [f"### {title}", "\n".join(f"    {syntax:<31}{doc}" for syntax, doc in rows)]
    return "\n\n".join(blocks) + "\n"
