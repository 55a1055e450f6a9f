"""What cells mean, through the command line."""

import gzip
from datetime import UTC, date, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SAME_NUMBER = "columns: {x: [impute: {value: -1}]}"
HOUR = "columns: {t: [date_parts: [hour]]}"
MONTH = "columns: {d: [date_parts: [month]]}"


def text_of(result):
    return (result.out / "train.csv" if result.out.is_dir() else result.out).read_text()


def long_file(first, last, separator=","):
    """More rows than are sampled or fit one block, with the telling ones at the end."""
    rows = [f"{first}{separator}{'w' * 120}\n" * 70_000, *(f"{cell}{separator}w\n" for cell in last)]
    return f"x{separator}pad\n" + "".join(rows)


def test_untouched_cells_go_to_csv_as_they_came(project):
    header, row = "zip,v,d,id,c,", "00501,1.10,25 Sep 2014,12345678901234567890,NA,"
    assert text_of(project.fit("", f'{header}sum\n{row}"(10,712.92)"\n')) == f"{header}sum\n{row}-10712.92\n"


def test_untouched_cells_go_to_parquet_in_their_saved_type(project):
    table = "zip,n,v,d,f\n00501,$5,1.10,25 Sep 2014,TRUE\n10001,NA,2,-,false\n"
    assert project.fit("", table, "--format", "parquet").train.rows() == [
        ("00501", 5, 1.1, date(2014, 9, 25), True),
        ("10001", None, 2.0, None, False),
    ]


@pytest.mark.parametrize(
    ("train", "cell"),
    [
        ("12345", "2.5"),
        ("12345", "00501"),
        ("12345", "99999999999999999999"),
        ("1.5", "9007199254740993"),
        ("1.5", "1e999"),
        ("2024-01-01", "2024-01-01 10:00"),
    ],
)
def test_a_cell_that_its_saved_type_would_change_is_bad(project, train, cell):
    project.fit("", f"x\n{train}\n")
    error = project.apply(f"x\n{train}\n{cell}\n", out="out.parquet", status=1).stderr
    assert all(
        text in error for text in (cell, "new.csv:3", "cast: number" if cell == "2.5" else "read: types")
    )
    assert text_of(project.apply(f"x\n{cell}\n")) == f"x\n{cell}\n"


def test_infinity_passes_through_but_no_step_takes_it(project):
    table = "x\n1.5\n-Inf\n"
    assert project.fit("", table, "--format", "parquet").train["x"].to_list() == [1.5, float("-inf")]
    assert "-Inf" in project.fit(SAME_NUMBER, table, status=1).stderr


def test_declared_types_win(project):
    fitted = project.fit("read: {types: {a: number, b: text}}", "a,b\n007,1\n", "--format", "parquet")
    assert fitted.train.rows() == [(7, "1")]


def test_a_step_has_codes_read_as_numbers(project):
    assert project.fit(SAME_NUMBER, "x\n007\n010\n").train["x"].to_list() == [7, 10]


def test_markers_belong_to_their_columns(project):
    fitted = project.fit("read: {missing: {'a, code': [0]}}", "a,b,code\n0.0,0,000\n1,1,0\n")
    assert text_of(fitted) == "a,b,code\n,0,000\n1,1,\n"


def test_an_empty_list_of_markers_makes_na_a_category(project):
    fitted = project.fit(
        "read: {missing: {c: []}}\ncolumns: {c: [impute: mode]}", "k,c\n1,NA\n2,NA\n3,\n4,DE\n"
    )
    assert fitted.train["c"].to_list() == ["NA", "NA", "NA", "DE"]


def test_a_marker_outside_train_is_missing(project):
    project.write("test.csv", "c\nNA\n")
    recipe = "split: {validation: 0}\ncolumns: {c: [impute: mode]}"
    assert project.fit(recipe, "c\na\na\nb\n", "--test", "test.csv").test["c"].to_list() == ["a"]


def test_categories_in_a_number_column_match_by_value(project):
    assert project.fit("columns: {x: [one_hot]}", "x\n1\n1.0\n2\n").train.columns == ["x_1", "x_2"]
    applied = project.apply("x\n2.00\nmany\n")
    assert (applied.table.rows(), applied.count("unseen")) == ([(0, 1), (0, 0)], 1)


def test_letter_case_matches_one_known_category_only(project):
    assert "letter case" in project.fit("columns: {c: [one_hot]}", "c\nab\nAB\ncd\n").stderr
    applied = project.apply("c\nCD\nAb\n")
    assert (applied.table.rows(), applied.count("matched by letter case")) == ([(0, 0, 1), (0, 0, 0)], 1)


def test_several_offsets_need_a_zone(project):
    table = "t\n2024-01-01T10:00+01:00\n2024-07-01T10:00+02:00\n"
    assert "timezone" in project.fit(HOUR, table, status=1).stderr
    assert project.fit(HOUR, table, "--timezone", "Europe/London").train["t_hour"].to_list() == [9, 9]


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_an_offset_that_train_lacked_is_ambiguous_in_any_format(project, name):
    project.fit(HOUR, "t\n2024-01-01 10:00\n")
    zoned = {"t": [datetime(2024, 1, 1, 10, tzinfo=UTC)]}
    assert "timezone" in project.apply(zoned, name=name, status=1).stderr


def test_flags_win_over_the_recipe_and_the_state(project):
    recipe = f"read: {{dates: day-first, separator: comma}}\n{MONTH}"
    fitted = project.fit(recipe, "d;k\n03/04/2024;1\n", "--dates", "month-first", "--separator", "semicolon")
    assert fitted.train.rows() == [(3, 1)]
    applied = project.apply("d|k\n03/04/2024|1\n", "--dates", "day-first", "--separator", "bar")
    assert applied.table.rows() == [(4, 1)]


