"""The expression language, against SQLite, `math`, `datetime` and plain arithmetic."""

import itertools
import math
import random
import re
import sqlite3
from datetime import datetime, timedelta

import polars as pl
import pytest

from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_NESTING
from prepcli.data.schema import ColumnSchema
from prepcli.expressions.formula import bind, parse
from prepcli.expressions.functions import FUNCTIONS, manual

BAD = "<bad>"
DTYPES = {"number": pl.Float64, "text": pl.String, "date": pl.Datetime("us"), "flag": pl.Int8}
KINDS = {"a": "number", "b": "number", "s": "text", "t": "text", "d": "date", "e": "date", "f": "flag"}
LEAP_DAY = datetime(2024, 2, 29, 23, 10, 5)


def bound(text, kinds, **options):
    return bind(parse(text), {name: ColumnSchema(kind) for name, kind in kinds.items()}, **options)


def run(text, **columns):
    """Each row's result, with BAD for a bad row. Columns have the kinds in KINDS, or else are numbers."""
    formula = bound(text, {name: KINDS.get(name, "number") for name in columns})
    rows = len(next(iter(columns.values()), [None]))
    result, bad = formula.evaluate([read(columns[name], kind) for name, kind in formula.reads], rows)
    assert (len(result), result.dtype) == (rows, DTYPES[formula.kind])
    if formula.kind == "number":
        assert result.is_finite().all()
    if bad is None:
        return result.to_list()
    assert bad.any()
    assert result.filter(bad).is_null().all()
    return [BAD if is_bad else value for value, is_bad in zip(result, bad, strict=True)]


def read(values, kind):
    if kind in ("remainder", "nanoseconds"):
        return pl.Series([0.0] * len(values), dtype=pl.Float64)
    kind = "text" if kind == "string" else kind
    if kind == "date":
        values = [None if isinstance(value, str) else value for value in values]
    return pl.Series(values, dtype=DTYPES[kind], strict=False)


def grid(**choices):
    rows = list(itertools.product(*choices.values()))
    return {name: [row[index] for row in rows] for index, name in enumerate(choices)}


def in_sqlite(text, columns):
    database = sqlite3.connect(":memory:")
    try:
        database.execute("PRAGMA case_sensitive_like = ON")
        database.execute(f"CREATE TABLE data ({', '.join(columns)})")
        marks = ", ".join("?" * len(columns))
        database.executemany(f"INSERT INTO data VALUES ({marks})", zip(*columns.values(), strict=True))
        return [value for (value,) in database.execute(f"SELECT {text} FROM data ORDER BY rowid")]
    finally:
        database.close()


def error_message(text, kinds=KINDS):
    with pytest.raises(RecipeError) as caught:
        bound(text, kinds)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "a + b * 2 - -a",
        "a - b - 1",
        "(a + b) / 7 / 3",
        "a / nullif(b, 0)",
        "a % 2",
        "f + f * a",
        "a = b",
        "a <> b OR a == 1",
        "a < b AND NOT f",
        "NOT a >= b OR f AND b != 0",
        "a <= b AND NULL",
        "a > b OR NULL",
        "a = f",
        "a IS NULL",
        "a + b IS NOT NULL",
        "f IS TRUE",
        "f IS NOT FALSE",
        "a IN (1, -3)",
        "a NOT IN (0, b, 49)",
        "a BETWEEN b AND 1 AND f",
        "a NOT BETWEEN -3 AND b",
        "CASE WHEN a > b THEN a WHEN f THEN b END",
        "case when b = 0 then 0 else a / b end",
        "CASE a WHEN 1 THEN 'one' WHEN b THEN 'same' ELSE 'other' END",
        "coalesce(a, b, -1)",
        "IfNull(f, a)",
        "iif(a > b, a, f)",
        "abs(a) * sign(b)",
        "round(b)",
        "round(a / 7, 2)",
        "CAST(b AS INTEGER)",
    ],
)
def test_numbers_and_logic_agree_with_sqlite(text):
    columns = grid(a=[None, -3.0, 0.0, 1.0, 49.0], b=[None, -2.5, 0.0, 0.5, 1.0, 49.0], f=[None, 0, 1])
    assert run(text, **columns) == in_sqlite(text, columns)


