import gc
import os

import pytest

# Idle threads sleep. By default they spin, on a core that another test needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
gc.set_threshold(100_000)  # Imports and collected tests are many objects and little garbage.

pytest.register_assert_rewrite("tests.support", "tests.conformance")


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

    with dask_cluster(tmp_path_factory.mktemp("cluster")) as (address, _):
        yield address
