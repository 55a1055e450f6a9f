"""States that a released build wrote give the outputs that it gave. README.md describes them."""

import json
import pickle
import shutil
import tarfile

import polars as pl
import pytest

import prepcli
from prepcli.data.errors import StateError
from prepcli.recipe.state_file import decode_state
from prepcli.steps.registry import MODULES
from tests.conformance.trial import assert_same_cells, cells
from tests.support import ROOT

FORMAT_1 = ROOT / "tests/states/format-1"

with tarfile.open(FORMAT_1 / "released.tar.xz") as archive:
    FILES = {entry.name: archive.extractfile(entry).read() for entry in archive}


def having(file):
    return [name.removesuffix(f"/{file}") for name in FILES if name.endswith(f"/{file}")]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    for name, content in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    shutil.copytree(FORMAT_1, root / "chained")
    return root


def test_every_released_step_and_recipe_still_exists():
    states = {name: json.loads(FILES[f"{name}/state.json"]) for name in having("state.json")}
    wanted = {f"steps/{name}" for name in MODULES} | {
        f"recipes/{p.stem}" for p in ROOT.glob("recipes/*.yaml")
    }
    assert set(states) - {"chained", "reading/local_formats"} <= wanted
    for name, state in states.items():
        assert state["format"] == 1
        if name.startswith("steps/"):
            assert name.removeprefix("steps/") in [step["step"] for step in state["steps"]]


@pytest.mark.parametrize("name", [*having("state.json"), "chained"])
def test_apply(project, kept, name):
    if name == "steps/embed":
        pytest.importorskip("onnxruntime")
    made = project.run("apply", kept / name / "state.json", kept / name / "input.csv", "-o", "out.csv").out
    assert_same_cells(cells(made), cells(kept / name / "expected.csv"), 1e-12)


@pytest.mark.parametrize("name", having("inverted.csv"))
def test_invert(project, kept, name):
    made = project.run(
        "invert", kept / name / "state.json", kept / name / "expected.csv", "-o", "out.csv"
    ).out
    assert_same_cells(cells(made), cells(kept / name / "inverted.csv"), 1e-9)


@pytest.mark.parametrize(
    "name",
    ["chained", "recipes/customers", "recipes/point_in_time", "recipes/tagged_text", "steps/stop_words"],
)
def test_explain_and_check(project, kept, name):
    state = kept / name / "state.json"
    explained = project.run("explain", state, "--json").summary
    assert [each["name"] for each in explained["outputs"]] == list(json.loads(state.read_bytes())["outputs"])
    rows = cells(kept / name / "input.csv").height
    assert project.run("check", state, kept / name / "input.csv", "--json").summary["rows"] == rows


def test_a_pickle_opens_and_is_saved_in_the_current_format(project, kept):
    folder = kept / "recipes/customers"
    state = pickle.loads(FILES["recipes/customers/state.pickle"])
    assert state.apply(folder / "input.csv").equals(prepcli.load(folder).apply(folder / "input.csv"))
    state.save(project.folder / "saved.json")
    assert json.loads((project.folder / "saved.json").read_bytes())["format"] == 2
    made = project.run("apply", "saved.json", folder / "input.csv", "-o", "out.csv").out
    assert_same_cells(cells(made), cells(folder / "expected.csv"), 1e-12)


def rewritten(project, kept, step, text, **options):
    """What the step of a released state makes of one text, with no other step."""
    state = json.loads(FILES[f"steps/{step}/state.json"])
    (record,) = [each for each in state["steps"] if each["step"] == step]
    record["options"] |= options
    state |= {"steps": [record], "outputs": json.loads(FILES["steps/stop_words/state.json"])["outputs"]}
    table = cells(kept / "steps" / step / "input.csv").with_columns(last_ticket=pl.lit(text))
    files = project.write("state.json", json.dumps(state)), project.write("new.csv", table)
    return project.run("apply", *files, "-o", "out.csv").table["last_ticket"][0]


@pytest.mark.parametrize(
    ("options", "text", "wanted"),
    [
        ({"keep": []}, "hi this is not a good parcel and I don't ever want it", "not parcel don't"),
        ({"keep": ["good"], "words": ["never"]}, "the problem is never good", "good"),
        ({"language": "de"}, "das ist kein gutes Paket", "kein Paket"),
        ({"language": "none"}, "hi the parcel", "the parcel"),
    ],
)
def test_stop_words_removes_the_long_list_as_before_but_no_negation(project, kept, options, text, wanted):
    assert rewritten(project, kept, "stop_words", text, **options) == wanted


def test_lemmatize_changes_negations_as_before(project, kept):
    assert rewritten(project, kept, "lemmatize", "it isn't") == "it be"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"steps"', '"stops"', "steps"),
        ('"steps": [', '"steps": [7,', r"steps\[0\]"),
        ('"step": "stop_words"', '"step": ["stop_words"]', r"steps\[1\]\.step"),
        ('"language": "en"', '"language": "xx"', 'stop_words: there is no language "xx"'),
        ('"language": "en"', '"language": 1', "record of stop_words"),
        ('"section": "columns"', '"section": 1', "section"),
        ('"tables"', '"novel": 1, "tables"', "novel"),
        ('"tables"', "", "damaged"),
    ],
)
def test_a_damaged_state(old, new, words):
    text = FILES["steps/stop_words/state.json"].decode()
    assert old in text
    with pytest.raises(StateError, match=words) as raised:
        decode_state(text.replace(old, new).encode(), "old.json")
    assert "the state old.json is damaged" in raised.value.message


SMALL = json.loads((FORMAT_1 / "small.json").read_bytes())
JULY = "t,x\n2024-07-15T00:30+02:00,1\n"


@pytest.mark.parametrize(
    ("name", "table", "wanted"),
    [
        ("decimal option", "x;y\n2.500;1\n", [2500]),
        ("decimal unknown", "x;y\n1,125;2,5\n", [1.125]),
        ("decimal unknown", 'x,y,z\n1.125,1,"2,5"\n', [1.125]),
        ("decimal unknown", "x,y\n$5,1\n", [5]),
        ("own offset", "t,x\n2024-02-15T00:30+01:00,1\n", [0]),
        ("own offset", JULY, "timezone"),
        ("own offset", "t,x\n2024-02-15 00:30,1\n", "naive_times"),
        ("named offset", JULY, [23]),
        ("local times", "t,x\n2024-07-15 10:00,1\n2024-07-15T10:00Z,1\n", [10, 12]),
        ("backslash n", "c,x\n\\N,1\nred,1\n", [0, 1]),
        ("no-break space", "c,x\nNew\xa0York,1\n", [1]),
        ("words", "x\n****\n", ["****"]),
        ("no words", "x,y\n****,1\n", "not a number"),
        ("long integers", f"x,y\n{2**60 + 1},1\n,1\n", [2**60 + 1, 0]),
        ("lists", "t,x\n\"['a', 'b']\",1\n", [1]),
        (
            "typos",
            "s\nLONDON BOROUGH OF BROMLEY\nLONDON BOROUGH OF BARNETT\n",
            [f"LONDON BOROUGH OF {name}" for name in ("BROMLEY", "BARNET")],
        ),
    ],
)
def test_what_format_1_left_implicit(project, name, table, wanted):
    project.write("fitted/state.json", json.dumps(SMALL[name]))
    done = project.apply(table, status=int(isinstance(wanted, str)))
    assert wanted in done.stderr if done.status else done.table.to_series().to_list() == wanted
