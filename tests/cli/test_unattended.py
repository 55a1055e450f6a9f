"""What a real process leaves behind when the disk fills, a signal comes or another run is in the way."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import ROOT

RECIPE = "columns: {x: [scale]}"
OLD, NEW = "x,note\n1,a\n3,b\n", "x,note\n" + "".join(f"{i},{i * 7919:x}\n" for i in range(30_000))
FIT = ("fit", "recipe.yaml", "new.csv", "-o", "fitted")
APPLY = ("apply", "fitted", "new.csv")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def folder(project):
    """It holds the whole outputs of an earlier `fit` and `apply`."""
    project.fit(RECIPE, OLD)
    project.apply(OLD)
    project.write("new.csv", NEW)
    return project.folder


@contextlib.contextmanager
def started(folder, *arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "prepcli", *arguments]
    with subprocess.Popen(command, cwd=folder, env=environment, **(PIPES | options)) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(folder, *arguments, **options):
    with started(folder, *arguments, **options) as process:
        errors = process.communicate(timeout=120)[1].decode()
    assert "Traceback" not in errors
    return process.returncode, errors


def hearing_signals():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A suite that runs in the background ignores it.


@contextlib.contextmanager
def midway(folder, *arguments):
    """A run that has its temporary files, and waits for the rest of its standard input."""
    with started(folder, *arguments, preexec_fn=hearing_signals) as process:
        process.stdin.write(b"x,note\n" + b"2,%b\n" % (b"w" * 100) * 40_000)
        process.stdin.flush()
        deadline = time.monotonic() + 120
        while not any(folder.rglob(".prepcli-*")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        yield process


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "arguments",
    [FIT, (*FIT, "--format", "parquet"), (*APPLY, "-o", "out.csv"), (*APPLY, "-o", "a/b.parquet")],
)
def test_a_full_disk_leaves_everything_as_it_was(folder, arguments):
    before = contents(folder)
    status, errors = ended(
        folder, *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    )
    assert (status, contents(folder)) == (3, before)
    assert "too large" in errors.lower()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("arguments", [APPLY, ("explain", "fitted")])
def test_standard_output_on_a_full_disk(folder, arguments):
    with Path("/dev/full").open("wb") as full:
        status, errors = ended(folder, *arguments, stdout=full)
    assert (status, "no space" in errors.lower()) == (3, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
@pytest.mark.parametrize(
    "arguments", [("fit", "recipe.yaml", "-", "-o", "fitted"), ("apply", "fitted", "-", "-o", "out.csv")]
)
def test_a_signal_leaves_everything_as_it_was(folder, arguments, number):
    before = contents(folder)
    with midway(folder, *arguments) as process:
        process.send_signal(number)
        assert process.wait(30) == -number
        assert process.stderr.read().decode() == f"error: stopped by {number.name}\n"
    assert contents(folder) == before


def test_the_next_run_clears_what_a_killed_one_left(folder, project):
    before = contents(folder)
    with midway(folder, "fit", "recipe.yaml", "-", "-o", "fitted") as process:
        process.kill()
        process.wait()
    left = contents(folder)
    assert left.items() > before.items()
    project.fit(RECIPE, OLD)
    assert contents(folder) == before


def test_a_closed_pipe_ends_the_run_quietly(folder):
    before = contents(folder)
    with started(folder, *APPLY, "--rejects", "bad.csv") as process:
        assert process.stdout.readline() == b"x,note\n"
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (-signal.SIGPIPE, b"")
    assert contents(folder) == before


def test_a_second_run_into_one_folder_is_refused(folder):
    with midway(folder, "fit", "recipe.yaml", "-", "-o", "fitted") as first:
        status, errors = ended(folder, *FIT)
        assert (status, "another run" in errors) == (3, True)
        first.communicate(timeout=120)
    assert first.returncode == 0
    assert sorted(contents(folder / "fitted")) == ["manifest.json", "state.json", "train.csv"]
    assert (folder / "fitted/train.csv").read_text().count("\n") == 40_001


@pytest.mark.parametrize(
    "arguments",
    [(*APPLY, "-o", "link.csv"), ("fit", "recipe.yaml", "fitted/train.csv", "-o", "fitted", "--force")],
)
def test_an_output_that_is_an_input_is_refused(folder, arguments):
    (folder / "link.csv").symlink_to("new.csv")
    before = contents(folder)
    status, errors = ended(folder, *arguments)
    assert (status, "is also the input" in errors, contents(folder)) == (2, True, before)


def test_a_strangers_file_needs_force(folder, project):
    project.write("recipe.yaml", RECIPE)
    project.write("fitted/test.csv", "mine\n")
    before = contents(folder)
    status, errors = ended(folder, *FIT)
    assert (status, "--force" in errors, contents(folder)) == (2, True, before)
    assert project.run(*FIT, "--force").test.height == 4500


@pytest.mark.parametrize(
    "damage", [lambda text: text[: len(text) // 2], lambda text: text.replace('"scale"', '"scales"', 1)]
)
def test_a_damaged_state_is_named(folder, damage):
    state = folder / "fitted/state.json"
    state.write_text(damage(state.read_text()))
    before = contents(folder)
    status, errors = ended(folder, *APPLY, "-o", "out.csv")
    assert (status, "state.json is damaged" in errors, contents(folder)) == (2, True, before)


@pytest.mark.parametrize(
    ("connect", "flags", "shown"),
    [(pty.openpty, (), True), (pty.openpty, ("-q",), False), (os.pipe, (), False)],
)
def test_progress_shows_on_a_terminal_only(folder, connect, flags, shown):
    ours, theirs = connect()
    with started(folder, "apply", "fitted", "-", "-o", "out.csv", *flags, stderr=theirs) as process:
        os.close(theirs)
        process.stdin.write(NEW.encode())  # More than a pipe holds, so the run has begun.
        process.stdin.flush()
        time.sleep(0.5)  # A short run shows no progress.
        process.communicate(timeout=120)
    said = b""
    with contextlib.suppress(OSError):  # That is how a terminal says that its other end is closed.
        while chunk := os.read(ours, 4096):
            said += chunk
    os.close(ours)
    assert (process.returncode, b"reading stdin" in said or b"working" in said, b"\x1b" in said) == (
        0,
        shown,
        shown,
    )


@pytest.mark.parametrize("name", ["/dev/stderr", "/dev/stdout"])
def test_a_log_behind_a_standard_stream_is_appended_to(project, name):
    project.fit("columns: {x: [scale]}", "x\n1\n3\n")
    path = project.folder / project.write("log", "earlier\n")
    command = [sys.executable, "-m", "prepcli", "apply", "fitted", "data.csv", "-q", "-o", name]
    with path.open("a") as log:
        subprocess.run(command, cwd=project.folder, stdout=log, stderr=log, check=True)
    assert path.read_text() == "earlier\nx\n-1.0\n1.0\n"
