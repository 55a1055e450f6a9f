"""Input past a stated limit is refused by a real process, before it costs much memory."""

import gzip
import subprocess
import sys

import pytest

from tests.support import ROOT

MOST_MEMORY = 500 * 2**20
# A child's peak starts at its parent's, so a small process stands between the suite and the run.
MEASURE = (
    "import resource, subprocess, sys;"
    "status = subprocess.call([sys.executable, '-m', 'prepcli', *sys.argv[1:]], timeout=120);"
    "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
SMALL = "x\n1\n2\n"


def wide(columns):
    return "".join(",".join(f"{cell}{at}" for at in range(columns)) + "\n" for cell in ("c", "1", "2"))


def alias_bomb():
    levels = [f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 9)}]" for at in range(1, 12)]
    return "\n".join(["a0: &a0 [x]", *levels, "prepare: *a11"])


def many_categories():
    return "c\n" + "".join(f"v{at}\n" for at in range(50_001))


def endless(start):
    return gzip.compress(start) + gzip.compress(b"w" * 2**20) * 2000


CASES = {
    "columns in": (lambda: ("", wide(50_001)), 1, "50,000"),
    "columns out": (lambda: ("columns: {c: [one_hot: {max_levels: 60000}]}", many_categories()), 2, "50,000"),
    "columns into pca": (lambda: ("finish: [pca]", wide(5001)), 2, "5,000"),
    "a long header": (lambda: ("", endless(b"")), 1, "16 MiB"),
    "a long row": (lambda: ("", endless(b"a,b\n" + b"1,2\n" * 500_000 + b"3,")), 1, "16 MiB"),
    "an open quote": (lambda: ("", endless(b"a,b\n" + b"1,2\n" * 500_000 + b'3,"')), 1, "quote"),
    "a large recipe": (lambda: ("# padding\n" * 110_000, SMALL), 2, "1 MiB"),
    "nesting": (lambda: ("prepare: " + "[" * 100_000 + "]" * 100_000, SMALL), 2, "32"),
    "an alias bomb": (lambda: (alias_bomb(), SMALL), 2, "alias"),
}


@pytest.mark.parametrize(("make", "status", "word"), CASES.values(), ids=CASES)
def test_refused_in_little_memory(project, make, status, word):
    recipe, table = make()
    names = project.write("recipe.yaml", f"split: none\n{recipe}"), project.write("data.csv", table)
    paths = [project.folder / name for name in names]
    out = project.folder / "fitted"
    command = [sys.executable, "-c", MEASURE, "fit", *paths, "-o", out]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    found, peak = map(int, done.stdout.split())
    assert (found, word in done.stderr, out.exists()) == (status, True, False), done.stderr
    assert peak * (1 if sys.platform == "darwin" else 1024) < MOST_MEMORY