def test_a_date_format_still_lets_iso_through(project):
    fitted = project.fit(f"read: {{dates: '%y%m%d'}}\n{MONTH}", "d\n240503\n2024-06-01\n")
    assert fitted.train["d_month"].to_list() == [5, 6]


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_header_alone_gives_a_header(project, out):
    project.fit(f"{MONTH[:-1]}, c: [one_hot], x: [scale]}}", "d,c,x,k\n2024-01-01,a,1,2024-01-01\n")
    table = project.apply("d,c,x,k\n", out=out).table
    assert (table.columns, table.height) == (["d_month", "c_a", "x", "k"], 0)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_inputs_of_mixed_layout_and_format_make_one_table(project, format):
    project.write("parts/c=d/0.parquet", {"x": [4.5], "v": [4]})
    others = [
        project.write("b.csv.gz", gzip.compress("Title\n\nC;V;X\nb;2,5;1.234,5\n".encode("utf-16"))),
        project.write("c.tsv.zst", pa.compress(b"x\tc\tv\r\nNA\tc\t3\r\n", "zstd", asbytes=True)),
        "parts",
        "-",
    ]
    expected = [(1.5, "a", 1), (1234.5, "b", 2.5), (-1, "c", 3), (4.5, "d", 4), (5, "e", 5)]
    inputs, stdin = [project.write("a.csv", "x,c,v\n1.5,a,1\n"), *others], "x|c|v\n5|e|5\n"
    recipe = project.write("recipe.yaml", f"split: none\n{SAME_NUMBER}")
    assert (
        project.run("fit", recipe, *inputs, "-o", "f", "--format", format, stdin=stdin).train.rows()
        == expected
    )
    assert project.run("apply", "f", *inputs, "-o", f"o.{format}", stdin=stdin).table.rows() == expected


def test_nan_in_parquet_is_missing(project):
    pl.DataFrame({"x": [1.0, float("nan")]}).write_parquet(project.folder / "nan.parquet")
    assert project.fit(SAME_NUMBER, project.folder / "nan.parquet").train["x"].to_list() == [1, -1]


def test_apply_ignores_a_parquet_column_that_cannot_be_loaded(project):
    project.fit(SAME_NUMBER, "x\n1\n")
    path = project.folder / "wide.parquet"
    pq.write_table(pa.table({"x": [2], "huge": pa.array([10**50], pa.decimal256(60, 0))}), path)
    assert project.apply(path).table.rows() == [(2,)]


@pytest.mark.parametrize(
    ("last", "tail"), [("2.5", [1.0, 2.5]), ("007", ["1", "007"]), ("NA", [1, None]), ("$5", [1, 5])]
)
def test_the_last_row_has_a_say_in_the_type(project, last, tail):
    column = project.fit("", long_file("1", [last]), "--format", "parquet").train["x"]
    assert (column.tail(2).to_list(), column.dtype) == (tail, pl.Series(tail).dtype)


def test_late_codes_keep_early_categories_as_typed(project):
    fitted = project.fit("columns: {x: [one_hot]}", long_file("1.0", ["01"]), "--state-only")
    assert fitted.summary["features"] == ["x_01", "x_1.0", "pad"]


def test_the_last_row_decides_the_day_order(project):
    recipe = "columns: {x: [date_parts: [month]]}\nfinish: [drop: pad]"
    assert set(project.fit(recipe, long_file("03/04/2024", ["25/04/2024"])).train["x_month"]) == {4}


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_late_decimal_mark_is_read_or_reported_as_ambiguous(project, separator):
    recipe = f"{SAME_NUMBER}\nfinish: [drop: pad]"
    assert project.fit(recipe, long_file("1", ["2,5"], separator)).train["x"][-1] == 2.5
    error = project.apply(long_file("1", ["1,234"], separator), "--on-bad-value", "missing", status=1).stderr
    assert all(text in error for text in ("1,234", "new.csv:70002", "decimal"))


@pytest.mark.parametrize("cells", [("$38,100", "$9,000"), ("1,360", "983")])
def test_thousands_commas_among_decimal_commas_are_ambiguous(project, cells):
    table = "x;y\n{};2,5\n{};1,25\n".format(*cells)
    assert "decimal" in project.fit(SAME_NUMBER, table, status=1).stderr
    assert project.fit(SAME_NUMBER, table.replace(cells[0], "1,125").replace("$", "")).train["x"][0] == 1.125


def test_a_column_of_addresses_is_one_column(project):
    table = "url\nhttps://a.example/x;id=1\nhttps://a.example/y;id=2\nhttps://b.example/;id=3\n"
    assert text_of(project.fit("", table)) == table


def test_a_saved_footer_drops_a_row_of_data_only_if_the_flag_says_so_again(project):
    project.fit("", "k,n\na,1\nb,5\nc,2\nThe end\n", "--skip-footer", "1")
    assert "skip_footer" in project.apply("k,n\na,1\nb,5\n", status=1).stderr
    for lines in (0, 1):
        assert project.apply("k,n\na,1\nb,5\n", "--skip-footer", lines).table.height == 2 - lines


@pytest.mark.parametrize("step", ["impute", "scale", "outliers"])
def test_groups_that_differ_only_in_letter_case_are_reported_once(project, step):
    table = {"plan": ["basic", "BASIC", "gold"] * 4, "x": range(12), "z": range(12)}
    recipe = f"columns: {{x: [{step}: {{by: plan}}], z: [{step}: {{by: plan}}]}}"
    assert project.fit(recipe, table).stderr.count('fitted apart: "BASIC", "basic"') == 1
    assert "letter case" not in project.fit(recipe, table | {"plan": ["basic", "gold"] * 6}).stderr