@pytest.mark.parametrize(
    "text",
    [
        "s || '-' || t",
        "s = t",
        "s < t",
        "s IN ('it''s', 'Zoë', 's')",
        "s LIKE 'a%'",
        "s LIKE 'a.c'",
        "s NOT LIKE '_o_'",
        "s LIKE '%(%'",
        "length(s)",
        "trim(s) || ltrim(s, 'a ') || rtrim(s, 'c')",
        "substr(s, a)",
        "substr(s, a, 2)",
        "replace(s, '.', '$0')",
        "replace(s, '', 'x')",
        "coalesce(s, t, 's')",
        "nullif(s, t)",
    ],
)
def test_text_agrees_with_sqlite(text):
    words = [None, "", "abc", "a.c", "a\nc", " Abc ", "it's", "Zoë", "f(x)"]
    columns = grid(s=words, t=[None, "abc"], a=[None, -9, -2, 0, 1, 3, 9])
    assert run(text, **columns) == in_sqlite(text, columns)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("ln", math.log),
        ("abs", abs),
        *((name, getattr(math, name)) for name in ["floor", "ceil", "trunc", "sqrt", "cbrt", "exp", "expm1"]),
        *((name, getattr(math, name)) for name in ["log10", "log2", "log1p", "sin", "cos", "tan", "tanh"]),
        *((name, getattr(math, name)) for name in ["asin", "acos", "atan", "radians", "degrees"]),
    ],
)
def test_a_function_agrees_with_math_and_is_bad_where_math_raises(name, reference):
    def expected(x):
        try:
            return pytest.approx(reference(x), rel=1e-14, abs=0)
        except (ValueError, OverflowError):
            return BAD

    values = [-1000.0, -1.0, -0.3, 0.0, 1e-12, 0.5, 1.0, 8.0, 1000.0]
    assert run(f"{name}(a)", a=[*values, None]) == [*map(expected, values), None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 / 2", 0.5),
        ("-2 ^ 2", -4),
        ("2 ^ 3 ^ 2", 512),
        ("2 ** -1 * 3", 1.5),
        ("power(2, 10) + mod(-7.5, 2)", 1022.5),
        ("NULL ^ 0", None),
        ("1.5e3 + .5 + 2.", 1502.5),
        ("4294967296 * 4294967296", 2.0**64),
        ("floor(log10(1000))", 3),
        ("atan2(1, -1) / pi()", 0.75),
        ("round(1250, -2)", 1300),
        ("round(0.49999999999999994)", 0),
        ("round(1e300, 20)", 1e300),
        ("least(3, NULL, 2)", 2),
        ("greatest('pear', 'apple')", "pear"),
        ("greatest(9, '10')", 10),
        ("'n' || 1 + 2 || TRUE", "n3true"),
        ("concat('a', NULL, 1.5, DATE '2024-01-31')", "a1.52024-01-31"),
        ("CAST(0 * -1 AS TEXT)", "0"),
        ("upper('é') || lower('É')", "Éé"),
        ("'e\u0301' = 'é'", 1),
        ("'ÉCOLE' ILIKE 'éc%'", 1),
        ("left('Zoë!', 3) || right('Zoë!', 2)", "Zoëë!"),
        ("lpad(501, 5, '0')", "00501"),
        ("split_part('a.b.c', '.', 2) || split_part('a.b.c', '.', -1) || split_part('a', '.', 2)", "bc"),
        ("starts_with('^a', '^') AND ends_with('a$', '$') AND NOT contains('abc', '.')", 1),
        (r"regexp_like('ab12', '\d{2}$')", 1),
        ("CAST(' $1,200.50 ' AS DOUBLE PRECISION)", 1200.5),
        ("CAST('Yes' AS BOOLEAN) AND CAST(2 AS FLAG)", 1),
        ("CAST('2024-02-29 23:10:05' AS TIMESTAMP)", LEAP_DAY),
        ("CAST('2024-02-29 23:10:05' AS DATE)", datetime(2024, 2, 29)),
        ("CAST(20240229 AS DATE)", datetime(2024, 2, 29)),
        ("make_date(2024, 2, 29)", datetime(2024, 2, 29)),
        ("DATE '2024-01-31' + INTERVAL '3 hours'", datetime(2024, 1, 31, 3)),
        ("DATE '2024-01-31' + INTERVAL 1 MONTH", datetime(2024, 2, 29)),
        ("DATE '2024-02-29' - INTERVAL '1' YEAR", datetime(2023, 2, 28)),
        ("NULL", None),
    ],
)
def test_a_constant_fills_every_row(text, expected):
    assert run(text, a=[1, 2, 3]) == [expected] * 3
    assert run(text, a=[]) == []


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("d + a * INTERVAL '1 hour'", lambda d: d + timedelta(hours=2.5)),
        ("INTERVAL 3 DAY + d", lambda d: d + timedelta(days=3)),
        ("d - interval '1 week 30 minutes' / 2", lambda d: d - timedelta(weeks=1, minutes=30) / 2),
        ("d - a", lambda d: d - timedelta(days=2.5)),
        ("d - '2024-01-01'", lambda d: (d - datetime(2024, 1, 1)) / timedelta(days=1)),
        ("d >= '2024-02-29'", lambda d: d >= datetime(2024, 2, 29)),
        ("d IN ('2023-01-01', '2020-01-01')", lambda d: d == datetime(2023, 1, 1)),
        ("least(d, '2024-01-01')", lambda d: min(d, datetime(2024, 1, 1))),
        ("year(d) * 10000 + month(d) * 100 + day(d)", lambda d: int(d.strftime("%Y%m%d"))),
        ("hour(d) * 10000 + minute(d) * 100 + second(d)", lambda d: int(d.strftime("%H%M%S"))),
        ("weekday(d)", datetime.weekday),
        ("EXTRACT(WEEK FROM d)", lambda d: d.isocalendar().week),
        ("date_part('quarter', d)", lambda d: (d.month + 2) // 3),
        ("day_of_year(d)", lambda d: d.timetuple().tm_yday),
        ("epoch(d)", lambda d: (d - datetime(1970, 1, 1)).total_seconds()),
        ("date_trunc('month', d)", lambda d: datetime(d.year, d.month, 1)),
        ("date_trunc('week', d)", lambda d: datetime(d.year, d.month, d.day) - timedelta(d.weekday())),
    ],
)
def test_dates_agree_with_datetime(text, reference):
    days = [LEAP_DAY, datetime(2023, 1, 1), datetime(1969, 12, 31, 6)]
    expected = [*map(reference, days), datetime(2024, 1, 1) if text.startswith("least") else None]
    assert run(text, d=[*days, None], a=[2.5] * 4) == expected


