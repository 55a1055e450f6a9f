"""Output on a terminal and in a pipe."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess
import sys
import termios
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
    for module in ("terminal", "running", "profile_view"):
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


@pytest.fixture(params=["", "1"], ids=["color", "NO_COLOR"])
def narrow(request, on_terminal, monkeypatch):
    monkeypatch.setenv("NO_COLOR", request.param)


def drawn(*blocks):
    return STYLE.sub("", terminal.render(blocks, sys.stdout)).splitlines()


def test_a_name_that_is_too_wide_stays_whole_above_its_figures(narrow, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    rows = [["age", "1,400", "300"], ["monthly_spend_in_euros", "65", "1,000,000"]]
    assert drawn(terminal.Grid(rows, [1, 2], ["", "train", "validation"])) == [
        "              train validation",
        "  age         1,400        300",
        "  monthly_spend_in_euros",
        "                 65  1,000,000",
    ]


@pytest.mark.parametrize("screen", [24, 40, 60, 120])
def test_a_table_fits_the_screen_and_breaks_no_word(narrow, monkeypatch, screen):
    monkeypatch.setenv("COLUMNS", str(screen))
    header = ["", "", "where missing", "validation", "most frequent"]
    rows = [
        ["target_encode", "recipes/customers.yaml", "-9,999,999,999", "0.5 +", "Biscoe 49%, Torgersen 15%"],
        ["scale", "都市の名前 (mm)", ".", "10.5  ", "signed_up > date_parts > scale"],
    ]
    lines = drawn(terminal.Grid(rows, [2, 3], header))
    assert max(map(cell_len, lines)) <= screen
    assert sorted(" ".join(lines).split()) == sorted(" ".join([*header, *rows[0], *rows[1]]).split())


def test_profile_fits_a_narrow_terminal(project, narrow):
    table = {
        "NeighborhoodQualityIndex": [1.5, 2e6, None],
        "town": ["Llanfair on the far hill", "Oslo", "Bern"],
    }
    text = STYLE.sub("", project.run("profile", project.write("data.csv", table)).stdout)
    assert max(map(cell_len, text.splitlines())) <= 60
    assert set(table) <= set(text.split())


def test_the_width_is_that_of_the_stream(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 57))
    with os.fdopen(ours, "rb"), os.fdopen(theirs, "w") as stream:
        assert terminal.screen_width(stream) == 57


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("\u2764\ufe0f likes", 8),
        ("\U0001f468\u200d\U0001f469\u200d\U0001f467 family", 9),
        ("\U0001f3c3\U0001f3fd\u200d\u2640\ufe0f", 2),
        ("a\u200db", 2),
    ],
)
def test_an_emoji_takes_two_cells(text, cells):
    assert terminal.text_width(text) == cells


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


def test_a_dumb_terminal_gets_no_progress(on_terminal, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    with terminal.progress_line(hidden=False) as update:
        assert update is None


@pytest.mark.parametrize(
    ("rest", "shown"),
    [("| cat", False), ("-o /dev/stderr", False), ("> out.csv", True), ("-o out.csv | cat", True)],
)
def test_progress_is_hidden_if_the_table_may_reach_the_terminal(project, rest, shown):
    code = "from prepcli.cli import main, terminal; terminal._PROGRESS_DELAY = 0; main.main()"
    command = f"{shlex.join([sys.executable, '-c', code])} clean data.csv {rest}"
    project.write("data.csv", "x\n1\n")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm", "NO_COLOR": "1"}
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["sh", "-c", command], cwd=project.folder, env=environment, stdout=theirs, stderr=theirs
    ):
        output = read_terminal(ours, theirs)
    assert ("Read 1 row" in output, "\r\x1b[K" in output) == (True, shown)


def read_terminal(ours, theirs):
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # That is how a terminal says that its other end is closed.
        while chunk := os.read(ours, 4096):
            output += chunk
    os.close(ours)
    return output.decode()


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
        output = read_terminal(ours, theirs)
    found = json.loads((project.folder / "found.json").read_text())
    assert found == {"pipe": False, "--quiet": False, "--json": False, "NO_COLOR": False, "terminal": True}
    plain, coloured = output.split("in colour:")
    assert "error: " in plain and not STYLE.search(plain) and STYLE.search(coloured)
