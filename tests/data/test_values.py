"""Numbers and dates against Python's own, and the rule that no cell's reading depends on its neighbours."""

import random
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest

from prepcli.data.schema import ColumnSchema
from prepcli.data.values.dates import check_format, parse_dates
from prepcli.data.values.parse import read_categories, read_dates, read_keys, read_numbers
from prepcli.data.values.read_as import for_output
from prepcli.data.values.type_inference import TypeCounts, count_text_types, count_types, infer_schema

NUMBER = ColumnSchema("number")
DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y%m%d"),
    *("{a}/{b}/%Y", "{a}.{b}.%Y", "{a}-{b}-%Y", "{a}/{b}/%y"),
]
CLOCKS = ["", "", " %H:%M", " %H:%M:%S", "T%H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %H:%M:%S%z"]


def formatted_number(rng, mark):
    """A cell and its value."""
    value = Decimal(rng.randrange(10 ** rng.randint(1, 12))).scaleb(-rng.choice([0, 0, 1, 2, 3, 6]))
    thousands = rng.choice(["", "", "," if mark == "point" else ".", " ", "\xa0", "\u202f", "'"])
    text = f"{value:,f}".translate({ord(","): thousands, ord("."): "." if mark == "point" else ","})
    dress = rng.choice(["{}", "{}", "${}", "{} €", "£ {}", "{}%", "{} %", "{}E-3"])
    if "E" in dress or "%" in dress:
        value = value.scaleb(-3 if "E" in dress else -2)
    sign = rng.choice(["{}", "{}", "-{}", "−{}", "({})"])
    return sign.format(dress.format(text)), float(value if sign == "{}" else -value)


def formatted_date(rng, order):
    """A cell and its time in UTC."""
    a, b = ("%d", "%m") if order == "day-first" else ("%m", "%d")
    format = rng.choice(DATE_FORMATS).format(a=a, b=b) + rng.choice(CLOCKS)
    zone = timezone(timedelta(minutes=rng.choice([0, 60, -300, 330])))
    moment = datetime(1970, 1, 1, tzinfo=zone) + timedelta(microseconds=rng.randrange(3 * 10**15))
    text = moment.strftime(format)
    read = datetime.strptime(text, format)
    return text, read.replace(tzinfo=None) - (read.utcoffset() or timedelta())


def mangled(rng, text):
    at = rng.randrange(len(text))
    return (text[:at] + rng.choice([*" +-0169.,/:eT", ""]) + text[at + rng.randrange(2) :]).strip() or "x"


def outcomes(parsed):
    ambiguous = parsed._replace(bad_values=parsed.ambiguities())
    return list(zip(parsed.values.to_list(), parsed.bad_rows(), ambiguous.bad_rows(), strict=True))


def inferred(*blocks):
    found = TypeCounts()
    for cells in blocks:
        found.add(count_text_types(pl.Series(cells, dtype=pl.String), ColumnSchema("text"), "point")[0])
    return infer_schema(found, ColumnSchema("text"), None)


@pytest.mark.parametrize("mark", ["point", "comma"])
def test_numbers_are_what_decimal_says(mark):
    rng = random.Random(1)
    cells, values = zip(*(formatted_number(rng, mark) for _ in range(5000)), strict=True)
    assert read_numbers(pl.Series(cells), NUMBER, mark).values.to_list() == list(values)
    plain = for_output(pl.Series(cells), NUMBER, mark, "csv").values
    assert list(map(float, plain)) == list(values)


@pytest.mark.parametrize("order", ["day-first", "month-first"])
def test_dates_are_what_strptime_says(order):
    rng = random.Random(2)
    cells, values = zip(*(formatted_date(rng, order) for _ in range(5000)), strict=True)
    schema = ColumnSchema("date", dates=order, timezone="UTC", naive_times="utc", years_from=1969)
    assert read_dates(pl.Series(cells), schema, "point").values.to_list() == list(values)


