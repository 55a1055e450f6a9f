"""Small cases from end to end, from the YAML files in this folder.

A case has a `recipe` (fitted on every row unless it has a `split`), `train` rows, and optionally `new` rows
for `command` (apply, unless it says invert) with `args`. `encoding` is that of the data files; `files` are
extra ones. It then `gives` a table (of the last command; numbers within 1e-6 unless `exact`), or `refuses`
with status 1 or 2 and no output. Each word in `refuses` must be in the error.
"""

import csv
import io
from pathlib import Path

import pytest
import yaml

CASES = [
    pytest.param(case, id=f"{path.stem}: {case['name']}")
    for path in sorted(Path(__file__).parent.glob("*.yaml"))
    for case in yaml.safe_load(path.read_text(encoding="utf-8"))
]


def rows(text, number):
    def cell(value):
        try:
            return number(float(value)) if number else value
        except ValueError:
            return value

    header, *rest = csv.reader(io.StringIO(text))
    return [header, *([cell(value) for value in row or [""]] for row in rest)]


@pytest.mark.parametrize("case", CASES)
def test_case(case, project):
    encoding = case.get("encoding", "utf-8")
    for name, text in case.get("files", {}).items():
        project.write(name, text.encode(encoding))
    done = project.fit(case.get("recipe", ""), case["train"].encode(encoding), status=None)
    output = done.out / "train.csv"
    if "new" in case:
        assert done.status == 0, done.stderr
        command, name = case.get("command", "apply"), case.get("new_name", "new.csv")
        new = case["new"].encode(encoding)
        done = project.apply(new, *case.get("args", []), command=command, name=name, status=None)
        output = done.out
    if "refuses" in case:
        assert done.status in (1, 2)
        assert not output.exists()
        assert [word for word in case["refuses"] if word.lower() not in done.stderr.lower()] == []
    else:
        assert done.status == 0, done.stderr
        near = None if case.get("exact") else lambda value: pytest.approx(value, rel=1e-6, abs=1e-6)
        assert rows(output.read_text(encoding="utf-8"), near and float) == rows(case["gives"], near)
