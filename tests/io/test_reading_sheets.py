"""Excel and OpenDocument workbooks."""

import io
import shutil
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from types import SimpleNamespace

import openpyxl
import polars as pl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from polars.testing import assert_frame_equal

import prepcli
from prepcli.data.errors import DataError
from prepcli.io.sheets import workbook
from tests.io.reading_helpers import line_of, read, read_path, refusal

TITLE = [["Orders of the year"], []]
SALES = [["city", "units", "price"], ["Oslo", 12, 1.5], ["Rome", 31, 2.25], ["Lima", 44, 4.5], ["Kyiv", 7, 3]]
with_and_without_title = pytest.mark.parametrize("title", [[], TITLE], ids=["plain", "title"])


def book(rows, change=None, **others):
    made = openpyxl.Workbook()
    for name, each in {"Sheet": rows, **others}.items():
        sheet = made.active if name == "Sheet" else made.create_sheet(name)
        for row in each:
            sheet.append(row)
    if change:
        change(made)
    made.save(data := io.BytesIO())
    return data.getvalue()


@with_and_without_title
def test_cells_keep_their_types(tmp_path, title):
    rows = [
        [1, 0.1234567890123456, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 678000), True, "007", "a\nb"],
        [2**53 - 1, 1e-12, None, datetime(2024, 1, 3), False, "120", " c "],
        [-3, 1e15, date(1999, 12, 31), None, None, "0", 'say "d", e'],
    ]
    names = ["n", "x", "day", "at", "paid", "code", "two\nlines"]
    table = read(tmp_path, book([*title, names, *rows]))
    rows[1][-1] = "c"
    assert (table.columns, table.rows) == (names, rows)
    assert [type(cell) for cell in table.rows[0]] == [type(cell) for cell in rows[0]]
    assert table.lines == [len(title) + row for row in (2, 3, 4)]


@with_and_without_title
@pytest.mark.parametrize("change", [None, lambda made: setattr(made, "epoch", CALENDAR_MAC_1904)])
def test_times_and_durations(tmp_path, title, change):
    rows = [[time(3, 4, 5), timedelta(hours=30), date(1905, 3, 4)], [time(0), timedelta(minutes=5), None]]
    assert read(tmp_path, book([*title, ["at", "took", "born"], *rows], change)).rows == [
        ["03:04:05", "30:00:00", date(1905, 3, 4)],
        ["00:00:00", "00:05:00", None],
    ]


def test_late_text_among_numbers_is_kept(tmp_path):
    rows = [[n, n, 1e-11] for n in range(1_100)] + [["n/a", "lost", "007"], [5, 5, 0.5], [6, 6, 0.5]]
    table = read(tmp_path, book([["a", "b", "c"], *rows]))
    assert table.rows[-4:-2] == [[1099, "1099", "1e-11"], [None, "lost", "007"]]
    assert table.source.converted_to_text() == {"b", "c"}


@pytest.mark.parametrize("row", [["n/a", 3], ["n/a", "NA"], ["<NA>", 3]])
def test_markers_among_numbers(tmp_path, row):
    table = read(tmp_path, book([["a", "b"], [1, 2], [4, 5], row, [7, 9], [8, 6]]))
    assert table.rows[2] == [None if cell in ("n/a", "NA") else cell for cell in row]


def test_a_title_a_total_and_a_note_are_skipped(tmp_path):
    rows = [[], *TITLE, *SALES, ["Total", 94, 11.25], [], ["Source: the shop"]]
    table = read(tmp_path, book([[None, *row] for row in rows]))
    assert (table.columns, table.rows, table.lines) == (SALES[0], SALES[1:], [5, 6, 7, 8])
    assert "footer of 2 rows from line 9" in table.notes
    assert read(tmp_path, book(rows), totals="keep", skip_footer=2).lines == [5, 6, 7, 8, 9]


def test_layout_options(tmp_path):
    data = book([*SALES[:3], [], *SALES[3:]])
    assert read(tmp_path, data).lines == [2, 3, 5, 6]
    assert read(tmp_path, data, blank_rows="keep").rows[2] == [None] * 3
    table = read(tmp_path, data, skip_rows=2, skip_footer=1, names=["a", "b", "c"])
    assert (table.columns, table.rows) == (["a", "b", "c"], SALES[2:4])
    assert read(tmp_path, book([[], [], *SALES]), skip_rows=2).lines == [4, 5, 6, 7]
    assert read(tmp_path, book([["a", "a"], [1, 2]])).columns == ["a_1", "a_2"]


def test_two_header_rows_with_merged_cells(tmp_path):
    def merge(made):
        made.active.merge_cells("A1:A2")
        made.active.merge_cells("B1:C1")

    data = book([["city", "sales"], [None, "units", "price"], *SALES[1:]], merge)
    assert "header_rows: 2" in refusal(tmp_path, data).hint
    assert read(tmp_path, data, header_rows=2).columns == ["city", "sales_units", "sales_price"]


