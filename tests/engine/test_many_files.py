"""Small files share partitions, and each must still come out as it would alone."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

import prepcli
from prepcli import api
from prepcli.data.errors import DataError
from prepcli.data.settings import FileLayout
from prepcli.engine import loading
from prepcli.engine.guard import Guard
from prepcli.io.formats import open_tables
from prepcli.recipe.expect import OUTCOMES

FILES = {
    "a.csv": "x,y\n1,0\n3,1\n",
    "b.csv": "y,x\n1,5\n0,oops\n1,7\n",
    "empty.csv": "x,y\n",
    "c.csv": "x,y\n9,0\n",
    "all-bad.csv": "x,y\noops,0\n",
    "d.csv": "x;y\n1,5;0\n",
    "no-target.csv": "x\n11\n",
    "e.csv": "x,y\n13,0\n",
    "spare-commas.csv": "x,y\n17,0,\n19,1,\n",
    "late-header.csv": "\n\nx,y\n21,0\n",
    "titled.csv": "Sales\nx,y\n23,0\n25,1\n",
}


@pytest.fixture
def state(project):
    return str(project.fit("target: y\nsplit: none\ncolumns: {x: [scale]}", FILES["a.csv"]).out)


@pytest.fixture
def paths(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    pl.DataFrame({"x": [15], "y": [1]}).write_parquet(tmp_path / "f.parquet")
    return [str(tmp_path / name) for name in [*FILES, "f.parquet"]]


@pytest.mark.parametrize("partition_rows", [None, 1, 2])
def test_each_file_comes_out_as_it_would_alone(state, paths, tmp_path, partition_rows):
    options = api.Options(rejects=str(tmp_path / "bad.csv"), max_bad="100%", partition_rows=partition_rows)
    for path in paths:
        api.apply_files(state, [path], f"{tmp_path}/alone/", options)
    api.apply_files(state, paths, f"{tmp_path}/together/", options)
    alone, together = (
        {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}
        for name in ("alone", "together")
    )
    assert together == alone
    assert pl.read_csv(tmp_path / "bad.csv")["line"].to_list() == [3, 2]


def test_one_table_has_the_rows_in_order(state, paths, tmp_path):
    out = tmp_path / "all.csv"
    api.apply_files(state, paths, str(out), api.Options(on_bad_value="missing", max_bad="100%"))
    assert pl.read_csv(out)["x"].to_list() == [
        -1,
        1,
        3,
        None,
        5,
        7,
        None,
        -0.5,
        9,
        11,
        15,
        17,
        19,
        21,
        23,
        13,
    ]


@pytest.mark.parametrize(
    "start",
    [
        "no,kg,cm\n",
        "-,-,-\n",
        "# a,b,c\n",
        "1,2,3\n\nname,weight,height\n",
        "1,2,3\n,,\nname,weight,height\n",
        "",
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_later_file_is_judged_as_it_would_be_alone(tmp_path, start, ending):
    body = "".join(f"{row},{row}.5,7\n" for row in range(50))
    paths = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for path, text in zip(paths, ["", start], strict=True):
        Path(path).write_bytes(f"id,w,h\n{text}{body}".replace("\n", ending).encode())

    def outcome(names):
        try:
            source = open_tables(names, FileLayout())[-1]
        except DataError as error:
            return str(error)
        return source.columns, source.notes

    assert outcome(paths) == outcome(paths[1:])


def test_the_guard_gets_the_counts_that_each_file_has_alone(project, monkeypatch):
    """Some of these steps say which rows they counted, and the others only how many."""
    random, added = np.random.default_rng(0), []
    recipe = """
split: none
columns:
  a: [impute: mean, outliers: percentile]
  b: [impute: mean, outliers: percentile]
  kind: [one_hot]
  text: [extract: '([0-9]+)']
  c: [impute_knn: {using: [d]}]
"""

    def table(rows, new):
        values = np.where(random.random((4, rows)) < 0.2, np.nan, random.normal(size=(4, rows)) * (1 + new))
        words = {name: random.choice(["k1", "k2", "new"][: 2 + new], rows) for name in ("kind", "text")}
        return pl.DataFrame(dict(zip("abcd", values, strict=True)) | words).fill_nan(None).write_csv()

    state = str(project.fit(recipe, table(50, 0)).out)
    paths = [str(project.folder / project.write(f"{rows}.csv", table(rows, 1))) for rows in (9, 1, 30, 14)]
    monkeypatch.setattr(
        Guard, "add", lambda _, file, name, rows, found, __: added.append((name, rows, +found))
    )
    monkeypatch.setattr(Guard, "check_file", lambda *_: None)
    for some in [*([path] for path in paths), paths]:
        api.apply_files(state, some, str(project.folder / "new.csv"))
    assert added[4:] == added[:4]
    assert {outcome for *_, found in added for _, outcome in found} == set(OUTCOMES)


def test_small_files_are_fitted_as_one_file_of_their_rows_is(project, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_WAITING", 2)
    rows = [f"{n},{n / 4},{'0' * (n == 17)}{n},2024-01-{n + 1:02},k{n % 3}\n" for n in range(25)]
    rows[22] = "22,NA,22,,k1\n"
    header, recipe = "n,x,code,day,kind\n", "split: none\ncolumns: {x: [scale], kind: [one_hot]}"
    paths = [project.write(f"{at}.csv", header + "".join(rows[at : at + 5])) for at in range(0, 25, 5)]
    monkeypatch.chdir(project.folder)
    whole = prepcli.fit(yaml.safe_load(recipe), project.write("all.csv", header + "".join(rows)))
    parts = prepcli.fit(yaml.safe_load(recipe), paths)
    assert parts.state.digest == whole.state.digest
    assert parts.train.equals(whole.train)
    assert parts.train["code"].to_list()[16:18] == ["16", "017"]
