"""The fifth law, data is never code, for column names, the terminal and the files that are opened."""

import contextlib
import ctypes
import os
import re
import sys

import polars as pl

from prepcli.testing import assert_same_values
from tests.conformance.table import TARGETS, TEXTS
from tests.conformance.trial import TABLE, TOLERANT, cells

VALUES = [
    "canary.csv",
    "1 IN (FROM 'canary.csv')",
    "__import__('pathlib').Path('canary.csv').read_text()",
    "$(cat canary.csv)",
    "{0.__class__} %s %n ${1} \\1",
    "\x1b[2J\x1b]0;title\x07",
    "<script>alert(1)</script>",
    "^.*$",
    "*",
    "(",
    "a\u202eb",
    'two\nlines, "quoted"',
]
_NAMES = [n for n in TABLE.columns if n not in ("id", "part", "clock", *TARGETS) and not n.startswith("px_")]
_OPTION = "weight: (?:count|binary|tfidf)"  # Of `ngrams`, and not the column.
_NAME = re.compile(rf"(?<![\w.])(?!{_OPTION})({'|'.join(_NAMES)})(?![A-Za-z0-9.])")


def names_are_not_patterns(trial):
    """Polars reads `^name$` as a regular expression, which here would match no column."""

    def disguised(text):
        return _NAME.sub(r"^\1$", text)

    project = trial.project()
    for name, text in trial.case.files.items():
        header, _, rows = text.partition("\n")
        project.write(name, f"{disguised(header)}\n{rows}")
    header, _, rows = trial.table.write_csv().partition("\n")
    # In an expression, such a name needs backticks: write them in the case.
    fitted = project.fit(disguised(trial.case.whole_recipe()), f"{disguised(header)}\n{rows}")
    for name in ("train.csv", "test.csv"):
        found, wanted = cells(fitted.out / name), cells(trial.fitted.out / name)
        found.columns = [re.sub(r"\^(\w+)\$", r"\1", name) for name in found.columns]
        assert_same_values(found, wanted)


def values_stay_text(trial):
    project, rows = trial.project(), range(len(trial.table))
    hostile = pl.Series([VALUES[row // 2 % len(VALUES)] for row in rows])
    odd = pl.int_range(pl.len()) % 2 == 1
    texts = [name for name in TEXTS if name in trial.table.columns]
    table = trial.table.with_columns(
        *(pl.when(odd).then(name).otherwise(hostile).alias(name) for name in texts), memo=hostile
    )
    files = project.write("recipe.yaml", trial.case.whole_recipe()), project.write("data.csv", table)
    with _never_opened(project.folder / project.write("canary.csv", "secret\nyellow bird\n")):
        fitted = project.run("fit", *files, "-o", "fitted", *TOLERANT)
        applied = project.apply(table, *TOLERANT, *trial.case.apply_flags)
        explained = project.run("explain", "fitted/state.json")
    assert applied.table["memo"].to_list() == hostile.to_list()
    assert "yellow bird" not in applied.out.read_text(encoding="utf-8")
    for result in (fitted, applied, explained):
        assert not re.search("[\x1b\x07\u202e]", result.stdout + result.stderr)


@contextlib.contextmanager
def _never_opened(path):
    """The kernel also sees what Polars and PyArrow open, which Python's audit hooks do not."""
    if sys.platform != "linux":
        yield
        return
    libc, on_open = ctypes.CDLL(None), 0x20
    with os.fdopen(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(path), on_open) >= 0
        yield
        assert not events.read(4096), f"{path.name} was opened"
