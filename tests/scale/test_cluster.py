import socket
import subprocess
import sys

import pytest

from prepcli.api import Options, fit_files
from prepcli.engine import cluster as on_dask
from prepcli.engine.store import Stored
from tests.conformance.trial import contents
from tests.dask_cluster import HERE, dask_cluster
from tests.scale.orders import RECIPE, orders

ROWS = 200_000


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_cluster_writes_the_same_bytes_and_the_client_holds_no_table(project, cluster, monkeypatch, ending):
    data, name = orders(ROWS), f"data.{ending}"
    here, applied = project.fit(RECIPE, data, name=name), project.apply(data, name=name, out=f"here.{ending}")
    for method in ("__init__", "load"):
        monkeypatch.setattr(Stored, method, lambda *_: pytest.fail("the client touched the table"))
    there = project.run("fit", "recipe.yaml", name, "-o", "there", "--cluster", cluster)
    assert contents(there.out) == contents(here.out)
    there = project.run("apply", "there", name, "-o", f"there.{ending}", "--cluster", cluster)
    assert there.out.read_bytes() == applied.out.read_bytes()


def test_a_cluster_reads_stdin_and_writes_stdout(project, cluster):
    project.fit("columns: {x: [scale]}", "x\n1\n3\n")
    assert project.run("apply", "fitted", "-", "--cluster", cluster, stdin="x\n5\n").stdout == "x\n3.0\n"


def test_bad_data_on_a_worker_is_told_as_ever(project, cluster):
    for table, words in (("x\n1\n0\n", "data.csv:3"), ('x\n1\n"2\n', "quote")):
        assert words in project.fit("columns: {x: [log]}", table, "--cluster", cluster, status=1).stderr
    rejects = "--rejects", "bad.csv", "--max-bad", "1"
    assert project.fit("columns: {x: [log]}", "x\n1\n0\n", "--cluster", cluster, *rejects).train.height == 1
    assert (project.folder / "bad.csv").read_text().startswith("x,line,reason\n0,3,")


def test_a_local_cluster(project, tmp_path):
    alone = project.fit(RECIPE, orders(20_000))
    command = [sys.executable, "-m", "prepcli", "fit", "recipe.yaml", "data.csv", "-o", tmp_path / "out"]
    done = subprocess.run(
        [*command, "--cluster", "local"], cwd=alone.out.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "distributed" not in done.stderr
    assert contents(tmp_path / "out") == contents(alone.out)


def test_a_worker_may_die_in_mid_fit(project, tmp_path):
    files = project.write("recipe.yaml", RECIPE), project.write("data.csv", orders(20_000))
    recipe, data = (str(tmp_path / name) for name in files)
    with dask_cluster(tmp_path) as (address, workers):

        def kill_one(doing, share):
            if doing == "fitting, pass 2" and share < 1:  # Other partitions are under way.
                workers[0].kill()

        options = Options(cluster=address, progress=kill_one, partition_rows=2000)
        fit_files(recipe, [data], str(tmp_path / "there"), options)
        assert workers[0].poll() is not None
    fit_files(recipe, [data], str(tmp_path / "here"), Options(partition_rows=2000))
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_another_version_on_the_workers(project, cluster, monkeypatch):
    monkeypatch.setattr(on_dask, "__version__", "99.0")
    assert "this is prepcli 99.0" in project.fit("", "x\n1\n", "--cluster", cluster, status=3).stderr


@pytest.mark.parametrize("library", ["Polars", "pyarrow"])
def test_another_library_on_the_workers(project, cluster, monkeypatch, library):
    monkeypatch.setitem(on_dask.versions(), library, "0.1")
    stderr = project.fit("", "x\n1\n", "--cluster", cluster, status=3).stderr
    assert f"has {library} " in stderr and "the client has 0.1" in stderr


def test_no_scheduler(project, monkeypatch):
    monkeypatch.setattr(on_dask, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as taken:  # Our own port, where nothing listens.
        taken.bind((HERE, 0))
        address = f"tcp://{HERE}:{taken.getsockname()[1]}"
        assert "no Dask scheduler answers" in project.fit("", "x\n1\n", "--cluster", address, status=3).stderr


def test_a_missing_extra_gives_the_install_command(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "prepcli.engine.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in project.fit("", "x\n1\n", "--cluster", "local", status=2).stderr
