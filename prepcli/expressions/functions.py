"""The table of functions, and the manual that is generated from it."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from prepcli.data.errors import RecipeError
from prepcli.data.messages import counted, did_you_mean, quoted
from prepcli.expressions import kernels, operators
from prepcli.expressions.operators import convert
from prepcli.expressions.terms import DTYPES, Constant, Kernel, Term, TermKind, fallible, infallible
from prepcli.expressions.tokens import FUNCTION_HINTS


@dataclass(frozen=True)
class Function:
    """In a signature, [x] may be left out, 'x' is fixed text, and ... stands for any number more."""

    signature: str
    doc: str
    build: Callable[..., Term]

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


# A parameter's name gives its kind. Any other is a number.
_KINDS: dict[str, TermKind] = {"text": "text", "part": "text", "date": "date"}
_WHOLE = frozenset({"digits", "start", "length", "n", "year", "month", "day"})


def from_kernel(signature: str, doc: str, kind: TermKind, kernel: Kernel) -> Function:
    """A function that gives a missing value for a missing argument. Parameter names give argument types."""

    def build(*arguments: Term) -> Term:
        fixed: dict[int, str] = {}
        operands = []
        for index, (written, argument) in enumerate(zip(entry.parameters, arguments, strict=False)):
            parameter = written.strip("[]")
            if parameter.startswith("'"):
                fixed[index] = operators.fixed_text(argument, f"{parameter} in {entry.name}")
            else:
                operand = convert(argument, _KINDS.get(parameter, "number"), entry.name)
                operands.append(_whole(operand, parameter, entry.name) if parameter in _WHOLE else operand)

        def run(*series: pl.Series) -> pl.Series:
            rest = iter(series)
            values = [fixed[index] if index in fixed else next(rest) for index in range(len(arguments))]
            return kernel(*values).cast(DTYPES[kind])

        if fixed:  # A trial run, so that a wrong pattern or unit fails before any data is read.
            kinds = [operand.kind for operand in operands]
            run(*(pl.Series([0]).cast(pl.Int64 if kind == "number" else DTYPES[kind]) for kind in kinds))
        return fallible(kind, run, *operands)

    entry: Function = Function(signature, doc, build)
    return entry


def _whole(term: Term, parameter: str, name: str) -> Term:
    if isinstance(term, Constant) and isinstance(term.value, float) and not term.value.is_integer():
        raise RecipeError(f"{parameter} in {name} must be a whole number, not {term.value}")
    return fallible("number", kernels.whole, term)


def _math(name: str, doc: str, function: np.ufunc) -> Function:
    return from_kernel(f"{name}(x)", doc, "number", kernels.from_numpy(function))


def _part(name: str, doc: str, kernel: Kernel) -> Function:
    return from_kernel(f"{name}(date)", doc, "number", kernel)


def _text(signature: str, doc: str, kernel: Kernel) -> Function:
    return from_kernel(signature, doc, "text", kernel)


def _concat(*parts: Term) -> Term:
    return infallible("text", kernels.join_present, *(convert(p, "text", "concat") for p in parts))


_NUMBERS = [
    _math("abs", "The size, without the sign.", np.abs),
    _math("sign", "-1, 0 or 1.", np.sign),
    from_kernel("round(x, [digits])", "Halves go away from zero.", "number", kernels.round_half_away),
    _math("floor", "Rounded down.", np.floor),
    _math("ceil", "Rounded up.", np.ceil),
    _math("trunc", "Rounded towards zero.", np.trunc),
    from_kernel("mod(x, y)", "The same as x % y.", "number", kernels.remainder),
    from_kernel("power(x, y)", "The same as x ^ y.", "number", kernels.power),
    _math("sqrt", "The square root.", np.sqrt),
    _math("cbrt", "The cube root.", np.cbrt),
    _math("exp", "e ^ x.", np.exp),
    _math("expm1", "e ^ x - 1, precise near zero.", np.expm1),
    _math("ln", "The natural logarithm.", np.log),
    _math("log10", "The logarithm to base 10.", np.log10),
    _math("log2", "The logarithm to base 2.", np.log2),
    _math("log1p", "ln(1 + x), precise near zero.", np.log1p),
    _math("sin", "The sine of x radians.", np.sin),
    _math("cos", "The cosine of x radians.", np.cos),
    _math("tan", "The tangent of x radians.", np.tan),
    _math("asin", "The inverse sine, in radians.", np.arcsin),
    _math("acos", "The inverse cosine, in radians.", np.arccos),
    _math("atan", "The inverse tangent, in radians.", np.arctan),
    from_kernel(
        "atan2(y, x)", "The angle of the point, in radians.", "number", kernels.from_numpy(np.arctan2)
    ),
    _math("tanh", "The hyperbolic tangent.", np.tanh),
    _math("radians", "Degrees to radians.", np.radians),
    _math("degrees", "Radians to degrees.", np.degrees),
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
    _text("lower(text)", "In small letters.", lambda text: text.str.to_lowercase()),
    _text("upper(text)", "In capitals.", lambda text: text.str.to_uppercase()),
    _text(
        "trim(text, ['set'])",
        "Without outer spaces, or these characters.",
        lambda t, *c: t.str.strip_chars(*c),
    ),
    _text("ltrim(text, ['set'])", "Trimmed at the start.", lambda t, *c: t.str.strip_chars_start(*c)),
    _text("rtrim(text, ['set'])", "Trimmed at the end.", lambda t, *c: t.str.strip_chars_end(*c)),
    from_kernel("length(text)", "The number of characters.", "number", lambda text: text.str.len_chars()),
    _text("substr(text, start, [length])", "The first character is 1, the last -1.", kernels.substring),
    _text("left(text, n)", "The first n characters.", kernels.left),
    _text("right(text, n)", "The last n characters.", kernels.right),
    _text("lpad(text, length, ['fill'])", "Filled on the left to a length; never cut.", kernels.pad_left),
    _text("replace(text, 'old', 'new')", "With every 'old' replaced.", kernels.replace),
    _text("split_part(text, 'mark', n)", "Part n, from 1 or -1; empty if it has none.", kernels.split_part),
    Function("concat(a, ...)", "Joined as text, skipping NULL.", _concat),
    from_kernel("starts_with(text, part)", "Whether it starts with the part.", "flag", kernels.starts_with),
    from_kernel("ends_with(text, part)", "Whether it ends with the part.", "flag", kernels.ends_with),
    from_kernel("contains(text, part)", "Whether it contains the part.", "flag", kernels.contains),
    from_kernel("regexp_like(text, 'pattern')", "Whether it matches anywhere.", "flag", kernels.matches),
]
_PARTS = [
    _part("year", "The calendar year.", lambda date: date.dt.year()),
    _part("quarter", "1 to 4.", lambda date: date.dt.quarter()),
    _part("month", "1 to 12.", lambda date: date.dt.month()),
    _part("week", "The ISO week, 1 to 53.", lambda date: date.dt.week()),
    _part("day", "The day of the month.", lambda date: date.dt.day()),
    _part("day_of_year", "1 to 366.", lambda date: date.dt.ordinal_day()),
    _part("weekday", "Monday is 0 and Sunday 6.", lambda date: date.dt.weekday() - 1),
    _part("hour", "0 to 23.", lambda date: date.dt.hour()),
    _part("minute", "0 to 59.", lambda date: date.dt.minute()),
    _part("second", "0 to 59.", lambda date: date.dt.second()),
    _part("epoch", "Seconds since the start of 1970.", kernels.epoch),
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
        lambda name, date: date_part(operators.fixed_text(name, "'part' in date_part"), date),
    ),
    from_kernel(
        "date_trunc('unit', date)", "The start of its year, month, week ...", "date", kernels.truncate_date
    ),
    from_kernel("make_date(year, month, day)", "A date from three numbers.", "date", kernels.make_date),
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


def find_function(name: str) -> Function:
    function = FUNCTIONS.get(_ALIASES.get(name, name))
    if function is None:
        hint = (
            FUNCTION_HINTS.get(name) or did_you_mean(name, FUNCTIONS) or "`prepcli steps derive` lists them"
        )
        raise RecipeError(f"there is no function {quoted(name)}", hint=hint)
    return function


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
