import gzip
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest

from prepcli.io.json_lines import documents, source
from tests.io.reading_helpers import line_of, read, refusal


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture(params=["one piece", "a piece for each line"])
def pieces(request, monkeypatch):
    if request.param != "one piece":
        monkeypatch.setattr(source, "FIRST_PIECE_BYTES", 1)
        monkeypatch.setattr(source, "PIECE_BYTES", 1)


ROWS = [
    {"id": 1, "day": "2024-01-02", "user": {"zip": "00501"}},
    {"id": 2, "day": "2024-01-03 10:00:00", "user": None},
    {"id": 3, "late": True},
]


@pytest.mark.parametrize(
    "content",
    [
        lines(*ROWS),
        "\ufeff" + lines(*ROWS).replace("\n", "\r\n \r\n").strip(),
        gzip.compress(lines(*ROWS).encode()),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        json.dumps(ROWS, indent=2).replace("null", "NaN"),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
    ids=["lines", "windows", "gzip", "array", "indented", "nan", "indented objects"],
)
def test_every_form_gives_the_same_table(tmp_path, pieces, content):
    table = read(tmp_path, content)
    assert table.columns == ["id", "day", "user.zip", "late"]
    assert table.rows == [
        [1, "2024-01-02", "00501", None],
        [2, "2024-01-03 10:00:00", None, None],
        [3, None, None, True],
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5, None], [1, 2.5, None]),
        ([1, 2**63 - 1], [1, 2**63 - 1]),
        ([1, 10**30 + 1], [1, Decimal(10**30 + 1)]),
        ([1, 10**40 + 1], ["1", str(10**40 + 1)]),
        ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ([0.5, 10**30 + 1], ["0.5", str(10**30 + 1)]),
        ([1, "00501", True, [1]], ["1", "00501", "true", "[1]"]),
        (["2024-01-02", 7], ["2024-01-02", "7"]),
        ([float("nan"), float("inf"), 1], [None, float("inf"), 1]),
        ([[], ["2024-01-02"], None], [[], ["2024-01-02"], None]),
        ([[1], [2.5]], [[1], [2.5]]),
        ([[True], [2.5]], ["[true]", "[2.5]"]),
        ([[2**53 + 1], [2.5]], [f"[{2**53 + 1}]", "[2.5]"]),
        ([[{"b": 1}], [{"a": "x"}]], [[{"b": 1, "a": None}], [{"b": None, "a": "x"}]]),
    ],
    ids=str,
)
def test_no_value_is_lost(tmp_path, pieces, values, expected):
    assert read(tmp_path, lines(*({"x": value} for value in values))).column("x") == expected