@pytest.mark.parametrize(
    "text",
    [
        "1 / b",
        "b / b",
        "1 % b",
        "1 / (1 / b)",
        "b ^ -1",
        "(b - 1) ^ 0.5",
        "exp(ln(b))",
        "1e308 * (2 - b)",
        "1 / b > 0",
        "1 / b IS NULL",
        "coalesce(1 / b, 0)",
        "least(1 / b, 5)",
        "concat(1 / b, 'x')",
        "1 / b + NULL",
        "b = 0 AND 1 / b > 1",
        "NULL AND 1 / b > 1",
        "1 / b IS NULL OR b = 5",
        "CASE WHEN 1 / b > 1 THEN 1 ELSE 2 END",
        "CASE WHEN b = 0 THEN ln(b) ELSE 2 END",
        "CAST(if(b = 0, 'many', '3') AS NUMBER)",
        "CAST(if(b = 0, 'inf', '3') AS NUMBER)",
        "CAST(if(b = 0, 'maybe', 'true') AS FLAG)",
        "CAST(if(b = 0, '2023-02-29', '2024-02-29') AS DATE)",
        "CAST(if(b = 0, '01/02/2024', '13/02/2024') AS DATE)",
        "make_date(2023 + b, 2, 29)",
        "DATE '2024-01-01' + (1 - b) * 1e7",
        "DATE '2024-01-01' + (1 - b) * 1e30",
        "DATE '2024-01-01' + (1 - b) * INTERVAL '9000 years'",
        "DATE '2024-01-01' + (1 + b) / 2 * INTERVAL '1 month'",
        "substr('abc', 1, b - 1)",
        "left('abc', (1 + b) / 2)",
        "split_part('a b', ' ', b)",
    ],
)
def test_a_failure_at_any_depth_makes_that_row_bad(text):
    assert [value == BAD for value in run(text, b=[0, 1])] == [True, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CASE WHEN b = 0 THEN 0 ELSE 4 / b END", [0, 2]),
        ("CASE WHEN b = 0 THEN 0 WHEN 4 / b > 1 THEN 1 END", [0, 1]),
        ("if(b > 0, log2(b), NULL)", [None, 1]),
        ("4 / nullif(b, 0)", [None, 2]),
        ("b <> 0 AND 4 / b > 1", [0, 1]),
        ("4 / b > 9 OR b = 0", [1, 0]),
        ("coalesce(b, 1 / b)", [0, 2]),
        ("CASE WHEN s = 'many' THEN 9 ELSE CAST(s AS NUMBER) END", [9, 3]),
    ],
)
def test_a_branch_not_taken_may_fail(text, expected):
    assert run(text, b=[0, 2], s=["many", "3"]) == expected


