"""The benchmarks still run. Nothing here is about how fast."""

import sys

import pytest

from benchmarks.__main__ import main
from benchmarks.reports import publish
from benchmarks.suites.steps import entries
from benchmarks.timing import BenchmarkError, Command, CutOff, measure


@pytest.mark.parametrize(
    ("suite", "job"),
    [
        ("peers", "small"),
        ("history", "panel"),
        ("others", "gzip-fit"),
        ("steps", "join"),
        ("formats", "polars"),
        ("memory", "init"),
        ("python", "apply"),
    ],
)
def test_a_suite_prints_its_table(suite, job, capsys):
    main([suite, "--only", job, "--scale", "0.001", "--runs", "1", "--alone"])
    report = capsys.readouterr().out
    assert job in report.splitlines()[4]
    assert "cores" in report


def test_every_step_has_an_entry():
    assert [step for step, listed in entries().items() if not listed] == []


def test_lost_rows_are_an_error(tmp_path):
    (tmp_path / "out.csv").write_text("a\n1\n")
    with pytest.raises(BenchmarkError, match="wrote 1 rows, not 2"):
        measure(Command([sys.executable, "-c", ""], tmp_path, 2))


def test_a_slow_peer_is_cut_off(tmp_path):
    with pytest.raises(CutOff, match="over 1 s"):
        measure(Command([sys.executable, "-c", "import time; time.sleep(60)"], tmp_path, 0, most_seconds=1))


def test_a_table_replaces_only_what_is_between_its_markers(tmp_path):
    page, other = tmp_path / "page.md", "<!-- benchmarks: scale -->\nkept\n<!-- end -->\n"
    page.write_text(f"<!-- benchmarks: peers -->\nold\n<!-- end -->\n{other}")
    publish(page, "peers", "new")
    assert page.read_text() == f"<!-- benchmarks: peers -->\nnew\n<!-- end -->\n{other}"
    with pytest.raises(BenchmarkError, match="has no"):
        publish(page, "python", "new")
