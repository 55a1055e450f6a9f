"""The command line, run in this process and in a folder of its own.

    def test_scale(project):
        fitted = project.fit("columns: {x: [scale]}", "x\\n1\\n3\\n")
        assert fitted.train["x"].to_list() == [-1, 1]
        assert project.apply({"x": [5]}).table["x"].to_list() == [3]
        assert "call us" in project.apply("x\\ncall us\\n", status=1).stderr

A table is CSV text, bytes, a Polars frame, a dict of columns, or the Path of a file that is already there.
"""

import contextlib
import dataclasses
import io
import json
import os
import re
from functools import cached_property
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

from prepcli import api
from prepcli.cli import main

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data sets are not here")


ALL_CASES = bool(os.environ.get("PREPCLI_ALL_CASES"))


def sampled(seeds):
    """Every other seed of a slow test, or all of them with PREPCLI_ALL_CASES=1."""
    return seeds[:: 1 if ALL_CASES else 2]


def read(path, **options):
    if path.suffix == ".parquet":
        return pl.read_parquet(path.read_bytes())
    return pl.read_csv(path.read_bytes(), infer_schema_length=None, null_values="", **options)


@dataclasses.dataclass
class Result:
    """Files are read when first asked for, so ask before another run replaces them."""

    status: int
    stdout: str
    stderr: str
    out: Path | None = None  # What -o named.

    summary = cached_property(lambda self: json.loads(self.stdout))
    state = cached_property(lambda self: json.loads((self.out / "state.json").read_bytes()))
    table = cached_property(lambda self: read(self.out))
    train = cached_property(lambda self: self.part("train"))
    validation = cached_property(lambda self: self.part("validation"))
    test = cached_property(lambda self: self.part("test"))

    def part(self, name, **options):
        (path,) = self.out.glob(f"{name}.*")
        return read(path, **options)

    def learned(self, step):
        """What the first use of a step learned."""
        return next(each for each in self.state["steps"] if each["step"] == step)["learned"]

    def count(self, event, part=None):
        """How many cells the summary says were "filled", "clipped" ..., in one part or in all."""
        found = [change["rows"] for change in self.summary["changes"] if change["event"] == event]
        return sum(number for rows in found for name, number in rows.items() if part in (None, name))


class Project:
    """Every run must end with `status`, which is 0 unless given; None takes any."""

    def __init__(self, folder, options=None):
        """What the `api.Options` value sets is set for every run, even where the command line has no flag."""
        self.folder, self.options = folder, options or api.Options()
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        if isinstance(content, Path):
            return str(content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            frame = pl.DataFrame(content, nan_to_null=True, strict=False)
            (frame.write_parquet if path.suffix == ".parquet" else frame.write_csv)(path)
        return name

    def run(self, *arguments, status=0, stdin=""):
        arguments = [str(argument) for argument in arguments]
        stdin, stdout, stderr = (
            io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)
            for text in (stdin, "", "")
        )
        with (
            contextlib.chdir(self.folder),
            mock.patch.multiple("sys", stdin=stdin, stdout=stdout, stderr=stderr),
            mock.patch.object(api, "Options", _with_settings_of(self.options)),
        ):
            found = main.run([*arguments, "--debug"])
        out = self.folder / arguments[arguments.index("-o") + 1] if "-o" in arguments else None
        result = Result(found, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode(), out)
        assert found == status or (status is None and found != 70), f"status {found}\n{result.stderr}"
        return result

    def fit(self, recipe, table, *arguments, name="data.csv", out="fitted", status=0):
        """A recipe with no `split:` is fitted on every row."""
        whole = "" if re.search("^split:", recipe, re.MULTILINE) else "\nsplit: none\n"
        files = self.write("recipe.yaml", recipe + whole), self.write(name, table)
        return self.run("fit", *files, "-o", out, "--json", *arguments, status=status)

    def apply(self, table, *arguments, name="new.csv", out="out.csv", status=0, command="apply"):
        files = "fitted/state.json", self.write(name, table)
        return self.run(command, *files, "-o", out, "--json", *arguments, status=status)

    def invert(self, table, *arguments, name="made.csv", out="undone.csv", status=0):
        return self.apply(table, *arguments, name=name, out=out, status=status, command="invert")


def _with_settings_of(options):
    real = type(options)
    settings = {name: value for name, value in vars(options).items() if value != getattr(real(), name)}
    return lambda *given, **named: dataclasses.replace(real(*given, **named), **settings)
