import pytest

pytest.register_assert_rewrite("tests.support", "tests.conformance")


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