def test_the_choice_of_a_sheet(tmp_path):
    data = book([], first=SALES, **{"2024": SALES[:2]})
    assert '2 filled sheets: "first", "2024"' in refusal(tmp_path, data).message
    assert [len(read(tmp_path, data, sheet=sheet).rows) for sheet in ("first", "2024", "3")] == [4, 1, 1]
    assert "is empty" in refusal(tmp_path, data, sheet="1").message
    assert "no sheet" in refusal(tmp_path, data, sheet="0").message
    hidden = book([], lambda made: setattr(made["lists"], "sheet_state", "hidden"), lists=[[1]], data=SALES)
    assert read(tmp_path, hidden).rows == SALES[1:]


def test_a_decimal_comma_applies_only_to_text(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(book([["a", "b"], ["x", 1.125], ["y", "1.125"], ["z", "2,5"]]))
    cleaned = prepcli.clean({"read": {"decimal": "comma"}}, tmp_path / "t.xlsx")
    assert list(cleaned["b"]) == [1.125, 1125, 2.5]


def test_a_formula_error_is_a_bad_value(tmp_path):
    data = book([*SALES[:2], ["#REF!", 3, "#DIV/0!"], *SALES[2:]])
    table = read(tmp_path, data)
    assert table.rows[1] == ["#REF!", 3, "#DIV/0!"]
    assert "#DIV/0! in row 3" in table.warnings
    with pytest.raises(DataError, match="#DIV/0!") as caught:
        prepcli.clean({"read": {"types": {"price": "number"}}}, tmp_path / "t.csv")
    assert "row 3" in caught.value.at


def test_a_formula_that_was_never_calculated(tmp_path):
    error = refusal(tmp_path, book([*SALES[:2], ["Bern", 3, "=B3*2"], *SALES[2:]]))
    assert ("cell C3 has a formula" in error.message, line_of(error)) == (True, 3)
    assert "cell A6" in refusal(tmp_path, book([*SALES, ["=1+1"]])).message
    assert read(tmp_path, book([*SALES, ["Total", "=SUM(B2:B5)"]]), skip_footer=1).rows == SALES[1:]


def test_damaged_and_locked_workbooks(tmp_path):
    data = book(SALES)
    assert "cut short" in refusal(tmp_path, data[: len(data) // 2]).message
    with zipfile.ZipFile(io.BytesIO(data)) as whole, zipfile.ZipFile(cut := io.BytesIO(), "w") as copy:
        for name in whole.namelist():
            copy.writestr(name, whole.read(name).partition(b'<row r="4"')[0])
    assert "cut short" in refusal(tmp_path, cut.getvalue()).message
    container = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
    assert "cut short" in refusal(tmp_path, container).message
    first_records = b"\x09\x08\x10\0\0\x06\x05\0" + bytes(12) + b"\x2f\0"  # BOF, then FILEPASS.
    assert "password" in refusal(tmp_path, container + first_records).message
    assert "password" in refusal(tmp_path, container + "EncryptedPackage".encode("utf-16-le")).message


def test_limits(tmp_path, monkeypatch):
    def stray(made):
        made.active["XFD1000000"] = 1

    def formatted(made):
        made.active["XFD1000000"].number_format = "0.00"

    assert "limit of 50,000,000 cells" in refusal(tmp_path, book(SALES, stray)).message
    assert read(tmp_path, book(SALES, formatted)).rows == SALES[1:]
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", len(book(SALES)) + 100)
    assert "unpacks to more than the limit" in refusal(tmp_path, book(SALES)).message


def test_a_workbook_from_stdin_or_in_a_zip(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(book(SALES))))
    assert read_path("-").rows == SALES[1:]
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.xlsx", book([["x"]], data=SALES))
    assert read_path(tmp_path / "t.zip", sheet="data").rows == SALES[1:]


@pytest.mark.parametrize("writer", ["openpyxl", "soffice"])
def test_one_table_gives_the_same_features_in_every_format(tmp_path, writer):
    if writer == "soffice" and not shutil.which(writer):
        pytest.skip("LibreOffice is not installed")
    table = pl.DataFrame(
        {
            "zip": [f"{n % 4 * 3001:05}" for n in range(40)],
            "day": [date(2024, 1, 1) + timedelta(9 * n) for n in range(40)],
            "amount": [None if n % 7 == 3 else round(n**2 / 7000, 12) for n in range(40)],
            "paid": [n % 3 == 0 for n in range(40)],
        }
    )
    table.write_csv(tmp_path / "t.csv")
    table.write_parquet(tmp_path / "t.parquet")
    rows = [table.columns, *table.rows()]
    (tmp_path / "plain.xlsx").write_bytes(book(rows))
    (tmp_path / "t.xlsx").write_bytes(book([*TITLE, *rows], lambda made: made.active.merge_cells("A1:D1")))
    files = ["t.parquet", "plain.xlsx", "t.xlsx"]
    if writer == "soffice":
        files = ["saved/t.xlsx", "saved/t.xls", "saved/t.ods"]
        for format in ("xlsx", "xls", "ods"):
            command = f"soffice --headless --convert-to {format} --outdir saved t.xlsx".split()
            profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
            subprocess.run([*command, profile], cwd=tmp_path, check=True, capture_output=True)
    steps = {"zip": "one_hot", "day": "date_parts", "amount": ["impute", "scale"]}
    state = prepcli.fit({"columns": steps}, tmp_path / "t.csv").state
    expected = state.apply(tmp_path / "t.csv")
    assert "zip_03001" in expected.columns
    for file in files:
        # LibreOffice saves these booleans as 1 and 0 in an .ods file.
        same = expected.cast({"paid": pl.Int64}) if file.endswith(".ods") else expected
        assert_frame_equal(state.apply(tmp_path / file), same, check_exact=True)


@with_and_without_title
@pytest.mark.parametrize("margin", [[], [None]])
def test_digits_stored_as_text_stay_text(tmp_path, title, margin):
    rows = [["zip", "version", "n", "mixed"], ["10001", "1.1", 4, "7"], ["90210", "1.10", 6, "8"]]
    path = tmp_path / "t.xlsx"
    path.write_bytes(book([[*margin, *row] for row in [*title, *rows, ["60601", "2.0", 9, 3]]]))
    assert prepcli.clean(None, path).rows()[:2] == [("10001", "1.1", 4, 7), ("90210", "1.10", 6, 8)]
    assert '"zip", "version" are stored as text' in read_path(path).notes
    assert prepcli.clean({"columns": {"zip": [{"clip": {"max": 20000}}]}}, path)["zip"][1] == 20000

    path.write_bytes(book([*title, ["a", "b"], ["12", "1.5"], ["40", "2"]]))  # No cell is a number.
    assert prepcli.clean(None, path).rows() == [(12, 1.5), (40, 2)]


def test_a_sheet_is_named_whatever_its_case_and_spaces(tmp_path):
    assert read(tmp_path, book(SALES[:2], **{"Table 9 ": SALES}), sheet="table 9").rows == SALES[1:]


STAFF = [["name", "team", "city", "role"]] + [
    [f"{first} {last}", team, city, role]
    for first, role in zip(["Ann", "Bob", "Cy", "Di"], ["lead", "clerk", "temp", "clerk"], strict=True)
    for last, team, city in [("Lee", "Sales", "Oslo"), ("Ng", "Legal", "Rome"), ("Oz", "Sales", "Rome")]
]


@pytest.mark.parametrize(
    ("block", "stops"),
    [
        (
            [["Acme"], ["Report", "Staff", "Author", "Jo Kim"], ["Unit", "People", "Status", "Final"], []],
            True,
        ),
        ([[f"{word} {at}" for at in "abcd"] for word in ("Part", "Group", "Topic", "Item")], True),
        ([["Acme"], ["Report"], ["Unit"], ["Final"]], False),
        (
            [
                ["Acme"],
                ["Report:", "Staff", "Author:", "Jo"],
                ["Unit:", "People", "Status:", "Final"],
                ["Draft"],
            ],
            False,
        ),
    ],
)
def test_text_under_a_block_of_titles_is_read_right_or_stops_at_the_header(tmp_path, block, stops):
    content = book(block + STAFF)
    if stops:
        error = refusal(tmp_path, content)
        assert line_of(error) == 5 and "--skip-rows 4" in error.hint
    table = read(tmp_path, content, skip_rows=4 if stops else None)
    assert [table.columns, *table.rows] == STAFF


def test_a_title_and_one_blank_row_are_enough_to_ask_about_text_with_no_categories(tmp_path):
    rows = [["name", "street"], *([name, f"{name} Road"] for name, *_ in STAFF[1:])]
    assert (
        line_of(refusal(tmp_path, book([["Acme"], ["Report", "Staff"], ["Unit", "People"], [], *rows]))) == 5
    )


@pytest.mark.parametrize(
    "rows",
    [
        [
            ["Sales", None, None, "May"],
            [],
            ["Revenue", 1250],
            [None, None, "Orders", 842],
            [],
            ["Margin", 0.3],
        ],
        [[None, "Revenue"], [None, 1250, None, "Orders"], [None, None, None, 842], [], ["Margin"], [0.3]],
    ],
)
def test_a_dashboard_is_no_table(tmp_path, rows):
    assert "has no table" in refusal(tmp_path, book(rows)).message


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ([STAFF[0], ["Zed Top", "Board", "Oslo", "chief"], *STAFF[1:]], 13),
        ([each for row in SALES for each in (row, [])], 4),
        ([["id", "a", "b", "c"], [1, 5], [2, None, 3], [3, None, None, 9]], 3),
        ([[], [], *SALES[:2], [], [], ["Source: our shops"]], 1),
    ],
)
def test_unusual_tables_are_still_read(tmp_path, rows, count):
    assert len(read(tmp_path, book(TITLE + rows)).rows) == count