def test_an_infinite_value_is_bad_and_a_missing_one_is_not():
    assert run("1 / a", a=[math.inf, None, 2]) == [BAD, None, 0.5]


def test_a_number_column_is_a_condition_where_it_is_0_or_1():
    assert run("NOT a", a=[0, 1, None, 2]) == [1, 0, None, BAD]
    assert bound("a", KINDS, as_condition=True).kind == "flag"


def test_nested_replacements_cannot_fill_the_memory():
    wide = "x" * 5000
    assert run(f"length(replace(replace(s, 'x', '{wide}'), 'x', '{wide}'))", s=["x", "y"]) == [BAD, 1]


@pytest.mark.parametrize(
    "text",
    [
        "a / 49",
        "a / b",
        "a % 0.1",
        "a ^ b",
        "a ^ 3 + a ^ 0.5",
        "exp(b) * ln(a) + sin(a) / tanh(b) - log10(a)",
        "round(a / 3, 2)",
        "d + a / 7 - d",
    ],
)
def test_a_row_is_the_same_alone_as_in_a_batch(text):
    rng = random.Random(0)
    a = [49.0, *(rng.uniform(0, 100) for _ in range(39))]
    b = [49.0, *[0.5, 2.0, 3.0, -1.0, 7.0, 0.0] * 6, None, 0.1, 10.0]
    alone = [run(text, a=[x], b=[y], d=[LEAP_DAY])[0] for x, y in zip(a, b, strict=True)]
    assert repr(run(text, a=a, b=b, d=[LEAP_DAY] * 40)) == repr(alone)


def test_division_by_a_constant_is_true_division():
    assert run("a / 49", a=list(range(200))) == [n / 49 for n in range(200)]


@pytest.mark.parametrize(
    ("text", "reads", "kind"),
    [
        ("s * b + a", "s:number b:number a:number", "number"),
        ("year(s)", "s:date", "number"),
        ("s + INTERVAL '1 day'", "s:date", "date"),
        ("d - s", "d:date s:date", "number"),
        ("left(a, 2)", "a:text", "text"),
        ("length(a) + a", "a:text a:number", "number"),
        ("s > 5", "s:number", "flag"),
        ("s = t", "s:text t:text", "flag"),
        ("s = TRUE", "s:flag", "flag"),
        ("f = 'true'", "f:flag", "flag"),
        ("a = '1.0'", "a:number", "flag"),
        ("a = 'X9'", "a:text", "flag"),
        (f"a = '{'1' * 31}'", "a:text", "flag"),
        ("a IN (1, 'X9')", "a:number a:text", "flag"),
        ("coalesce(a, 'unknown')", "a:text", "text"),
        ("coalesce(a, '0')", "a:number", "number"),
        ("coalesce(a, '00000')", "a:text", "text"),
        ("coalesce(s, a)", "s:text a:text", "text"),
        ("coalesce(s, 0) + 1", "s:number", "number"),
        ("coalesce(d, '2024-01-01')", "d:date", "date"),
        ("coalesce(d, 'never')", "d:date", "text"),
        ("coalesce(f, FALSE)", "f:flag", "flag"),
        ("coalesce(f, 0.5)", "f:flag", "number"),
    ],
)
def test_columns_are_read_as_the_type_that_is_needed(text, reads, kind):
    formula = bound(text, KINDS)
    found = " ".join(
        f"{name}:{how}" for name, how in formula.reads if how not in ("remainder", "nanoseconds")
    )
    assert (found.replace("string", "text"), formula.kind) == (reads, kind)


