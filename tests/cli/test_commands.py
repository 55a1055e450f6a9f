"""What each command writes and prints, and how it ends."""

import json
import re

import polars as pl
import pytest

from prepcli.cli.terminal import Paragraph
from prepcli.steps.registry import MODULES
from tests.support import read

RECIPE = "target: y\ncolumns: {x: [impute: mean, scale: minmax], c: [one_hot]}"
TABLE = "x,c,note,y\n0,a,hi,0\n,b,,1\n4,a,ho,0\n2,b,hm,1\n"
CLEAN = "x,c,note\n2,a,hi\n"
FIT = "fit", "recipe.yaml", "data.csv", "-o", "fitted"
APPLY = "apply", "fitted/state.json"


@pytest.fixture
def fitted(project):
    project.write("clean.csv", CLEAN)
    return project.fit(RECIPE, TABLE)


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


class TestFit:
    def test_the_summary_goes_to_stderr(self, project, fitted):
        result = project.run(*FIT)
        assert result.stdout == ""
        for line in (
            r"train +4",
            r"impute +x +filled +1",
            r"still text.*: note",
            r"still with missing values: note \(1\)",
        ):
            assert re.search(line, result.stderr)

    def test_json(self, fitted):
        assert fitted.summary["rows"] == {"train": 4}
        assert fitted.summary["features"] == ["x", "c_a", "c_b", "note"]
        assert fitted.stderr == ""

    @pytest.mark.parametrize(
        ("name", "arguments", "written"),
        [
            ("data.parquet", [], "train.parquet"),
            ("data.csv", ["--format", "parquet"], "train.parquet"),
            ("data.parquet", ["--format", "csv"], "train.csv"),
        ],
    )
    def test_formats(self, project, fitted, name, arguments, written):
        other = project.fit(RECIPE, read(project.folder / "data.csv"), *arguments, name=name, out="other")
        assert files(other.out) == ["manifest.json", "state.json", written]
        assert other.train.rows() == fitted.train.rows()

    def test_write_options_last_into_apply(self, project):
        project.fit(RECIPE + "\nwrite: {float: 32, compression: zstd}", TABLE)
        assert project.apply(CLEAN, out="out.parquet").table.schema["x"] == pl.Float32

    def test_several_inputs_are_one_table(self, project):
        names = (
            project.write("recipe.yaml", "split: none\nfinish: [scale]"),
            project.write("a.csv", "k,x\np,1\n"),
        )
        more = project.write("b.parquet", {"x": [3], "k": ["q"]})
        assert project.run("fit", *names, more, "-o", "fitted").train.rows() == [("p", -1), ("q", 1)]

    def test_state_only_fits_the_same_and_removes_the_old_tables(self, project, fitted):
        steps = fitted.state["steps"]
        alone = project.run(*FIT, "--state-only")
        assert files(alone.out) == ["manifest.json", "state.json"]
        assert alone.state["steps"] == steps

    def test_the_next_fit_removes_its_own_stale_tables_alone(self, project):
        project.fit("split: {test: 0.25}", TABLE, "--folds", 2)
        project.write("fitted/validation.csv", "mine")
        project.write("fitted/fold-1/notes.txt", "mine")
        again = project.fit("", TABLE, "--format", "parquet")
        assert files(again.out) == [
            "fold-1",
            "fold-1/notes.txt",
            "manifest.json",
            "state.json",
            "train.parquet",
            "validation.csv",
        ]

    @pytest.mark.parametrize("name", ["train.csv", "test.csv", "state.json"])
    def test_another_file_in_the_way_needs_force(self, project, name):
        project.write(f"fitted/{name}", "mine")
        error = project.fit("split: {test: 0.25}", TABLE, status=2).stderr
        assert name in error
        assert "--force" in error
        assert files(project.folder / "fitted") == [name]
        assert (project.run(*FIT, "--force").out / name).read_text() != "mine"

    def test_an_input_is_not_replaced_even_by_force(self, project):
        project.fit(RECIPE, TABLE, "--force", name="fitted/train.csv", status=2)
        assert (project.folder / "fitted/train.csv").read_text() == TABLE


