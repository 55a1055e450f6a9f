import pytest

pytest.register_assert_rewrite("tests.support", "tests.conformance")


@pytest.fixture
def project(tmp_path):
    from tests.support import Project

    return Project(tmp_path)
