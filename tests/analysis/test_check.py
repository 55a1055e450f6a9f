import polars as pl
import pytest

from prepcli.api import Options
from tests.support import Project

RECIPE = "target: y\ncolumns: {x: [log], n: [scale], c: [one_hot]}\nfinish: [drop: unused]"
TRAIN = "x,n,c,note,unused,y\n" + "1,10,a,p,0,0\n2,20,b,q,0,1\n" * 20
HEAD = "x,n,c,note\n"


@pytest.fixture
def home(project):
    project.fit(RECIPE, TRAIN)
    return project


def check(project, table, *arguments, status=0, name="new.csv"):
    return project.run("check", "fitted", project.write(name, table), *arguments, status=status)


def findings(result):
    return {(c["name"], f["kind"]): f for c in result.summary["columns"] for f in c["findings"]}


def test_every_problem_is_reported_at_once(home):
    found = check(home, "x,n,notes\n1,10,p\n-1,ten,p\n0,20,p\n2,many,q\n", "--json", status=1).summary
    assert [(p["column"], p["rows"], p["at"]) for p in found["problems"]] == [
        ("c", 0, None),
        ("note", 0, None),
        ("x", 2, "new.csv:3"),
        ("n", 2, "new.csv:3"),
    ]
    assert found["problems"][1]["hint"] == 'did you mean "notes"?'
    assert '"ten"' in found["problems"][3]["message"]


@pytest.mark.parametrize(
    ("table", "arguments", "status"),
    [
        (HEAD + "1,10,a,p\n", [], 0),
        (HEAD, [], 0),
        ("NOTE,C,n,x,extra\nr,z,,1,5\n", [], 0),
        ("x,n,c\n1,10,a\n", [], 1),
        (HEAD + "0,10,a,p\n", [], 1),
        (HEAD + "1,10,a,p\n1,10,a,p,5\n", [], 1),
        (HEAD + '1,10,a,"p\n', [], 1),
        ("", [], 1),
        ("x,n,c,note,y\n1,10,a,p,word\n", [], 0),
        ("x,n,c,note,y\n1,10,a,p,word\n", ["--format", "parquet"], 1),
        (HEAD + "0,10,a,p\n1,10,a,p\n", ["--on-bad-value", "missing"], 1),
        (HEAD + "0,no,a,p\n1,10,a,p\n", ["--on-bad-value", "missing", "--max-bad", "1"], 0),
        (HEAD + "1,??,a,p\n", ["--missing", "??"], 0),
    ],
)
def test_it_fails_on_exactly_what_stops_apply(home, table, arguments, status):
    assert check(home, table, "--json", *arguments, status=status).summary["passed"] == (status == 0)
    home.run("apply", "fitted", "new.csv", "-o", "out/", *arguments, status=status)


def test_what_cannot_be_written_is_a_problem(project):
    project.fit("write: {float: 32}\ncolumns: {x: [scale]}", "x,tags\n1,a\n3,b\n")
    table = pl.DataFrame({"x": [1e300], "tags": [b"\xff"]})
    found = check(project, table, "--json", "--format", "csv", name="new.parquet", status=1).summary
    assert [problem["column"] for problem in found["problems"]] == ["x", "tags"]


def test_a_missing_column_does_not_hide_the_faults_of_those_mixed_with_it(project):
    project.fit("prepare: [derive: {s: a + b}]\nfinish: [drop: [a, b]]", "a,b\n1,2\n3,4\n")
    found = check(project, "b\n1\nword\n", "--json", status=1).summary
    assert [(problem["column"], problem["at"]) for problem in found["problems"]] == [
        ("a", None),
        ("b", "new.csv:3"),
    ]


def test_gaps_levels_and_ranges_are_reported_and_do_not_fail(home):
    found = findings(check(home, HEAD + "1,,z,p\n2,21,z,r\n500,20,A,q\n", "--json"))
    assert {key: (f["level"], f["rows"]) for key, f in found.items()} == {
        ("x", "out_of_range"): ("warning", 1),
        ("n", "new_gaps"): ("warning", 1),
        ("n", "out_of_range"): ("notice", 1),
        ("c", "unseen"): ("warning", 2),
        ("note", "unseen"): ("warning", 1),
    }
    assert found["c", "unseen"]["message"].endswith('not seen in training ("z"), in one_hot')


def test_drift_fails_only_when_asked_to(home):
    table = HEAD + "1,1000,a,p\n2,2000,b,q\n" * 25
    assert "n: 100% lie outside 10 to 20, against 0% in train" in check(home, table).stdout
    assert "Failed" in check(home, table, "--fail-on", "drift", status=1).stdout
    assert "no drift" in check(home, table, "--fail-on", "drift", "--ignore", "n").stdout
    assert 'did you mean "note"' in check(home, table, "--ignore", "notes", status=2).stderr


def test_quiet_prints_only_when_something_happened(home):
    calm = check(home, "x,n,c,note,extra\n1,21,a,p,0\n", "--quiet")
    assert calm.stdout + calm.stderr == ""
    assert "n: 1 missing value, where train had none" in check(home, HEAD + "1,,a,p\n", "--quiet").stdout
    assert "has no rows" in check(home, HEAD, "--quiet").stderr


def test_standard_input_and_small_runs_give_the_same_result(home):
    table = HEAD + "1,10,a,p\n-2,20,y,q\n3,,z,r\n" * 30
    whole = check(home, table, "--json", status=1).stdout
    runs = Project(home.folder, Options(partition_rows=7)).run(
        "check", "fitted", "-", "--json", stdin=table, status=1
    )
    assert runs.stdout.replace("stdin", "new.csv") == whole


def test_the_text_fits_80_columns_and_stays_text(home, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = check(
        home, HEAD + "1,\x1b[31m some words that are not a number at all,\x1b[2J,p\n", status=1
    ).stdout
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown
    assert max(map(len, shown.splitlines())) <= 80


@pytest.mark.parametrize(
    ("old", "new"), [('"up_to": [20, 40]', '"up_to": [50, 40]'), ('"values": 40', '"values": "x"')]
)
def test_a_damaged_summary_stops_check_and_not_apply(home, old, new):
    path = home.folder / "fitted/state.json"
    path.write_text(path.read_text().replace(old, new))
    assert "damaged" in check(home, TRAIN, status=2).stderr
    assert home.apply(TRAIN).table.height == 40


@pytest.mark.parametrize("method", ["oversample", "undersample"])
def test_train_is_counted_before_balance(project, method):
    project.fit(f"target: y\nfinish: [balance: {method}]", "c,y\n" + "a,0\nb,0\nb,0\na,1\n" * 20)
    result = check(project, "c\na\nnew\n", "--json")
    assert result.summary["train_rows"] == 80
    assert findings(result)["c", "unseen"]["level"] == "warning"


def test_a_file_with_no_rows_is_not_said_to_be_free_of_drift(home):
    assert check(home, HEAD).stdout.endswith("nothing would stop apply; drift was not tested\n")