@pytest.mark.usefixtures("fitted")
class TestApply:
    @pytest.mark.parametrize("arguments", [["clean.csv"], ["-"], ["-", "-o", "-"]])
    def test_standard_streams(self, project, arguments):
        result = project.run(*APPLY, *arguments, stdin=CLEAN)
        assert result.stdout == "x,c_a,c_b,note\n0.5,1,0,hi\n"
        assert "1 row" in result.stderr

    def test_several_inputs_make_one_table_or_a_file_each(self, project):
        more = project.write("in/more.parquet", {"note": ["ho"], "c": ["b"], "x": [8]})
        assert project.run(*APPLY, more, "clean.csv", "-o", "out.csv").table["x"].to_list() == [2, 0.5]
        folder = project.run(*APPLY, more, "clean.csv", "-o", "each/").out
        assert {name: read(folder / name)["x"][0] for name in files(folder)} == {
            "clean.csv": 0.5,
            "more.parquet": 2,
        }

    def test_inputs_with_and_without_the_target_make_one_table(self, project):
        table = project.run(*APPLY, "clean.csv", "data.csv", "-o", "out.csv").table
        assert table["y"].to_list() == [None, 0, 1, 0, 1]

    def test_two_inputs_of_one_name_cannot_share_a_folder(self, project):
        twin = project.write("twin/clean.csv", CLEAN)
        assert "clean.csv" in project.run(*APPLY, twin, "clean.csv", "-o", "each/", status=2).stderr

    @pytest.mark.parametrize(
        ("table", "warning"),
        [
            ("x,c,note,extra\n,a,,1\n", None),
            ("x,c,note\n1,new,hi\n", '"c"|c: '),
            ("x,c,note\n1,,hi\n", "gaps|missing values"),
            ("x,c,note\nno,a,hi\n", "bad value"),
        ],
    )
    def test_quiet_speaks_only_when_something_happened(self, project, table, warning):
        tolerant = "--on-bad-value", "missing", "--max-bad", "1"
        said = project.run(*APPLY, "-", "--quiet", *tolerant, stdin=table).stderr
        assert re.fullmatch(f"warning: .*({warning}).*\n" if warning else "", said)


@pytest.mark.usefixtures("fitted")
class TestExplain:
    def test_the_parameters_and_what_made_each_output(self, project):
        text = project.run("explain", "fitted/state.json").stdout
        for line in (
            "4 rows",
            "scale: 4",
            "categories: a, b",
            r"x +number +x > impute > scale",
            "note, unchanged",
        ):
            assert re.search(line, text)

    @pytest.mark.parametrize(("column", "outputs"), [("c", ["c_a", "c_b"]), ("c_b", ["c_b"])])
    def test_one_column(self, project, column, outputs):
        found = project.run("explain", "fitted/state.json", column, "--json").summary
        assert [step["step"] for step in found["steps"]] == ["one_hot"]
        assert [output["name"] for output in found["outputs"]] == outputs

    def test_parameters_are_unambiguous_and_in_plain_words(self, project, monkeypatch):
        monkeypatch.setenv("COLUMNS", "100")
        recipe = (
            "target: y\ncolumns: {x: [impute: {method: median, by: c}], c: [target_encode], d: [one_hot]}"
        )
        table = {"x": [1_002_010, 1_002_014] * 10, "c": ["gaps", "a, b"] * 10, "d": ["p", None] * 10}
        project.fit(recipe, table | {"y": [0, 1] * 10})
        text = project.run("explain", "fitted").stdout
        for line in (
            "overall: 1002012",
            'by: {"a, b": 1002014, gaps: 1002010}',
            'means: {overall: 0.5, categories: {"a, b": 1, gaps: 0}, of_class: 1}',
            "missing: true",
        ):
            assert f"      {line}\n" in text
        assert re.search("d_p +boolean", text)

    def test_a_cut_mapping_sets_the_rest_apart(self, project):
        project.fit("columns: {x: [impute: {by: c}]}", {"x": range(10), "c": list("abcdefghij")})
        assert "h: 7, and 2 more}" in project.run("explain", "fitted").stdout

    def test_a_column_made_from_no_input(self, project):
        project.fit("prepare: [derive: {one: '1'}]", TABLE)
        assert re.search(r"one +number +derive", project.run("explain", "fitted/state.json").stdout)

    def test_a_long_list_says_that_it_is_cut(self, project):
        project.fit("finish: [pca]", {f"x{i}": [(i + 2) ** j % 31 for j in range(12)] for i in range(10)})
        assert re.search("components: .*2 more", project.run("explain", "fitted/state.json").stdout)


