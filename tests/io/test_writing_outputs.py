import errno
import os
import resource
import shutil
import signal
import stat
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from prepcli.data.errors import MachineError, UsageError
from prepcli.io.outputs import Outputs

PRELUDE = """
import os, resource, signal, sys
from pathlib import Path
from prepcli.io.outputs import Outputs
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
signal.signal(signal.SIGINT, signal.default_int_handler)

def put(outputs, *paths):
    for path in paths:
        with outputs.create(path, atomic=path.endswith(".json")) as file:
            file.write(b"new")

def pause():
    print("ready", flush=True)
    sys.stdin.readline()

def signal_before_rename(number, sent):
    replace, calls = os.replace, iter(range(99))
    def replacing(*paths):
        if next(calls) == number:
            os.kill(os.getpid(), sent)
        replace(*paths)
    os.replace = replacing

def refit():
    with Outputs([]) as outputs:
        outputs.lock("out")
        outputs.remove("out/fold-2/train.csv")
        put(outputs, "out/train.csv", "out/fold-1/train.csv", "out/state.json")
"""
ENDLESS = """
import itertools, numpy, polars as pl
from prepcli.io.formats import *
frame = pl.DataFrame({"x": numpy.random.default_rng(0).random(50_000)})
def pieces(how):
    for number in itertools.count():
        if number == 6:
            print("ready", file=sys.stderr, flush=True)
        yield encoder(*how)(frame)
def write_for_ever(path, format):
    with Outputs([]) as outputs, outputs.create(path) as file:
        how = path, format, WriteOptions()
        write_table(*how, ["x"], file, pieces(how))
"""
OLD = {"out": None, "out/fold-2": None} | dict.fromkeys(
    ["out/train.csv", "out/fold-2/train.csv", "out/state.json"], "old"
)
NEW = {"out": None, "out/fold-1": None} | dict.fromkeys(
    ["out/train.csv", "out/fold-1/train.csv", "out/state.json"], "new"
)
RENAMES = 6  # In `refit`: three tries to move an old file away, and three new files.


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lay(files):
    for name, text in files.items():
        Path(name).mkdir() if text is None else Path(name).write_text(text)


def tree():
    return {str(path): None if path.is_dir() else path.read_text() for path in Path().rglob("*")}


def put(outputs, *paths):
    for path in paths:
        with outputs.create(path, atomic=path.endswith(".json")) as file:
            file.write(b"new")


def save(*paths, inputs=()):
    with Outputs(inputs) as outputs:
        put(outputs, *paths)


def refit(outputs):
    outputs.lock("out")
    outputs.remove("out/fold-2/train.csv")
    put(outputs, "out/train.csv", "out/fold-1/train.csv", "out/state.json")


def recover():
    with Outputs([]) as outputs:
        outputs.lock("out")


@contextmanager
def started(code):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PRELUDE + code], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def run(code, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([sys.executable, "-c", PRELUDE + code], text=True, timeout=60, **streams)


@contextmanager
def live_run():
    code = """
with Outputs([]) as outputs:
    outputs.lock("out")
    put(outputs, "out/train.csv", "out/fold-1/train.csv")
    outputs.remove("out/fold-2/train.csv")
    pause()
    put(outputs, "out/state.json")
"""
    with started(code) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


def test_nothing_changes_until_the_end():
    lay(OLD)
    with Outputs([]) as outputs:
        refit(outputs)
        assert tree().items() >= OLD.items()
    assert tree() == NEW


@pytest.mark.parametrize("before", [{}, OLD])
def test_a_failed_run_leaves_no_trace(before):
    lay(before)
    with pytest.raises(KeyboardInterrupt), Outputs([]) as outputs:
        refit(outputs)
        with outputs.create("deep/er/a.csv"):
            raise KeyboardInterrupt
    assert tree() == before


def test_a_stale_name_can_be_written_again_or_be_gone_already():
    lay({"a": "old", "kept": "old"})
    Path("link").symlink_to("kept")
    with Outputs([]) as outputs:
        for path in ("a", "link", "gone/b"):
            outputs.remove(path)
        put(outputs, "a")
    assert tree() == {"a": "new", "kept": "old"}


def test_links_and_modes_are_kept():
    lay({"private": "old"})
    Path("private").chmod(0o600)
    Path("link").symlink_to("private")
    earlier = os.umask(0o027)
    try:
        save("link", "fresh")
    finally:
        os.umask(earlier)
    assert Path("link").is_symlink()
    assert Path("private").read_text() == "new"
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("private", "fresh")] == [0o600, 0o640]


