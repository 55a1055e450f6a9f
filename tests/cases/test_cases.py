"""Small cases from end to end, from the YAML files in this folder.

A case has a `recipe` (fitted on every row unless it has a `split`), `train` rows, and optionally `new` rows
for `command` (apply, unless it says invert or check). `command: clean` runs on `train` in place of the fit.
`args` go to the last command. `encoding` is that of the data files; `files` are extra ones, and `later` ones
are written after the fit. It then `gives` a table (of the last command; numbers within 1e-6 unless `exact`),
or `refuses` with status 1 or 2 and no output. Each word in `refuses` must be in the error. Where the input is
ambiguous, `or_refuses` accepts such a refusal in place of the table. `warns` lists words that the warnings
must hold, and `warns: []` says that there are none.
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
    def encoded(text):
        return text.encode(case.get("encoding", "utf-8"), "surrogateescape")

    def write(files):
        for name, text in files.items():
            project.write(name, encoded(text))

    write(case.get("files", {}))
    recipe, train, arguments = case.get("recipe", ""), encoded(case["train"]), case.get("args", [])
    if case.get("command") == "clean":
        files = project.write("recipe.yaml", recipe), project.write("data.csv", train)
        done = project.run("clean", *files, "-o", "out.csv", "--json", *arguments, status=None)
        output = done.out
    else:
        done = project.fit(recipe, train, *(() if "new" in case else arguments), status=None)
        output = done.out / "train.csv"
    if "new" in case:
        assert done.status == 0, done.stderr
        write(case.get("later", {}))
        command, name = case.get("command", "apply"), case.get("new_name", "new.csv")
        if command == "check":
            done = project.run(
                command, "fitted", project.write(name, encoded(case["new"])), *arguments, status=None
            )
            done.stderr, output = done.stdout + done.stderr, project.folder / "out.csv"
        else:
            done = project.apply(encoded(case["new"]), *arguments, command=command, name=name, status=None)
            output = done.out
    if "refuses" in case or (done.status and "or_refuses" in case):
        assert done.status in (1, 2)
        assert not output.exists()
        words, said = case.get("refuses", case.get("or_refuses")), done.stderr
    else:
        assert done.status == 0, done.stderr
        near = None if case.get("exact") else lambda value: pytest.approx(value, rel=1e-6, abs=1e-6)
        assert rows(output.read_text(encoding="utf-8"), near and float) == rows(case["gives"], near)
        words, said = case.get("warns", []), " ".join(done.summary["warnings"])
        assert not (said and case.get("warns") == [])
    assert [word for word in words if word.lower() not in said.lower()] == []
