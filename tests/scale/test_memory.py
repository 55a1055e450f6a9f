import resource
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from prepcli.data.machine import allowed_memory, cpu_quota
from prepcli.engine import budget
from prepcli.engine.budget import Budget, parse_size
from prepcli.engine.store import Store, Stored
from prepcli.engine.workspace import Workspace
from prepcli.io.parquet import file as parquet_file
from tests.conformance.trial import contents
from tests.scale.orders import RECIPE, orders


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("orders") / "orders.csv"
    orders(500_000).write_csv(path)
    return path


@pytest.fixture
def spills(monkeypatch):
    found, spill = [], Stored.spill
    monkeypatch.setattr(Stored, "spill", lambda self, folder: (found.append(folder), spill(self, folder)))
    return found


def test_a_spilled_fit_writes_the_same_bytes(project, table, spills, scratch):
    held = project.fit(RECIPE, table, out="held")
    assert not spills
    spilled = project.fit(RECIPE, table, "--memory", "200MB", out="spilled")
    assert {folder.parent for folder in spills} == {scratch}
    assert contents(spilled.out) == contents(held.out)


@pytest.mark.parametrize(
    "split", ["group: shop\nsplit: group", "time: id\nsplit: time", "id: id\nsplit: hash", "split: random"]
)
def test_every_split_and_its_folds_work_spilled(project, split, spills):
    recipe, data = f"target: y\n{split}\ncolumns: {{kind: [target_encode]}}", orders(3000)
    held = project.fit(recipe, data, "--folds", "3", out="held")
    spilled = project.fit(recipe, data, "--folds", "3", "--memory", "1MB", out="spilled")
    assert spills
    assert contents(spilled.out) == contents(held.out)


def test_a_failed_fit_leaves_no_spill(project, spills):
    project.fit("columns: {x: [scale, log]}", "x\n1\n2\n", "--memory", "1MB", status=1)
    assert spills


def test_a_table_that_will_not_fit_goes_to_disk_from_its_first_block(project, monkeypatch):
    """Its blocks would otherwise wait in memory, beside the reader's, until the allowance was used up."""
    in_memory, put = [], Store.put

    def watched(store, values):
        in_memory.append((stored := put(store, values)).path is None)
        return stored

    monkeypatch.setattr(Store, "put", watched)
    monkeypatch.setattr(Budget, "of", lambda total: Budget(1, 40_000, 10**6, 10**8))
    monkeypatch.setattr(parquet_file, "BLOCK_CELLS", 1)
    monkeypatch.setattr(parquet_file, "FEWEST_ROWS", 500)
    pl.DataFrame({"x": range(5000)}).write_parquet(path := project.folder / "data.parquet")
    project.fit("split: none", path)
    assert in_memory[:10] == [True] + [False] * 9


def test_large_batches_get_fewer_threads(monkeypatch):
    monkeypatch.setattr(budget, "cores", lambda: 2)
    with Workspace("500MB") as workspace:
        for size, taken in [(10**7, 3), (2**26, 1), (10**7, 1)]:
            workspace.limit_threads(size)
            items = iter(range(10))
            next(workspace.map(str, items))
            assert next(items) == taken
    assert Budget.of(10**10).threads_for(2**26) == 2


def test_a_budget_that_a_wide_table_cannot_keep_gets_a_warning(project, monkeypatch):
    monkeypatch.setattr(budget, "_WIDE_COLUMNS", 1)
    monkeypatch.setattr(budget, "_WIDE_CELLS", 4)
    data, warning = "a,b\n1,2\n3,4\n5,6\n", "writing 2 columns needs about 700 MB"
    assert project.fit("split: none", data, "--memory", "500MB").stderr.count(warning) == 1
    assert warning not in project.fit("split: none", data, "--memory", "700MB").stderr
    assert warning not in project.fit("split: none", data[:-4], "--memory", "500MB").stderr


def start(project, table, **settings):
    recipe = project.write("recipe.yaml", RECIPE)
    command = [sys.executable, "-m", "prepcli", "fit", recipe, table, "-o", "out", "--memory", "1MB"]
    return subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE, text=True, **settings)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_spills_do_not_outlive_a_stopped_run(project, table, scratch, ending):
    with start(project, table) as process:
        while not list(scratch.glob("*/*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(ending)
    assert process.returncode == -ending
    if ending == signal.SIGKILL:
        assert list(scratch.iterdir())
        project.fit("", "x\n1\n")
    assert not list(scratch.iterdir())


def test_a_full_temporary_disk_is_the_machines_fault(project, table, scratch):
    with start(
        project, table, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5,) * 2)
    ) as run:
        assert str(scratch) in run.stderr.read()
    assert run.returncode == 3
    assert not (project.folder / "out").exists()


@pytest.mark.parametrize(
    ("text", "size"), [("500MB", 5 * 10**8), ("1.5 gb", 15 * 10**8), ("2GiB", 2**31), ("2G", 2 * 10**9)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["2", "lots", "0GB", "-1GB"])
def test_what_is_no_size_is_refused(project, text):
    assert "500MB" in project.fit("", "x\n1\n", "--memory", text, status=2).stderr


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/jobs/mine", {"jobs/memory.max": "1000000", "jobs/mine/memory.max": "max"}),
        ("3:cpu:/\n2:memory:/box", {"memory/box/memory.limit_in_bytes": "1000000"}),
    ],
)
def test_a_container_limits_the_default(project, groups, limits):
    project.write("proc/self/cgroup", groups)
    for name, limit in limits.items():
        project.write(f"sys/fs/cgroup/{name}", limit)
    assert allowed_memory(project.folder) == 1_000_000


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/jobs/mine", {"jobs/cpu.max": "150000 100000", "jobs/mine/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        (
            "3:cpu,cpuacct:/box",
            {"cpu,cpuacct/cpu.cfs_quota_us": "5", "cpu,cpuacct/cpu.cfs_period_us": "10"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_cpu_quota(project, groups, files, cores):
    project.write("proc/self/cgroup", groups)
    for name, text in files.items():
        project.write(f"sys/fs/cgroup/{name}", text)
    assert cpu_quota(project.folder) == cores


def test_a_cpu_quota_limits_all_threads(monkeypatch):
    code = """
from prepcli.engine import budget
from prepcli.data import machine
machine.cpu_quota = lambda: 1
from prepcli.cli import process
process.tune()
import polars
print(polars.thread_pool_size(), budget.Budget.of(10**10).threads)
"""
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1 1\n"