@pytest.mark.parametrize(
    "format",
    [
        *("%Y-%m-%d %H:%M:%S.%f", "%d/%m/%y %H:%M:%S,%f", "%Y%m%d%H%M%S%f", "%y%m%d", "%Y.%j", "%G-W%V-%u"),
        *(
            "[%d/%b/%Y:%H:%M:%S %z]",
            "%a %b %d %H:%M:%S %z %Y",
            "%z %Y %B %d %I:%M %p",
            "%Y %U %w",
            "%Y %W %a",
        ),
        *("%Y-%m-%d %H:%M %p", "%Y/%m/%d %I", "%Y年%m月%d日 (%H%%)", "%c", "%x %X", "%A, %d.%m.%Y", "%m+%Y"),
    ],
)
def test_a_format_means_what_it_does_in_strptime(format):
    rng = random.Random(format)
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 60, -420, 330)]
    moments = (
        datetime(1969, 1, 9, tzinfo=rng.choice(zones)) + timedelta(milliseconds=rng.randrange(3 * 10**12))
        for _ in range(300)
    )
    cells = [moment.strftime(format) for moment in moments]
    cells = [cell.rstrip("0") if "%f" in format and cell[-4] != "0" else cell for cell in cells]
    expected = [datetime.strptime(cell, format) for cell in cells]
    found = parse_dates(pl.Series(cells), format)
    assert found.day_first.to_list() == [moment.replace(tzinfo=None) for moment in expected]
    offsets = [moment.tzinfo and moment.utcoffset().total_seconds() // 60 for moment in expected]
    assert found.offset.to_list() == offsets


@pytest.mark.parametrize(
    ("format", "cell", "moment", "offset"),
    [
        ("%Y-%m-%d %H:%M %Z", "2024-01-02 10:00 UTC", datetime(2024, 1, 2, 10), 0),
        ("%Y-%m-%d %H:%M %Z", "2024-01-02 10:00 EST", None, None),
        ("%Y-%m-%d %H:%M %z (%Z)", "2024-01-02 10:00 -0500 (EST)", datetime(2024, 1, 2, 10), -300),
        ("%s", "86461", datetime(1970, 1, 2, 0, 1, 1), None),
        ("%-d/%-m/%Y %T%.f", "2/1/2024 10:00:00.25", datetime(2024, 1, 2, 10, 0, 0, 250_000), None),
    ],
)
def test_zone_names_and_other_libraries_directives(format, cell, moment, offset):
    found = parse_dates(pl.Series([cell]), format)
    assert (found.day_first[0], found.offset[0]) == (moment, offset)


def test_cells_as_long_as_the_first_date_need_its_shape():
    """Polars' own parser would take the signs and the padding."""
    cells = ["2024-01-02", None, "2024-+1-02", "+024-01-02", "2024-01-é", "2024-01-020", "1999-12-31"]
    found = parse_dates(pl.Series(cells), None).day_first.to_list()
    assert found == [datetime(2024, 1, 2), *[None] * 5, datetime(1999, 12, 31)]


@pytest.mark.parametrize("format", ["%Y-%Q", "%Y-%U", "%Y-%V-%u", "%", "ymd"])
def test_an_unsupported_format_is_rejected(format):
    with pytest.raises(ValueError, match="must"):
        check_format(format)


@pytest.mark.parametrize("mark", ["point", "comma", "either", "undecided"])
@pytest.mark.parametrize("read_as", ["number", "csv", "int64", "float64"])
def test_a_number_reads_alike_alone_and_among_others(mark, read_as):
    def read(cells):
        if read_as == "number":
            return outcomes(read_numbers(pl.Series(cells), NUMBER, mark))
        schema, format = (NUMBER, "csv") if read_as == "csv" else (ColumnSchema("number", read_as), "parquet")
        return outcomes(for_output(pl.Series(cells), schema, mark, format))

    rng = random.Random(3)
    cells = [mangled(rng, formatted_number(rng, rng.choice(["point", "comma"]))[0]) for _ in range(50)]
    cells += ["1", "+5", "007", "-0", "1.", ".5", "1.0", "1e3", "1e999", "inf", "nan", "NA", "1_0", "1,234"]
    cells += ["9007199254740993", "9223372036854775807", "12345678901234567890"]
    assert read(cells) == [read([cell])[0] for cell in cells]


@pytest.mark.parametrize("order", [None, "day-first", "month-first"])
@pytest.mark.parametrize(
    "first", ["2024-01-02", "2024-11-12T10:20:30", "01/02/2024", "11.12.2024 10:20", "01-02-2024 23:59:59"]
)
def test_a_date_reads_alike_whatever_comes_first(first, order):
    rng = random.Random(4)
    cells = [mangled(rng, mangled(rng, first)) for _ in range(3000)]
    schema = ColumnSchema("date", dates=order, timezone="UTC")
    quick, slow = (read_dates(pl.Series([top, *cells]), schema, "point") for top in (first, "x"))
    assert outcomes(quick)[1:] == outcomes(slow)[1:]


@pytest.mark.parametrize(
    "cell", ["2023-02-29", "2024-13-01", "2024-01-01 25:00", "2024-01-01 10:00+99:00", "+024-01-01", "45292"]
)
def test_impossible_dates_are_bad(cell):
    parsed = read_dates(pl.Series(["2024-01-01", cell]), ColumnSchema("date", timezone="UTC"), "point")
    assert parsed.bad_rows().tolist() == [False, True]


@pytest.mark.parametrize(
    ("cells", "kind", "stored"),
    [
        (["1"] * 57 + ["x"] * 3, "text", "text"),
        (["1"] * 58 + ["x"] * 3, "number", "int64"),
        (["1", None, "NA", "?", "#N/A", "none"], "number", "int64"),
        (["1", "2.5"], "number", "float64"),
        (["0", "0.5", "10"], "number", "float64"),
        (["10", "00501"], "text", "text"),
        (["10", "00"], "text", "text"),
        (["12345678901234567890", "1"], "text", "text"),
        (["+4712345678", "+4787654321"], "text", "text"),
        (["True", "false", "NA"], "flag", "boolean"),
        (["2024-01-01"] * 20 + ["soon"], "date", "date"),
        (["2024-01-01", "2024-01-01 10:00"], "date", "time(us)"),
        (["20240102T101112Z", "20240102T1011+0100"], "date", "time(us, UTC)"),
        (["2024-01-01", "2024-01-01T10:00:00.123456789"], "date", "text"),
        (["01/02/2024", "03/04/2024"], "date", "text"),
    ],
)
def test_the_inferred_type_does_not_depend_on_the_blocks(cells, kind, stored):
    for blocks in ([cells], [cells[::-1]], [[cell] for cell in cells]):
        schema = inferred(*blocks)
        assert (schema.type, schema.stored) == (kind, stored)


def test_columns_that_are_counted_together_keep_their_own_counts():
    cells = [
        ["1", "2"],
        ["1.5", None],
        ["007", "3"],
        ["0", "00"],
        ["4", "NA"],
        ["a", "b"],
        ["1,000", "9" * 20],
    ]
    columns = [pl.Series(each, dtype=pl.String) for each in cells]
    for column, (found, values) in zip(
        columns, count_types(columns, ColumnSchema("text"), "point"), strict=True
    ):
        alone, own = count_text_types(column, ColumnSchema("text"), "point")
        assert found == alone
        assert values is own or values.series().equals(own.series())


def test_the_fast_path_for_words_gives_the_same_counts(monkeypatch):
    starts = [
        "",
        "R",
        "US",
        "é",
        "na",
        "N/A",
        "None",
        "inf",
        "Infinity",
        "nan",
        "true",
        "Sept",
        "mon",
        "Friday, ",
        "ſep",
    ]
    ends = [
        "",
        "$5",
        " $5",
        "€",
        "x",
        "5",
        " 3 2021",
        ". 3, 21",
        " 2021",
        "3 May 2021",
        "\n3 2021",
        "-2021",
        "e5",
    ]
    columns = [pl.Series(["word", start + end or None, None]) for start in starts for end in ends]
    quick = [count_text_types(column, ColumnSchema("text"), "point")[0] for column in columns]
    monkeypatch.setattr("prepcli.data.values.type_inference._MAY_BE_TYPED", "")
    assert quick == [count_text_types(column, ColumnSchema("text"), "point")[0] for column in columns]


def test_an_amount_in_another_currency_is_not_kept_in_a_decimal_column():
    schema = ColumnSchema("number", "decimal(10, 2)", currency="$")
    parsed = for_output(pl.Series(["$1.50", "€3"]), schema, "point", "parquet")
    assert outcomes(parsed) == [(Decimal("1.50"), False, False), (None, True, False)]


def test_each_bad_cell_has_its_own_reason():
    parsed = read_numbers(pl.Series(["x", "€3", "1,5", "$2"]), ColumnSchema("number", currency="$"), "point")
    assert {bad.reason: bad.rows.nonzero()[0].tolist() for bad in parsed.bad_values} == {
        "is not a finite number": [0],
        "is not an amount in $, the column's currency": [1],
        "has a decimal comma": [2],
    }


def test_a_key_does_not_depend_on_other_ambiguous_cells():
    schema = ColumnSchema("date", dates="day-first", timezone="Europe/Paris")
    alone = read_keys(pl.Series(["2024-01-02 10:00"]), schema, "point")
    beside = read_keys(pl.Series(["2024-01-02 10:00", "01/02/45"]), schema, "point")
    assert alone.values[0] == beside.values[0]


def test_long_numbers_with_a_plus_stay_distinct_categories():
    cells = pl.Series(["+12345678901234567", "+12345678901234568", "12345678901234567"])
    categories = read_categories(cells, NUMBER, "point").values.to_list()
    assert categories == ["12345678901234567", "12345678901234568", "12345678901234567"]


@pytest.mark.parametrize("cell", ["a\t", "\na", "a ", " a", "a\xa0", "\u200ba"])
def test_one_untrimmed_cell_among_many_is_trimmed(cell):
    cells = pl.Series(["b c", "", None] * 20 + [cell])
    found = read_categories(cells, ColumnSchema("text"), "point").values
    assert found.to_list() == ["b c", None, None] * 20 + ["a"]
