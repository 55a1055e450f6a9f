"""File names that are not UTF-8."""

import os
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")

NAME = os.fsdecode(b"caf\xe9")
DATA, RECIPE = f"{NAME}/{NAME}.csv", f"{NAME}/{NAME}.yaml"
TABLE = "k,x,y\n" + "".join(f"{'ab'[n % 2]},{n * 7 % 31},{n % 3 % 2}\n" for n in range(100))


@pytest.fixture(autouse=True)
def files(project):
    project.write(DATA, TABLE)
    project.write(RECIPE, "target: y\ncolumns: {x: [scale], k: [one_hot]}\n")


def test_json_gives_names_that_can_be_opened(project):
    fitted = project.run("fit", RECIPE, DATA, "-o", f"{NAME}/out", "--json", "--report", f"{NAME}.html")
    applied = project.run("apply", f"{NAME}/out", DATA, "-o", f"{NAME}.csv", "--json")
    files = fitted.summary["files"] + applied.summary["files"]
    assert len(files) == 7 and all((project.folder / name).is_file() for name in files)
    assert "caf\\udce9.csv" in (project.folder / f"{NAME}.html").read_text()
    for command in (["check", f"{NAME}/out", DATA], ["profile", DATA], ["lint", RECIPE], ["init", DATA]):
        assert project.run(*command, "--json").summary


def test_rejected_rows_name_their_file(project):
    project.write(f"{NAME}.csv", TABLE + "a,oops,1\n")
    project.run("fit", RECIPE, DATA, f"{NAME}.csv", "-o", "out", "--rejects", "bad.csv")
    assert "oops,1,caf\\udce9.csv,102" in (project.folder / "bad.csv").read_text()


def test_a_path_that_a_state_cannot_hold(project):
    project.write(f"{NAME}/side.csv", "k,v\na,1\nb,2\n")
    project.write(RECIPE, "prepare: [join: {file: side.csv, key: k}]\n")
    assert 'side.csv" is not UTF-8' in project.run("fit", RECIPE, DATA, "-o", "out", status=2).stderr
    assert project.run("fit", RECIPE, DATA, "-o", f"{NAME}/out").train["v"].sum() > 0


@pytest.mark.parametrize("value", [NAME, "caf%E9"])
def test_a_partition_value_is_not_garbled(project, value):
    project.write("part.parquet", {"x": [1]})
    (project.folder / f"table/k={value}").mkdir(parents=True)
    (project.folder / "part.parquet").rename(project.folder / f"table/k={value}/0.parquet")
    assert "not UTF-8" in project.run("profile", "table", status=1).stderr