def test_a_dotted_key_and_a_nested_one_share_a_column(tmp_path, pieces):
    table = read(tmp_path, lines({"a.b": 1}, {"a": {"b": 2}}, {"a": "plain"}))
    assert (table.columns, table.rows) == (["a.b", "a"], [[1, None], [2, None], [None, "plain"]])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"a": 2', "is not valid JSON"),
        (b'{"a": 2} {"a": 3}', "is not valid JSON"),
        (b'{"a": 2, "a": 3}', 'two values for the key "a"'),
        (b'{"b.c": 2, "b": {"c": 3}}', 'two values for the key "b.c"'),
        (b"[2]", "is not a JSON object"),
        (b"null", "is not a JSON object"),
        (b'{"b": "\xe9"}', "UTF-8"),
        (b'{"b": "\\ud800"}', "UTF-8"),
        (b'{"b": ' + b"[" * 40 + b"]" * 40 + b"}", "nested"),
        (b'{"b": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_line_is_named(tmp_path, pieces, line, reason):
    error = refusal(tmp_path, b'{"a": 1}\n\n' + line + b'\n{"a": 4}\n')
    assert reason in error.message
    assert line_of(error) == 3


def test_documents_that_are_no_table(tmp_path, monkeypatch):
    assert line_of(refusal(tmp_path, '[\n{"a": 1},\n{"a": ')) == 3
    assert "one JSON object" in refusal(tmp_path, json.dumps({"data": ROWS})).message
    monkeypatch.setattr(documents, "MAX_DOCUMENT_BYTES", 10)
    assert "limit" in refusal(tmp_path, json.dumps(ROWS)).message


@pytest.mark.parametrize("command", ["fit", "apply", "clean"])
def test_broken_lines_go_to_the_rejects(project, command):
    project.fit("columns: {x: [scale]}", "x\n1\n3\n")
    project.write("d.jsonl", '{"x": 1}\n{"x": \n{"x": "call"}\n{"x": 3}\n')
    first = "fitted/state.json" if command == "apply" else "recipe.yaml"
    out = "out" if command == "fit" else "out.csv"
    arguments = command, first, "d.jsonl", "-o", out, "--format", "csv"
    assert "d.jsonl:2" in project.run(*arguments, "--on-bad-value", "missing", status=1).stderr
    arguments += "--rejects", "bad.csv", "--max-bad"
    assert "--max-bad 1" in project.run(*arguments, 1, status=1).stderr
    done = project.run(*arguments, "50%", "--json")
    assert (done.train if command == "fit" else done.table)["x"].to_list() == [-1, 1]
    assert (done.summary["rows_read"], done.summary["left_out"]) == (4, {"rejected": 1, "broken": 1})
    rejects = pl.read_csv(project.folder / "bad.csv")
    assert rejects.select("x", "line").rows() == [(None, 2), ("call", 3)]
    assert rejects["reason"][0].endswith('{"x":')


def test_a_late_key_in_a_pipe(project, pieces):
    assert project.run("clean", "-", stdin=lines({"a": 1}, {"a": 2, "b": "x"})).stdout == "a,b\n1,\n2,x\n"


def test_one_state_gives_the_same_features_from_every_format(project):
    table = pl.DataFrame(
        {
            "day": [date(2024, 1, 31), None, date(2023, 12, 1)],
            "zip": ["00501", "10001", "00501"],
            "amount": [1.5, None, 4.0],
            "paid": [True, False, True],
        }
    )
    recipe = "columns: {day: [date_parts: [month]], zip: [one_hot], amount: [impute: mean]}"
    writers = {"csv": "csv", "parquet": "parquet", "jsonl": "ndjson", "json": "json", "arrow": "ipc"}
    paths = {ending: project.folder / f"t.{ending}" for ending in writers}
    for ending, writer in writers.items():
        getattr(table, f"write_{writer}")(paths[ending])
    expected = [(1, 1, 0, 1.5, True), (None, 0, 1, 2.75, False), (12, 1, 0, 4.0, True)]
    for fitted, written in [("csv", "csv"), ("jsonl", "jsonl"), ("json", "parquet"), ("arrow", "arrow")]:
        assert (project.fit(recipe, paths[fitted]).out / f"train.{written}").exists()
        for path in paths.values():
            assert project.apply(path).table.rows() == expected


def test_writing_keeps_values(project):
    moment = datetime(2024, 7, 1, 10, 0, 0, 500, UTC)
    table = pl.DataFrame(
        {
            "at": pl.Series([moment, None]).dt.convert_time_zone("Europe/Oslo"),
            "local": [moment.replace(tzinfo=None), None],
            "took": [timedelta(seconds=90), None],
            'a "b"': ["x\ny", None],
            "tags": [["a"], []],
            "price": [Decimal("12345678901234567890.10"), None],
        }
    )
    for columns in (table.columns, table.columns[:-1]):
        name = project.write("t.parquet", table.select(columns))
        written = gzip.decompress(project.run("clean", name, "-o", "o.jsonl.gz").out.read_bytes())
        first, second = (json.loads(line, parse_float=Decimal) for line in written.splitlines())
        times = {"at": "2024-07-01T12:00:00.000500+02:00", "local": "2024-07-01T10:00:00.000500"}
        assert first == table.select(columns).row(0, named=True) | times | {"took": "PT1M30S"}
        assert second == table.select(columns).row(1, named=True)


@pytest.mark.parametrize("value", [float("inf"), [{"a": float("-inf")}], b"x"], ids=str)
def test_values_that_json_lacks_are_refused(project, value):
    name = project.write("t.parquet", {"x": [value]})
    assert "JSON cannot hold" in project.run("clean", name, "--format", "jsonl", status=1).stderr


def test_lists_of_strings(project):
    rows = lines({"t": ["a", "b, c"]}, {"t": []}, {"t": None}, {"t": ["a"]})
    fitted = project.fit("columns: {t: [multi_hot]}", rows, "--format", "csv", name="d.jsonl")
    assert fitted.train.rows() == [(1, 1), (0, 0), (0, 0), (1, 0)]
    assert project.apply(lines({"t": []}), name="new.jsonl").table.rows() == [(0, 0)]
    written = project.run("clean", "d.jsonl", "-o", "o.csv").table["t"]
    assert written.to_list() == ['["a","b, c"]', "[]", None, '["a"]']


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (json.dumps({"count": 3, "data": ROWS, "links": [{"next": None}]}), "data"),
        (json.dumps({"hits": {"best": float("nan"), "hits": ROWS}}, indent=2), "hits.hits"),
        ('{"n": 3, "data": [' + ",\n".join(map(json.dumps, ROWS)) + "]}", "data"),
    ],
    ids=["one line", "nested", "a row on each line"],
)
def test_rows_under_a_key(tmp_path, content, key):
    assert f'"{key}"' in refusal(tmp_path, content).hint
    assert f'"{key}"' in refusal(tmp_path, content, sheet="other").hint
    assert read(tmp_path, content, sheet=key).column("user.zip") == ["00501", None, None]
    assert read(tmp_path, lines(*ROWS), sheet=key).column("id") == [1, 2, 3]