def test_the_manual_has_every_step(project):
    listing = project.run("steps").stdout
    assert all(re.search(rf"^  {name} +\S", listing, re.MULTILINE) for name in MODULES)
    assert [step["name"] for step in json.loads(project.run("steps", "--json").stdout)["steps"]] == list(
        MODULES
    )
    for name in MODULES:
        assert "Example" in project.run("steps", name).stdout
    assert "default standard" in project.run("steps", "scale").stdout
    assert "nullif" in project.run("steps", "derive").stdout


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("fitt", 2, "Did you mean 'fit'?"),
        ("fit recipe.yaml data.csv", 2, "-o"),
        ("fit absent.yaml data.csv -o out", 2, "absent.yaml"),
        ("fit recipe.yaml absent.csv -o out", 2, "absent.csv"),
        ("fit data.csv recipe.yaml -o out", 2, "recipe comes first"),
        ("fit recipe.yaml data.csv -o out --folds 1", 2, "--folds"),
        ("fit recipe.yaml data.csv -o out --folds 9", 1, "fold"),
        ("fit recipe.yaml data.csv -o clean.csv", 2, "clean.csv"),
        ("apply fitted/state.json clean.csv -o clean.csv", 2, "input"),
        ("apply fitted/state.json clean.csv -o fitted/../clean.csv", 2, "input"),
        ("apply fitted/state.json clean.csv --rejects clean.csv", 2, "input"),
        ("apply fitted/state.json clean.csv -o out.csv --rejects out.csv", 2, "out.csv"),
        ("apply fitted/state.json clean.csv -o out.xlsx", 2, "parquet"),
        ("apply fitted/state.json clean.csv --json", 2, "-o"),
        ("apply fitted/state.json clean.csv --rejects r.csv --on-bad-value missing", 2, "--rejects"),
        ("apply fitted/state.json - -", 2, "once"),
        ("apply fitted/state.json fitted/train.csv", 1, '"c"'),
        ("explain fitted/state.json nots", 2, '"note"'),
        ("steps scael", 2, '"scale"'),
    ],
)
def test_errors(project, fitted, command, status, words):
    before = files(project.folder)
    result = project.run(*command.split(), status=status)
    assert result.stderr.startswith("error: ")
    assert words in result.stderr
    assert result.stdout == ""
    assert files(project.folder) == before


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (MemoryError(), 3, "memory"),
        (OSError(28, "No space left"), 3, "No space"),
        (KeyError(1), 70, "Traceback"),
    ],
)
def test_the_machine_and_bugs_have_their_own_statuses(project, fitted, monkeypatch, error, status, words):
    def fail(*_):
        raise error

    monkeypatch.setattr("prepcli.steps.numeric.scaling.Scale.transform", fail)
    assert words in project.apply(CLEAN, status=status).stderr
    assert not (project.folder / "out.csv").exists()


@pytest.mark.parametrize("folds", ["1", "1001", "x", "2.0"])
def test_a_wrong_number_is_shown_with_its_range(project, folds):
    refused = project.run("fit", "r.yaml", "t.csv", "-o", "out", "--folds", folds, status=2)
    assert f'a whole number from 2 to 1000, not "{folds}"' in refused.stderr


def test_an_empty_output_name_is_refused(project):
    project.fit("", {"x": range(20)})
    project.write("new/t.csv", {"x": [1]})
    assert "-o is empty" in project.run("apply", "fitted", "new/t.csv", "-o", "", status=2).stderr


def test_files_are_listed_fold_by_fold(project):
    files = project.fit("split: {seed: 0}", {"x": range(40)}, "--folds", "2").summary["files"]
    names = [name.partition("fitted/")[2] for name in files]
    in_folds = [f"fold-{n}/{name}" for n in (1, 2) for name in ("train.csv", "validation.csv", "state.json")]
    assert names == ["train.csv", "validation.csv", "test.csv", *in_folds, "manifest.json", "state.json"]


def test_wide_characters_are_wrapped_by_their_width():
    assert Paragraph("顧客 名前 住所", hanging=0).wrapped(10) == "顧客 名前\n住所"