def test_columns_are_listed_in_order_of_first_use():
    text = "CASE WHEN end > date THEN größe ELSE उम्र + `1st` + `a``b` + year + interval + end END"
    assert parse(text).columns == ["end", "date", "größe", "उम्र", "1st", "a`b", "year", "interval"]


def test_names_are_not_patterns_and_text_is_not_a_name():
    assert run("`^a$` - `*`", **{"a": [1], "^a$": [20], "*": [3]}) == [17]
    assert run("if(a > 0, 'a', '*')", a=[1, 0]) == ["a", "*"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a - avg(a)", ["avg", "aggregate"]),
        ("COUNT(*)", ["COUNT", "aggregate"]),
        ("max(a, b)", ["max", "greatest"]),
        ("lag(a) OVER (ORDER BY d)", ["lag", "window"]),
        ("abs(a) OVER ()", ["OVER", "window"]),
        ("a IN (SELECT a FROM t)", ["SELECT", "subquery"]),
        ("a IN (FROM 'f.csv')", ["FROM", "subquery"]),
        ("now() - d", ["now", "clock"]),
        ("CURRENT_DATE", ["CURRENT_DATE", "clock"]),
        ("random()", ["random", "random values"]),
        ("log(a)", ["ln(x)", "log10(x)"]),
        ("sqr(a)", ["sqr", 'did you mean "sqrt"']),
        ("round()", ["round(x, [digits])"]),
        ("a + 1st", ['"1st"', "backticks"]),
        ("1stFlrSF", ["`1stFlrSF`"]),
        ("a b", ['"b"', "backticks"]),
        ('s = "red"', ["'red'", "`red`"]),
        ("s = 'red", ["never closed"]),
        ("(a + b", ["never closed"]),
        ("CASE WHEN f THEN 1", ["END"]),
        ("a + in", ["`in`"]),
        (" ", ["empty"]),
        ("a > 1 & b > 1", ["AND"]),
        ("f && f", ["AND"]),
        ("f | f", ["OR"]),
        ("a // b", ["floor"]),
        ("a --b", ["comments"]),
        ("a is None", ["IS NULL"]),
        ("a = NULL", ["IS NULL"]),
        ("a NOT IN (1, NULL)", ["IS NULL"]),
        ("0 < a < 1", ["BETWEEN"]),
        ("a if f else b", ["if(condition"]),
        ("1e999", ["too large"]),
        ("a = " + "1" * 31, ["digits", "quotes"]),
        ("'\ud800'", ["Unicode"]),
        ("a + 'many'", ["number", "many"]),
        ("d * 2", ['date column "d"']),
        ("d > 2020", ["DATE '"]),
        ("d > '01/02/2024'", ["01/02/2024", "ISO"]),
        ("DATE '2023-02-29'", ["2023-02-29"]),
        ("TIMESTAMP '2024-01-01 10:00+02:00'", ["offset"]),
        ("d + INTERVAL '3 moons'", ["moons"]),
        ("d + INTERVAL '1 month 2 days'", ["one by one"]),
        ("d - e > INTERVAL '1 day'", ["number of days"]),
        ("INTERVAL '1 day'", ["add it to a date"]),
        ("s AND f", ['text column "s"']),
        ("lower(s) = 1", ["CAST"]),
        ("coalesce(d, a)", ['"d"', '"a"']),
        ("CAST(a AS numbr)", ['"number"']),
        ("round(a, 1.5)", ["whole"]),
        ("s LIKE t", ["fixed text"]),
        ("regexp_like(s, '(')", ["unclosed group"]),
        ("date_trunc('eon', d)", ["eon"]),
        ("EXTRACT(eon FROM d)", ["eon"]),
    ],
)
def test_a_mistake_is_named(text, words):
    message = error_message(text)
    assert [word for word in words if word not in message] == [], message