def test_a_state_keeps_the_key_of_the_rows(project):
    recipe = "read: {sheet: data}\ncolumns: {x: [scale]}"
    project.fit(recipe, json.dumps({"data": [{"x": 1}, {"x": 3}]}), "--split", "none", name="d.json")
    for content in {"data": [{"x": 3}]}, [{"x": 3}], {"x": 3}:
        assert project.apply(json.dumps(content), name="new.json").table["x"].to_list() == [1]


def test_json_that_could_pass_for_csv(project):
    assert "array of arrays" in project.run("clean", "-", stdin='[["a"],\n["1"]]', status=1).stderr
    project.write("d.jsonl", "// exported\n" + lines({"a": 1}, {"a": 2}))
    assert "line 1 is not valid JSON" in project.run("clean", "d.jsonl", status=1).stderr


def test_the_files_of_one_table_share_their_keys(project):
    project.write("1.jsonl", lines({"a": 1, "note": "x"}))
    project.write("2.jsonl", lines({"a": 2, "tip": 0.5}))
    assert project.run("clean", "1.jsonl", "2.jsonl").stdout == "a,note,tip\n1,x,\n2,,0.5\n"


@pytest.mark.parametrize("command", ["apply", "check"])
def test_a_batch_without_an_optional_key(project, command):
    project.write("1.jsonl", lines({"x": 1}, {"x": 3}))
    project.write("2.jsonl", lines({"x": 1, "discount": 2}, {"x": 3, "discount": 4}))
    project.write("r.yaml", "columns: {x: [scale], discount: [impute: mean]}")
    project.run("fit", "r.yaml", "1.jsonl", "2.jsonl", "-o", "fitted", "--split", "none")

    def run(row, status=0):
        project.write("new.jsonl", lines(row))
        return project.run(command, "fitted", "new.jsonl", "--format", "csv", status=status)

    done = run({"x": 3})
    assert command == "check" or done.stdout == "x,discount\n1.0,3.0\n"
    for row in {"discount": 2}, {"x": 3, "discounts": 2}:
        failed = run(row, status=1)
        assert "has no column" in failed.stdout + failed.stderr


def test_lists_are_json_in_csv(project):
    rows = [{"at": [1.5, 2], "items": [{"n": 1}]}, {"at": []}]
    table = pl.read_csv(project.run("clean", "-", stdin=lines(*rows)).stdout.encode())
    assert table.rows() == [("[1.5,2.0]", '[{"n":1}]'), ("[]", None)]