class TestProfile:
    @pytest.mark.parametrize(
        ("values", "ends"),
        [
            ([999_000, 1_005_000], ["999,000", "1,005,000"]),
            ([-3_380_000, 9_999_999_999], ["-3,380,000", "9,999,999,999"]),
            ([1, 1.0001], ["1", "1.0001"]),
            ([20_000.25, 20_000.31], ["20,000.2", "20,000.3"]),
            ([0.12345, 45.678], ["0.123", "45.7"]),
            ([2.5, 2.5], ["2.5", "2.5"]),
            ([1, 1.234e14], ["1", "1.23e+14"]),
            ([1.0001e20, 1.0002e20], ["1.0001e+20", "1.0002e+20"]),
        ],
    )
    def test_the_minimum_and_maximum(self, project, values, ends):
        text = project.run("profile", project.write("data.parquet", {"x": list(map(float, values))})).stdout
        assert re.search(r"^  x +(.*)", text, re.MULTILINE)[1].split()[2:4] == ends

    @pytest.mark.parametrize("target", [[], ["--target", "postcode"]])
    def test_a_code_has_no_thousands_separator(self, project, target):
        table = {
            "postcode": [10115, 50667, 80331] * 20,
            "zip": [10001, 94103] * 30,
            "account_id": [7, *range(123_456_700, 123_456_759)],
            "x": [None, 1.5, 2.5, 3.5] * 15,
        }
        text = project.run("profile", project.write("data.csv", table), *target).stdout
        assert {"10115", "94103", "123456758"} <= set(text.split())
        assert not re.search(r"\d,\d", text)

    def test_several_columns_take_the_plural(self, project):
        table = {"id": range(30), "row_id": range(30, 60)}
        table |= {"zip": [1, 5, 9] * 10, "region": [2, 8, 4, 4, 8] * 6}
        table |= {"a": ["has"] * 30, "b": ["has"] * 30, "c": ["is "] * 30}
        text = " ".join(project.run("profile", project.write("data.csv", table)).stdout.split())
        for words in (
            "(21 ignoring the id)",
            "id, row_id: look like ids",
            "zip, region: may be categories stored as numbers: their names suggest so",
            'a, b: are always "has"',
            "c: is always",
        ):
            assert words in text


def test_a_summary_does_not_end_at_an_ellipsis(project):
    summaries = {each["name"]: each["summary"] for each in project.run("steps", "--json").summary["steps"]}
    assert summaries["hash"].endswith("`c_1` ... (feature hashing).")
    assert summaries["autoencode"].endswith("is nonlinear.")
    assert summaries["sqrt"] == "Take the square root."


def test_the_expression_language_fits_60_columns(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    text = project.run("steps", "derive").stdout
    assert max(map(len, text.splitlines())) <= 60
    manual = project.run("steps", "derive", "--json").summary["appendix"].replace("###", "").split()
    assert text.split()[-len(manual) :] == manual


def test_lint_prints_what_would_stop_fit_once_before_its_hint(project):
    files = (
        project.write("recipe.yaml", "split: none\ncolumns: {x: [log]}"),
        project.write("data.csv", "x\n1\n-2\n"),
    )
    found = project.run("lint", *files)
    message, at, hint, _, verdict = found.stdout.splitlines()
    assert message.startswith('in the data: log on column "x"')
    assert (at, hint[:12], found.stderr) == ("  at data.csv:3", "  hint: log ", "")
    assert verdict == "recipe.yaml: `fit` would stop on this data; no advice"
    assert project.run("lint", *files, "--quiet").stderr.startswith("warning: `fit` would stop")


def test_a_boolean_is_called_a_boolean(project):
    assert "takes number, boolean, text" in project.run("steps", "linear_score").stdout
    project.fit("", {"b": [0, 2]}, out="numbers")
    project.fit("", {"b": [True, False]})
    assert "  boolean: b\n" in project.run("lint", "recipe.yaml", "data.csv").stdout
    shown = project.run("diff", "numbers", "fitted", status=1).stdout
    assert "b (number -> boolean)" in shown and "type: number -> boolean" in shown
    assert "flag (boolean)" in project.run("profile", "data.csv", "--types", "b=bool", status=2).stderr


def test_diff_calls_no_split_none(project):
    project.fit("split: {method: random, test: 0.25}", TABLE)
    project.run("fit", "recipe.yaml", "data.csv", "-o", "whole", "--split", "none")
    assert "split: method: random -> none" in project.run("diff", "fitted", "whole").stdout
