import json
import shutil

import pytest

from tests.support import ROOT, SAMPLES

RECIPE = "target: y\ncolumns: {x: [scale], c: [one_hot]}"
TABLE = "x,c,y\n1,a,0\n3,b,1\n"


def test_it_is_strict_json_with_no_path_or_training_row(project):
    fitted = project.fit((ROOT / "recipes/customers.yaml").read_text(), SAMPLES / "customers.csv")
    text = (fitted.out / "state.json").read_text(encoding="utf-8")
    assert json.loads(text, parse_constant=pytest.fail)["format"] == 2
    assert not any(
        private in text for private in (str(SAMPLES), str(project.folder), "000002", "please cancel")
    )
    assert max(map(len, text.splitlines())) < 120


def test_apply_needs_the_state_alone(project):
    shutil.copy(project.fit(RECIPE, TABLE).out / "state.json", project.folder / "model.json")
    shutil.rmtree(project.folder / "fitted")
    (project.folder / "recipe.yaml").unlink()
    (project.folder / "data.csv").unlink()
    assert project.run("apply", "model.json", "-", stdin="x,c\n5,b\n").stdout == "x,c_a,c_b\n3.0,0,1\n"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 2', '"format": 3, "novel": []', "format 3"),
        ('"format": 2,', "", "not a prepcli state"),
        ('"tables"', "", "damaged"),
        ('"step": "scale"', '"step": "os.system"', "os.system"),
        ('"scale": 1.0', '"scale": 0', "scale"),
        ('"scale": 1.0', '"scale": NaN', "damaged"),
        ('"center": 2.0', '"center": "2"', "center"),
        ('"method": "standard"', '"method": "other"', "method"),
        ('"b"', '"a"', "one_hot"),
        ('"b"', '"b", "c"', "damaged"),
        ('"c_b": "flag"', '"c_z": "flag"', "outputs"),
    ],
)
def test_a_newer_or_damaged_state_is_refused(project, old, new, words):
    path = project.fit(RECIPE, TABLE).out / "state.json"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert words in project.apply(TABLE, status=2).stderr


@pytest.mark.parametrize("name", ["recipe.yaml", "data.csv", "absent.json"])
def test_another_file_in_its_place(project, name):
    project.fit(RECIPE, TABLE)
    assert "prepcli fit" in project.run("apply", name, "fitted/train.csv", status=2).stderr


def test_values_too_large_to_save_are_refused(project):
    assert '"x"' in project.fit("finish: [scale: minmax]", "x\n-1.7e308\n1.7e308\n", status=1).stderr


@pytest.mark.parametrize("step", ["impute", "outliers", "scale"])
def test_groups_that_do_not_match_their_values_are_refused(project, step):
    path = project.fit(f"columns: {{x: [{step}: {{by: c}}]}}", TABLE).out / "state.json"
    state = json.loads(path.read_text())
    for groups, words in [(["a"], "one value for each group"), (["a", "a"], "listed twice")]:
        state["steps"][0]["learned"]["groups"] = groups
        path.write_text(json.dumps(state))
        assert words in project.apply(TABLE, status=2).stderr


def test_long_parameters_take_one_line(project):
    table = {"x": list(range(20_000)), "c": [f"group {number:05}" for number in range(20_000)]}
    path = project.fit("columns: {x: [impute: {by: c}, scale]}", table).out / "state.json"
    assert sum(len(line) > 1000 for line in path.read_text().splitlines()) == 1
    assert json.loads(path.read_text())["steps"][0]["learned"] == {
        "overall": 9999.5,
        "groups": table["c"],
        "by": table["x"],
    }


def test_bounds_by_group_in_format_1(project):
    path = project.fit("columns: {x: [outliers: {by: c}]}", TABLE).out / "state.json"
    state = json.loads(path.read_text()) | {"format": 1, "train": {"rows": 2, "gaps": {}}}
    by = {"a": {}, "b": {"low": 1.0, "high": 2.0}}
    state["steps"][0]["learned"] = {"overall": {"low": 0.0, "high": 5.0}, "by": by}
    path.write_text(json.dumps(state))
    assert project.apply("x,c,y\n9,a,0\n9,b,0\n-9,b,0\n9,new,0\n").table["x"].to_list() == [9, 2, 1, 5]
