"""The manifest, the state's digest in Parquet files, and `pack`."""

import hashlib
import json
import shutil

import polars as pl
import pyarrow.parquet as pq
import pytest

import prepcli
from prepcli.api import opening

JOIN = "prepare: [join: {file: side/shops.csv, key: shop}]\ncolumns: {x: [scale]}\n"
DATA = {"shop": ["a", "b"] * 10, "x": range(20)}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def joined(project):
    project.write("side/shops.csv", "shop,size\na,10\nb,20\n")
    project.fit(JOIN + "split: {test: 0.25}", DATA, "--folds", 2, name="data.parquet")
    return project


def test_the_manifest_has_the_digest_of_every_file(joined):
    folder = joined.folder
    found = json.loads((folder / "fitted/manifest.json").read_text())
    assert found["state"] == sha256(folder / "fitted/state.json")
    assert [found["recipe"], *found["inputs"], *found["side_tables"]] == [
        {"name": name.rpartition("/")[2], "sha256": sha256(folder / name)}
        for name in ("recipe.yaml", "data.parquet", "side/shops.csv")
    ]
    assert (found["versions"]["prepcli"], found["summary"]["rows_read"]) == (prepcli.__version__, 20)
    assert found["inputs"][0]["sha256"][:16] in joined.run("explain", "fitted").stdout


def test_a_file_that_is_replaced_before_it_is_opened_stops_the_fit(project, monkeypatch):
    """Its digest may be the old file's."""
    monkeypatch.chdir(project.folder)
    path, open_files = project.write("data.csv", "x\n1\n2\n"), opening.open_files

    def replace_and_open(*arguments):
        shutil.move(project.write("newer.csv", "x\n3\n4\n5\n"), path)
        return open_files(*arguments)

    monkeypatch.setattr(opening, "open_files", replace_and_open)
    recipe = project.write("recipe.yaml", "split: none\ncolumns: {x: [scale]}")
    assert "changed" in project.run("fit", recipe, path, "-o", "fitted", status=None).stderr
    assert not (project.folder / "fitted").exists()
    with pytest.raises(prepcli.PrepcliError, match="changed"):
        prepcli.fit(recipe, path)


def test_parquet_files_name_their_state(joined):
    joined.apply(DATA, out="new.parquet")
    states = {"new.parquet": "fitted", "fitted/train.parquet": "fitted", "fitted/test.parquet": "fitted"}
    for name, folder in (states | {"fitted/fold-2/train.parquet": "fitted/fold-2"}).items():
        digest = pq.read_metadata(joined.folder / name).metadata[b"prepcli.state"].decode()
        assert digest == sha256(joined.folder / folder / "state.json")


def test_the_manifest_is_the_same_in_any_folder(project):
    found = set()
    for place in project.folder / "here", project.folder / ("there" * 20):
        recipe = project.write(place / "r.yaml", "split: none\ncolumns: {x: [log]}")
        data = project.write(place / "d.csv", "Sales\n\nx,y\n1,a\n-1,b\n")
        project.run("fit", recipe, data, "-o", place / "out", "--rejects", place / "bad.csv", "--max-bad", 1)
        found.add((place / "out/manifest.json").read_text())
    (text,) = found
    assert "d.csv" in " ".join(json.loads(text)["summary"]["notices"])
    assert "/" not in text


def test_a_pipe_and_a_frame_have_no_digest(project):
    project.run("fit", project.write("r.yaml", "split: none"), "-", "-o", "out", stdin="x\n1\n")
    assert prepcli.load(project.folder / "out").manifest.inputs[0].sha256 is None
    manifest = prepcli.fit(project.folder / "r.yaml", pl.DataFrame({"x": [1]})).state.manifest
    assert (manifest.recipe.sha256, manifest.inputs[0].sha256) == (sha256(project.folder / "r.yaml"), None)


def test_the_manifest_of_another_state_is_not_shown(joined):
    prepcli.fit({"split": "none"}, pl.DataFrame(DATA)).state.save(joined.folder / "fitted/state.json")
    assert joined.run("explain", "fitted", "--json").summary["manifest"] is None


def test_another_program_s_manifest_is_kept(project):
    project.write("fitted/manifest.json", '{"name": "mine"}')
    assert "manifest.json" in project.fit("", DATA, status=2).stderr
    assert (project.folder / "fitted/manifest.json").read_text() == '{"name": "mine"}'


def test_a_pack_works_wherever_it_is_copied(joined):
    expected = joined.apply(DATA).table
    joined.run("pack", "fitted", "-o", "release")
    shutil.move(joined.folder / "release", moved := joined.folder / "far/away")
    for name in "side", "fitted":
        shutil.rmtree(joined.folder / name)
    assert joined.run("apply", moved, "new.csv", "-o", "again.csv").table.equals(expected)
    assert prepcli.load(moved).manifest.inputs[0].name == "data.parquet"


def test_tables_of_one_name_stay_apart(project):
    project.write("one/t.csv", "k,a\n1,10\n")
    project.write("two/t.csv", "k,b\n1,20\n")
    project.fit("prepare: [join: {file: one/t.csv, key: k}, join: {file: two/t.csv, key: k}]", "k\n1\n")
    prepcli.load(project.folder / "fitted").pack(project.folder / "release")
    assert prepcli.load(project.folder / "release").apply({"k": 1}) == {"k": 1, "a": 10, "b": 20}


def test_a_table_given_to_load_is_the_one_packed(joined):
    other = joined.folder / joined.write("other.parquet", {"shop": ["a"], "size": [99]})
    prepcli.load(joined.folder / "fitted", {"shops": other}).pack(joined.folder / "release")
    assert prepcli.load(joined.folder / "release").apply({"shop": "a", "x": 1})["size"] == 99


def test_a_pack_replaces_only_an_earlier_pack(joined):
    assert "--force" in joined.run("pack", "fitted/fold-1", "-o", "fitted", status=2).stderr
    joined.run("pack", "fitted", "-o", "release")
    joined.write("release/model.txt", "mine")
    joined.fit("", DATA, out="plain")
    joined.run("pack", "plain", "-o", "release")
    assert sorted(path.name for path in (joined.folder / "release").iterdir()) == [
        "manifest.json",
        "model.txt",
        "state.json",
    ]


def test_a_missing_table_stops_the_pack(joined):
    shutil.rmtree(joined.folder / "side")
    assert "shops.csv" in joined.run("pack", "fitted", "-o", "release", status=2).stderr
    assert not (joined.folder / "release").exists()
