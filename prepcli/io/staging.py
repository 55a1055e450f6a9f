"""One run's temporary files, and clearing up after runs that were killed.

Temporary files are named `.prepcli-RUN-N`. Beside them lies `.prepcli-RUN-log`, which the run keeps locked:
the system drops the lock however the run ends, so whoever can take it knows that the run is dead. The log
says which folders the run used and, once it commits, which renames it began. The logs in all of a run's
folders are hard links to one file, so they need one descriptor between them.
"""

import errno
import fcntl
import json
import os
import re
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO

import msgspec

from prepcli.io.streams import errors_named, sync, sync_folders


@contextmanager
def signals_delayed() -> Iterator[None]:
    """Delays SIGINT, SIGTERM and SIGHUP until the block has ended.

    A signal mask would not do: another thread would take the signal, and Python would still run its handler.
    """
    caught: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():  # No other thread is interrupted.
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    if (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                        handlers.callback(signal.signal, number, handler)
                        signal.signal(number, lambda number, _: caught.append(number))
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])


class Swap(msgspec.Struct):
    """One file to replace, add or remove."""

    name: str  # As the user gave it.
    target: str
    old: str  # Where the earlier file waits until the commit is complete.
    new: str | None = None
    stamp: tuple[int, int, int] | None = None  # Distinguishes the new file from one that was put there later.
    atomic: bool = False  # The target is never absent: the new file is renamed over the old one.


def _stamp_of(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _apply(swaps: Sequence[Swap]) -> None:
    """Moves the old files aside, last first, and then renames the new ones into place.

    So old and new files never exist side by side, except for those that are replaced atomically. The last
    file is new only when all the others are, even after a power cut.
    """
    *others, last = swaps
    folders = [Path(swap.target).parent for swap in swaps]
    for swap in reversed(others if last.new and (last.atomic or not others) else swaps):
        with errors_named(swap.name), suppress(FileNotFoundError):
            _set_aside(swap)
    for swap in swaps:
        with errors_named(swap.name):
            if others and swap is last:
                sync_folders(folders)
            if swap.new:
                Path(swap.new).replace(swap.target)


def _set_aside(swap: Swap) -> None:
    if Path(swap.target).is_dir():  # It came after the checks, and is not ours to move.
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if swap.atomic:
        with suppress(OSError):  # Without hard links, it is absent for a moment after all.
            Path(swap.old).hardlink_to(swap.target)
            return
    Path(swap.target).replace(swap.old)


def _vacated(swaps: Sequence[Swap]) -> list[Path]:
    """The folders that lose a file."""
    return [Path(swap.target).parent for swap in swaps if not swap.new]


def _undo(swaps: Sequence[Swap]) -> None:
    """Reverses as much of `_apply` as was done. It can itself be interrupted and run again."""
    for swap in reversed(swaps):
        if swap.new and not os.path.lexists(swap.new) and _stamp_of(swap.target) == swap.stamp:
            with errors_named(swap.name):
                if swap.atomic and os.path.lexists(swap.old):
                    Path(swap.old).replace(swap.target)
                else:
                    Path(swap.target).unlink()
    for swap in swaps:
        if os.path.lexists(swap.old) and not os.path.lexists(swap.target):
            with errors_named(swap.name):
                Path(swap.old).replace(swap.target)
    sync_folders(Path(swap.target).parent for swap in swaps)  # Before the log goes.


_TEMPORARY = re.compile(r"\.prepcli-[0-9a-f]{16}-(?:[0-9]+|log)")


class _Entry(msgspec.Struct, omit_defaults=True):
    """One line of a log."""

    used: list[str] = []
    made: list[str] = []
    swaps: list[Swap] = []


class Staging:
    """The temporary files, the log and the locked folders of one run."""

    def __init__(self) -> None:
        self._prefix = f".prepcli-{os.urandom(8).hex()}-"
        self._numbers = count()
        self._used: set[Path] = set()
        self._made: set[Path] = set()  # These folders go at the end, if they are empty.
        self._logs: dict[Path, BinaryIO] = {}
        self._open_logs, self._locks = ExitStack(), ExitStack()
        self._locked: set[Path] = set()
        self._keep = False

    @signals_delayed()
    def lock(self, folder: Path) -> None:
        """Enters a folder and locks it until `close`. Raises `BlockingIOError` if another run holds it."""
        while folder not in self._locked:
            made = self._make(folder)
            with suppress(FileNotFoundError):  # The run that held the folder may remove it at any moment.
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                self._locks.callback(os.close, descriptor)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    self._made.difference_update(made)  # They are the other run's now.
                    raise
                except OSError as error:  # A file system that has no locks is still worth writing to.
                    if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EBADF):
                        raise
                if os.path.samestat(os.fstat(descriptor), folder.stat()):
                    self._locked.add(folder)
        self.enter(folder)

    @signals_delayed()
    def enter(self, folder: Path) -> None:
        """Prepares a folder for temporary files, which also proves that it can be written to."""
        if folder in self._used:
            return
        self._make(folder)
        self._used.add(folder)
        self._place_log(folder / f"{self._prefix}log")
        made = takewhile(self._made.__contains__, [folder, *folder.parents])
        self._record(_Entry(used=[str(folder)], made=list(map(str, made))))
        for prefix in {name[: len(self._prefix)] for name in _temporaries(folder)} - {self._prefix}:
            _clear_if_dead(folder, prefix)

    def name_in(self, folder: Path) -> str:
        return str(folder / f"{self._prefix}{next(self._numbers)}")

    def commit(self, swaps: Sequence[Swap]) -> None:
        if not swaps:
            self._made -= self._locked
            return
        with errors_named(swaps[-1].name):
            for swap in swaps:
                swap.stamp = _stamp_of(swap.new) if swap.new else None
            self._record(_Entry(used=list(map(str, self._used)), swaps=list(swaps)))
            if len(swaps) > 1:  # One rename needs no undoing.
                for log in self._logs.values():
                    sync(log.fileno())
                sync_folders([*self._used, *(folder.parent for folder in self._made)])
        try:
            _apply(swaps)
        except BaseException:
            self._keep = True  # If undoing fails too, the next run needs the old files and the log.
            _undo(swaps)
            self._keep = False
            raise
        with errors_named(swaps[-1].name):
            made = self._made if len(swaps) == 1 else ()
            sync_folders([Path(swaps[-1].target).parent, *(folder.parent for folder in made)])
        self._made = self._made.union(_vacated(swaps)) - self._locked

    @signals_delayed()
    def close(self) -> None:
        with self._locks:
            with self._open_logs:
                if not self._keep:
                    _clear(self._prefix, self._used)
            _remove_empty(self._made)

    def _make(self, folder: Path) -> list[Path]:
        """Makes a folder and its parents, and returns those that were missing."""
        missing = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
        self._made.update(missing)
        folder.mkdir(parents=True, exist_ok=True)
        return missing

    def _place_log(self, path: Path) -> None:
        for other in self._logs:
            with suppress(OSError):  # It is on another file system, or this one has no hard links.
                path.hardlink_to(other)
                return
        while True:
            log = self._logs[path] = self._open_logs.enter_context(path.open("xb", buffering=0))
            with suppress(OSError):  # Where nothing can be locked, no run is ever taken for dead.
                fcntl.flock(log, fcntl.LOCK_EX)
            if path.exists():
                return
            log.close()  # Another run found it before it was locked, and cleared it away.

    def _record(self, entry: _Entry) -> None:
        # Unlike msgspec, `json` can write and read a path that is not UTF-8.
        line = json.dumps(msgspec.to_builtins(entry)).encode() + b"\n"
        for log in self._logs.values():
            written = 0
            while written < len(line):
                written += log.write(line[written:])