def test_a_column_must_be_known_and_plain():
    assert 'did you mean "income"' in error_message("incme", {"income": "number"})
    assert "nested" in error_message("tags IS NULL", {"tags": "other"})


def test_nesting_and_length_are_limited():
    assert run("abs(" * MAX_NESTING + "a" + ")" * MAX_NESTING, a=[-2]) == [2]
    assert f"{MAX_NESTING} levels" in error_message("(" * 5000 + "a" + ")" * 5000)
    assert f"{MAX_NESTING} levels" in error_message("CASE WHEN f THEN " * 40 + "a" + " END" * 40)
    assert "too long" in error_message("a + " * 100_000 + "a")


def test_long_expressions_work():
    columns = {f"x{n}": [n, 1] for n in range(2000)}
    assert run(" + ".join(columns), **columns) == [1999 * 2000 / 2, 2000]
    branches = " ".join(f"WHEN {n} THEN 1 / {n}" for n in range(300))
    assert run(f"CASE a {branches} END", a=[0, 4, 299, 300]) == [BAD, 0.25, 1 / 299, None]
    assert run("NOT " * 1501 + "f", f=[0, 1]) == [1, 0]


def test_an_operand_that_is_used_twice_is_worked_out_once():
    # Otherwise this would take 2 ^ 32 steps.
    assert run("nullif(" * MAX_NESTING + "a" + ", 0)" * MAX_NESTING, a=[0, 3]) == [None, 3]


def test_the_manual_lists_every_function_within_80_columns():
    text = manual()
    assert max(map(len, text.splitlines())) <= 80
    assert [name for name in FUNCTIONS if not re.search(rf"^ +{name}\(.*\) +\S", text, re.MULTILINE)] == []


ATOMS = [*KINDS, "0", "2", "-1", "0.5", "1e308", "NULL", "TRUE", "''", "'x'", "'7'", "'day'", "'2024-01-31'"]
ATOMS += ["DATE '0001-01-01'", "INTERVAL '1 hour'", "INTERVAL 1 MONTH"]
TEMPLATES = [
    f"(@ {symbol} @)" for symbol in ["+", "-", "*", "/", "%", "^", "||", "=", "<", "AND", "OR", "LIKE"]
]
TEMPLATES += ["(- @)", "(NOT @)", "(@ IS NULL)", "(@ IN (@, @))", "(@ BETWEEN @ AND @)"]
TEMPLATES += ["CASE WHEN @ THEN @ ELSE @ END", "CASE @ WHEN @ THEN @ END"]
TEMPLATES += [f"CAST(@ AS {name})" for name in ["INT", "TEXT", "DATE", "FLAG"]]
CALLS = [f"{name}({', '.join('@' * len(entry.parameters))})" for name, entry in FUNCTIONS.items()]
AWKWARD = {
    "a": [0, -1e308, 2.5, None, 3],
    "b": [0, 1e308, None, 5e-324, -2],
    "s": ["", "é(", None, "7", "x y"],
    "t": [None, "x", "1e999", "", "%"],
    "d": [datetime.min, datetime.max, None, LEAP_DAY, LEAP_DAY],
    "e": [datetime.max, None, LEAP_DAY, datetime.min, LEAP_DAY],
    "f": [0, 1, None, 1, 0],
}


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(ATOMS)
    template = rng.choice(rng.choice([TEMPLATES, CALLS]))
    return re.sub("@", lambda _: random_expression(rng, depth - 1), template)


def test_any_expression_is_rejected_or_gives_each_row_its_own_result():
    rng, accepted = random.Random(0), 0
    for _ in range(600):
        text = random_expression(rng, 3)
        if rng.random() < 0.2:
            cut = rng.randrange(len(text))
            text = text[:cut] + rng.choice("'`(),. 1\\\0") + text[cut + 1 :]
        try:
            bound(text, KINDS)
        except RecipeError:
            continue
        accepted += 1
        row = rng.randrange(5)
        alone = run(text, **{name: values[row : row + 1] for name, values in AWKWARD.items()})
        assert repr(alone[0]) == repr(run(text, **AWKWARD)[row]), text
    assert accepted > 150