def test_pipes_devices_and_stdout_are_written_directly(capsysbinary):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    save("pipe", os.devnull, os.devnull, "-")
    assert os.read(reader, 9) == capsysbinary.readouterr().out == b"new"
    os.close(reader)
    assert [path.is_fifo() for path in Path().iterdir()] == [True]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("in.csv", "is also the input"),
        ("./data/../in.csv", "is also the input"),
        ("soft.csv", "is also the input"),
        ("hard.csv", "is also the input"),
        ("linked.parquet", "is also the input"),
        ("data/new/out.parquet", "lies in the input folder"),
        ("./first.csv", "two outputs"),
        ("first.csv/a.csv", "its folder is an output file"),
        ("folder", "it is a folder"),
        ("missing/", "it is a folder"),
        ("linked.parquet/a/b.csv", "is a file, not a folder"),
    ],
)
def test_refusals(path, message):
    lay({"in.csv": "old", "linked.parquet": "old", "data": None, "folder": None})
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    Path("data/part.parquet").symlink_to("../linked.parquet")
    before = tree()
    with pytest.raises(UsageError, match=message), Outputs(["in.csv", "data", "absent.csv"]) as outputs:
        outputs.reserve("first.csv")
        outputs.reserve(path)
    assert tree() == before


def test_an_input_is_never_removed():
    lay({"in.csv": "old"})
    with pytest.raises(UsageError, match="also the input"), Outputs(["in.csv"]) as outputs:
        outputs.remove("in.csv")


def test_redirected_streams_count_as_files():
    lay({"in.csv": "old"})
    with Path("in.csv").open("r+") as file:
        assert "also the input" in run("Outputs(['-']).reserve('in.csv')", stdin=file).stderr
        assert "also the input" in run("Outputs(['in.csv']).reserve('-')", stdout=file).stderr


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
@pytest.mark.parametrize("closed", ["out", "out/train.csv"])
def test_an_unwritable_place_is_found_early(closed):
    lay(OLD)
    Path(closed).chmod(0o555)
    with pytest.raises(PermissionError) as caught, Outputs([]) as outputs:
        outputs.reserve("out/train.csv")
    assert caught.value.filename == "out/train.csv"


def test_an_error_in_reading_is_not_blamed_on_the_output():
    with pytest.raises(OSError, match="Input") as caught, Outputs([]) as outputs, outputs.create("a"):
        raise OSError(errno.EIO, "Input/output error")
    assert caught.value.filename is None


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_full_disk(format):
    lay(OLD)
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))\n"
    result = run(f"{ENDLESS}{limit}write_for_ever('out/train.csv', '{format}')")
    assert result.stderr.endswith(f"OSError: [Errno {errno.EFBIG}] File too large: 'out/train.csv'\n")
    assert tree() == OLD


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, -signal.SIGINT)])
def test_a_signal_while_writing(format, sent, status):
    lay(OLD)
    with started(f"{ENDLESS}write_for_ever('out/train.csv', '{format}')") as process:
        assert process.stderr.readline() == b"ready\n"
        process.send_signal(sent)
        assert process.wait(60) == status
    assert tree() == OLD


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_closed_pipe(format):
    with started(f"{ENDLESS}write_for_ever('-', '{format}')") as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.stderr.read().endswith(b"BrokenPipeError: [Errno 32] Broken pipe: '-'\n")


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, -signal.SIGINT)])
def test_a_signal_while_a_pipe_is_full(format, sent, status):
    with started(f"{ENDLESS}write_for_ever('-', '{format}')") as process:
        process.stdout.read(10_000)
        process.send_signal(sent)
        assert process.wait(20) == status


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_waits_for_the_renames(sent):
    lay(OLD)
    assert run(f"signal_before_rename(5, {sent}); refit()").returncode in (143, -signal.SIGINT)
    assert tree() == NEW