def _clear_if_dead(folder: Path, prefix: str) -> None:
    with ExitStack() as stack:
        try:
            log = stack.enter_context((folder / f"{prefix}log").open("r+b"))
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except FileNotFoundError:  # A live run's log is the first of its files to come and the last to go.
            _clear(prefix, [folder])
            return
        except OSError:
            return
        if os.fstat(log.fileno()).st_uid != os.geteuid():
            return  # A log says what to rename and delete, so another user's is not obeyed.
        entries = _entries(log)
        used = {Path(path) for entry in entries for path in entry.used}
        if folder not in used:  # This is a copy of the run's folder, and the run itself may be alive.
            _clear(prefix, [folder])
            return
        swaps = [swap for entry in entries for swap in entry.swaps]
        made = [Path(path) for entry in entries for path in entry.made]
        if any(swap.new and os.path.lexists(swap.new) for swap in swaps):  # The commit did not finish.
            _undo(swaps)
        else:
            made += _vacated(swaps)
        _clear(prefix, used)
    _remove_empty(made)


def _entries(log: BinaryIO) -> list[_Entry]:
    entries = []
    with suppress(ValueError, msgspec.ValidationError):  # The last line may have been cut short.
        for line in log:
            entries.append(msgspec.convert(json.loads(line), _Entry))
    return entries


def _temporaries(folder: Path, prefix: str = ".prepcli-") -> list[str]:
    return list(filter(_TEMPORARY.fullmatch, glob(f"{prefix}*", root_dir=folder)))  # noqa: PTH207


def _clear(prefix: str, folders: Iterable[Path]) -> None:
    paths = [folder / name for folder in folders for name in _temporaries(folder, prefix)]
    for path in sorted(paths, key=lambda path: path.name.endswith("log")):
        with suppress(OSError):
            path.unlink()


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):  # A folder sorts before what it holds.
        with suppress(OSError):
            folder.rmdir()
