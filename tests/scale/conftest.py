import pytest


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The TMPDIR of the test's runs, which must leave it empty."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.glob("prepcli-*"))