@pytest.mark.parametrize("failing", range(RENAMES))
def test_a_failed_rename_is_rolled_back(failing, monkeypatch):
    replace, calls = os.replace, iter(range(99))

    def replacing(source, target):
        if next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error", source, None, target)
        replace(source, target)

    lay(OLD)
    monkeypatch.setattr(os, "replace", replacing)
    with pytest.raises(OSError, match=r"error: 'out/[\w/-]+\.(csv|json)'$"), Outputs([]) as outputs:
        refit(outputs)
    assert tree() == OLD


def test_a_folder_that_appears_in_the_way_is_left_alone():
    with pytest.raises(IsADirectoryError), Outputs([]) as outputs:
        put(outputs, "a", "b")
        Path("a").mkdir()
    assert tree() == {"a": None}


@pytest.mark.parametrize("number", range(RENAMES))
def test_a_kill_among_the_renames_is_undone_by_the_next_run(number):
    lay(OLD)
    assert run(f"signal_before_rename({number}, signal.SIGKILL); refit()").returncode == -signal.SIGKILL
    assert len({text for name, text in tree().items() if name.endswith(".csv")}) <= 1
    assert tree()["out/state.json"] == "old"
    recover()
    assert tree() == OLD


def test_a_kill_while_recovering():
    lay(OLD)
    for number in (5, 1):
        assert run(f"signal_before_rename({number}, signal.SIGKILL); refit()").returncode == -signal.SIGKILL
    recover()
    assert tree() == OLD


def test_a_kill_after_the_last_rename_keeps_the_new_files():
    lay(OLD)
    run("os.unlink = lambda _: os.kill(os.getpid(), signal.SIGKILL); refit()")
    recover()
    assert tree() == NEW


def test_recovery_spares_a_file_that_was_put_there_since():
    lay(OLD)
    run("signal_before_rename(5, signal.SIGKILL); refit()")
    Path("out/train.csv").write_text("edited")
    recover()
    assert tree() == OLD | {"out/train.csv": "edited"}


def test_what_a_killed_run_left_is_cleared_from_all_of_its_folders():
    lay(OLD)
    with live_run() as process:
        process.kill()
    assert tree() != OLD
    save("out/other.csv")
    assert tree() == OLD | {"out/other.csv": "new"}


def test_a_live_run_is_left_alone():
    lay(OLD)
    with live_run() as process:
        with pytest.raises(MachineError, match='another run is writing to "out"'):
            recover()
        shutil.copytree("out", "copy")
        save("out/fold-1/other.csv", "copy/other.csv")
        shutil.rmtree("copy")
        process.communicate(b"\n", timeout=60)
    assert tree() == NEW | {"out/fold-1/other.csv": "new"}


