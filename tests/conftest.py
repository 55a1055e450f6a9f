import gc
import os
from unittest import mock

import pytest

# Idle threads sleep. By default they spin, on a core that another test needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
gc.set_threshold(100_000)  # Imports and collected tests are many objects and little garbage.

# On small tables, Polars' threads cost more than the work. Subprocesses keep theirs, as does the engine.
with mock.patch.dict(os.environ, POLARS_MAX_THREADS=os.environ.get("POLARS_MAX_THREADS", "1")):
    import polars as pl

    pl.LazyFrame({"x": [1]}).sort("x").collect()  # The pools are sized when first used.

# No test outlives a power cut, so none waits for the disk. The tests of syncing put in their own.
os.fsync = os.fstat

# These start first, so that no worker is left alone with one at the end. The longest is at the top.
SLOW_FILES = [
    "conformance/test_laws.py",
    "test_docs.py",
    "scale/test_cluster.py",
    "conformance/test_kept_layout.py",
    "engine/test_late_cells.py",
    "engine/test_matrices.py",
    "cli/test_unattended.py",
    "shipped_recipes/test_nightly.py",
    "scale/test_memory.py",
    "test_benchmarks.py",
]

pytest.register_assert_rewrite("tests.support", "tests.conformance")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests.


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {f"tests/{name}": place for place, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


def pytest_collection_finish():
    gc.freeze()
    # Some tests' subprocesses have a limit on file size, under which Python would cache a truncated module.
    # It is set this late so that xdist's workers do cache what they import.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


@pytest.fixture
def project(tmp_path):
    from tests.support import Project

    return Project(tmp_path)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The address of a cluster with two workers."""
    from tests.dask_cluster import dask_cluster

    with dask_cluster(tmp_path_factory.mktemp("cluster"), POLARS_MAX_THREADS="1") as (address, _):
        yield address
