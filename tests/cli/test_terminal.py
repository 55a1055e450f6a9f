"""Output on a terminal and in a pipe."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import time

import pytest
from rich.cells import cell_len

from prepcli.cli import styled, terminal
from tests.support import ROOT

STYLE = re.compile(r"\x1b\[[\d;]*m")
NAMES = ["都市の名前", "[red]x[/red]", ":smile:", "a\x1b[2Jb", "q\u0301"]
TABLE = {name: [1, None, 3, 4, 9] for name in NAMES} | {"k": list("abcde")}
FIT = ["fit", "recipe.yaml", "data.csv", "-o", "fitted"]


@pytest.fixture
def on_terminal(monkeypatch):
    for module in ("terminal", "running"):
        monkeypatch.setattr(f"prepcli.cli.{module}.is_terminal", lambda stream: True)
    monkeypatch.setattr(terminal, "_PROGRESS_DELAY", 600)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.fixture(params=["terminal", "pipe"])
def either(request):
    if request.param == "terminal":
        request.getfixturevalue("on_terminal")
    return request.param


def test_names_stay_text_and_line_up(project, either):
    project.fit("columns: {$number: [impute]}", TABLE)
    outputs = {
        "filled": project.run(*FIT).stderr,
        "20%": project.run("profile", "data.csv").stdout,
        "number": project.run("explain", "fitted").stdout,
    }
    for cell, output in outputs.items():
        text = STYLE.sub("", output)
        assert (text != output, "\x1b" in text) == (either == "terminal", False)
        assert all(name in text for name in (*NAMES[:3], "a\\x1b[2Jb"))
        starts = [cell_len(line.partition(cell)[0]) for line in text.splitlines() if f" {cell} " in line]
        starts = starts[: len(NAMES)]  # The text column follows.
        assert starts == starts[:1] * len(NAMES)


@pytest.mark.parametrize(
    ("recipe", "marked"),
    [
        ("columns:\n  x: [impute, scale: minmx]", "minmx"),
        ("columns:\n  都市: [scale: {metod: minmax}]", "metod"),
        ("columns:\n  x: [log]\nprepare: [dedupe, impute]", "impute"),
        ("finish:\n  - drop: [" + "x, " * 40 + "twon, x]", "twon"),
        ("target: Y", "Y"),
        ("read:\n  dates: %d", "%"),
    ],
)
@pytest.mark.parametrize("command", ["fit", "lint"])
def test_a_recipe_error_marks_the_mistake_in_its_line(project, on_terminal, command, recipe, marked):
    files = project.write("recipe.yaml", recipe), project.write("data.csv", "x,都市,y\n1,2,3\n4,5,6\n")
    error = project.run(command, *files, *["-o", "out"] * (command == "fit"), status=2).stderr
    text = STYLE.sub("", error)
    source, spaces, carets = re.search(r"^( +\d+ \| .*)\n( +)(\^+)$", text, re.MULTILINE).groups()
    under = source.replace("都市", "....")[len(spaces) :][: len(carets)]
    assert (under, text.count("hint:") <= 1) == (marked, True)
    assert max(map(cell_len, text.splitlines())) <= 60


def test_trailing_spaces_keep_figures_in_line(either):
    grid = terminal.Grid([["a", "0.5 +"], ["b", "10.5  "]], right=[1])
    lines = STYLE.sub("", terminal.render([grid], sys.stdout)).splitlines()
    assert [line.rstrip() for line in lines] == ["  a   0.5 +", "  b  10.5"]


@pytest.mark.parametrize("draw", [styled.progress, terminal._plain_progress])
@pytest.mark.parametrize("share", [None, 0.5])
def test_progress_is_one_line_that_fits(on_terminal, draw, share):
    line = STYLE.sub("", draw("reading [red]" + "都" * 80, share, 12.2))
    assert "12s" in line and "reading [red]都" in line and ("50%" in line) == bool(share)
    assert cell_len(line) < 60 and "\n" not in line


def test_progress_shows_the_latest_task_and_is_erased(on_terminal, monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_PROGRESS_DELAY", 0)
    shown, deadline = "", time.monotonic() + 60
    with terminal.progress_line(hidden=False) as update:
        update("reading a\x07.csv", 0.25)
        while "25% reading a\\x07.csv" not in shown:
            assert time.monotonic() < deadline
            time.sleep(0.01)
            shown += STYLE.sub("", capsys.readouterr().err)
    assert capsys.readouterr().err.endswith("\r\x1b[K")


SCRIPT = """
import json, os, sys
from prepcli.cli.main import run

def imports_rich(commands):
    for command in commands:
        run(command)
    return "rich" in sys.modules

commands = json.loads(sys.argv[1])
found = {"pipe": imports_rich(commands)}
for stream in (1, 2):
    os.dup2(0, stream)
for flag in ("--quiet", "--json"):
    found[flag] = imports_rich([*command, flag] for command in commands)
os.environ["NO_COLOR"] = "1"
found["NO_COLOR"] = imports_rich(commands)
del os.environ["NO_COLOR"]
print("in colour:", flush=True)
found["terminal"] = imports_rich([["--help"]])
with open("found.json", "w") as file:
    json.dump(found, file)
"""


def test_only_a_terminal_imports_rich(project):
    project.fit("finish: [impute]", TABLE)
    wrong_recipe = ["lint", project.write("wrong.yaml", "finish: [scal]")]
    commands = [["--help"], ["fit", "-h"], [], ["fitt"], ["fit"], FIT, ["profile", "data.csv"], wrong_recipe]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm", "NO_COLOR": ""}
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, json.dumps(commands)],
        cwd=project.folder,
        env=environment,
        stdin=theirs,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # That is how a terminal says that its other end is closed.
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    found = json.loads((project.folder / "found.json").read_text())
    assert found == {"pipe": False, "--quiet": False, "--json": False, "NO_COLOR": False, "terminal": True}
    plain, coloured = output.decode().split("in colour:")
    assert "error: " in plain and not STYLE.search(plain) and STYLE.search(coloured)