def test_without_hard_links(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    lay(OLD)
    monkeypatch.setattr(os, "link", refuse)
    with Outputs([]) as outputs:
        refit(outputs)
        save("out/fold-1/other.csv")
    assert tree() == NEW | {"out/fold-1/other.csv": "new"}


def test_many_outputs_need_few_descriptors():
    names = [f"out/{number % 300}/{number}.csv" for number in range(1000)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        save(*names)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert {name for name, text in tree().items() if text is not None} == set(names)


@pytest.mark.parametrize("failing", [None, *range(5)])
def test_no_state_is_ever_absent(project, monkeypatch, failing):
    replace, seen = os.replace, []

    def replacing(source, target):
        if str(target).endswith(("train.csv", "state.json")) and next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)
        seen.append([path.read_bytes() for path in states])

    out = project.fit("columns: {x: [scale]}", {"x": range(20)}, "--folds", "2").out
    states, calls = sorted(out.rglob("state.json")), iter(range(99))
    before = [path.read_bytes() for path in states]
    monkeypatch.setattr(os, "replace", replacing)
    project.fit("columns: {x: [scale]}", {"x": range(30)}, "--folds", "2", status=0 if failing is None else 3)
    assert len(before) == 3
    assert (seen[-1] == before) == (failing is not None)


def test_data_is_synced_before_the_renames_and_folders_around_the_last(monkeypatch):
    events, replace = [], os.replace

    def replacing(source, target):
        events.append(Path(target).name)
        replace(source, target)

    lay(OLD)
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", replacing)
    with Outputs([]) as outputs:
        refit(outputs)
    inodes = {name: Path(name).stat().st_ino for name in NEW}
    renames = [at for at, event in enumerate(events) if isinstance(event, str)]
    assert set(inodes.values()) <= set(events[: renames[0]])
    assert {inodes["out"], inodes["out/fold-1"]} <= set(events[renames[-2] : renames[-1]])
    assert events[renames[-1] :] == ["state.json", inodes["out"]]


def test_a_failed_sync_keeps_the_old_files(monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    lay(OLD)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"device: 'out/train\.csv'"), Outputs([]) as outputs:
        refit(outputs)
    assert tree() == OLD


ACL = "system.posix_acl_access"


def give_acl(path, name=ACL):
    """The owner may read and write, user 4321 may read, and the file's own group may not."""
    entries = [(0x01, 6, -1), (0x02, 4, 4321), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, name, acl)
    except (OSError, AttributeError):
        pytest.skip("no ACLs here")
    return acl


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_an_acl_is_kept_and_none_is_gained():
    lay({"shared": "old", "plain": "old"})
    Path("plain").chmod(0o640)
    acl = give_acl("shared")
    give_acl(".", "system.posix_acl_default")
    with Outputs([]) as outputs:
        put(outputs, "shared", "plain")
        assert {mode_of(path) for path in Path().glob(".prepcli-*[0-9]")} == {0o600}
    assert os.getxattr("shared", ACL) == acl
    assert (ACL in os.listxattr("plain"), mode_of("plain")) == (False, 0o640)


def test_a_mode_that_is_narrowed_during_the_run_is_kept():
    lay({"a": "old"})
    with Outputs([]) as outputs:
        put(outputs, "a")
        Path("a").chmod(0o600)
    assert mode_of("a") == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file any group")
@pytest.mark.parametrize(("mode", "narrowed"), [(0o660, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_the_group_is_kept_or_else_its_access_is_not(monkeypatch, mode, narrowed):
    def refuse(*_):
        raise PermissionError

    lay({"a": "old"})
    os.chown("a", -1, 4321)
    Path("a").chmod(mode)
    save("a")
    assert (Path("a").stat().st_gid, mode_of("a")) == (4321, mode)
    monkeypatch.setattr(os, "fchown", refuse)
    save("a")
    assert mode_of("a") == narrowed


@pytest.mark.parametrize("mode", ["a", "r+"])
@pytest.mark.parametrize("name", ["/dev/stderr", "/dev/stdout", "/dev/fd/{}", "/dev/./fd/2", "link"])
def test_a_descriptor_is_written_where_it_stands(name, mode):
    lay({"log": "old "})
    Path("link").symlink_to("/dev/stderr")
    with Path("log").open(mode) as log:
        log.seek(4)
        code = f"with Outputs([]) as outputs: put(outputs, {name.format(log.fileno())!r})\nprint(end=' end')"
        run(code, stdout=log, stderr=log, pass_fds=[log.fileno()])
    assert Path("log").read_text() == "old new end"


def test_a_descriptor_that_was_not_given_for_writing():
    lay({"own": "old"})
    with Path("own").open("a") as own, pytest.raises(OSError, match="Bad file descriptor"):
        save(f"/dev/fd/{own.fileno()}")
    with Path("own").open() as file:
        assert "Bad file descriptor" in run("Outputs([]).reserve('/dev/stdin')", stdin=file).stderr
    assert tree() == {"own": "old"}
