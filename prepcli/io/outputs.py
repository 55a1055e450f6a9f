"""A run's output files, which appear together and whole, or not at all."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from prepcli.data.errors import MachineError, UsageError
from prepcli.data.messages import quoted
from prepcli.io.inputs import is_stored
from prepcli.io.staging import Staging, Swap, signals_delayed
from prepcli.io.streams import (
    PRIVATE,
    check_descriptor,
    copy_access,
    errors_named,
    named_descriptor,
    opened,
    opened_directly,
    sync,
)

_ELSEWHERE = "choose another name for the output"


class Outputs:
    """The files that a run writes. Leaving the `with` block without an exception puts them all in place."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = dict(_identities(inputs))
        self._staging = Staging()
        self._claimed: set[Path | int] = set()  # A number is a descriptor.
        self._reserved: dict[str, Path | None] = {}  # None is written directly.
        self._created: dict[Path, Swap] = {}
        self._stale: dict[Path, Swap] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with ExitStack() as ending:
            try:
                if kind is None:
                    self._sync()  # It may take long, so a signal can still stop the run.
                ending.enter_context(signals_delayed())
                if kind is None:
                    self._commit()
            finally:
                self._staging.close()

    def lock(self, folder: str) -> None:
        """Locks a folder for this run, and rolls back what a killed run left half done there."""
        real = _real(folder)
        _refuse_file_as_folder(real, folder)
        try:
            with errors_named(folder):
                self._staging.lock(real)
        except BlockingIOError:
            hint = "wait for it to end, or choose another folder"
            raise MachineError(f"another run is writing to {quoted(folder)}", hint=hint) from None

    def reserve(self, path: str) -> None:
        """Checks that a path can be written, so that a run fails before its long work and not after."""
        with errors_named(path):
            self._reserved[path] = self._check(path)

    @contextmanager
    def create(self, path: str, *, atomic: bool = False) -> Iterator[BinaryIO]:
        """A file to write. "-" is standard output; like a pipe or a device, it is written at once.

        The name of an `atomic` file always gives the old file or the new one, whatever else is replaced.
        """
        if path not in self._reserved:
            self.reserve(path)
        target = self._reserved.pop(path, None)
        if target is None:
            with opened_directly(path) as file:
                yield file
            return
        new, old = (self._staging.name_in(target.parent) for _ in range(2))
        permissions = PRIVATE if target.exists() else 0o666  # Until `_sync` gives it the old file's.
        with opened(Path(new), "x", path, will_sync=True, permissions=permissions) as file:
            yield file
        self._created[target] = Swap(path, str(target), old, new, atomic=atomic)

    def remove(self, path: str) -> None:
        """Removes a stale file when the others are put in place, and its folder if that leaves it empty."""
        target = _unfollowed(path)  # Of a link, only the link goes.
        with errors_named(path):
            if os.path.lexists(target) and not target.is_dir():
                self._refuse_input(path, [target, *target.parents])
                self._staging.enter(target.parent)
                self._stale[target] = Swap(path, str(target), self._staging.name_in(target.parent))

    def _check(self, path: str) -> Path | None:
        if (descriptor := named_descriptor(path)) is not None:
            if descriptor != 1:
                check_descriptor(descriptor)
            self._refuse_input(path, [descriptor])
            self._claim(path, descriptor)
            return None
        target = _real(path)
        _refuse_file_as_folder(target.parent, path)
        mode = 0
        with suppress(FileNotFoundError):
            mode = Path(path).stat().st_mode
        if stat.S_ISDIR(mode) or path.endswith(os.sep):
            raise UsageError(f"cannot write {quoted(path)}: it is a folder", hint=_ELSEWHERE)
        self._refuse_input(path, [target, *target.parents])
        if mode and not os.access(path, os.W_OK):  # A rename would not ask.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if not stat.S_ISCHR(mode):  # Any number of outputs can go to /dev/null.
            self._claim(path, target)
        if mode and not stat.S_ISREG(mode):
            return None
        if not self._claimed.isdisjoint(target.parents):
            raise UsageError(f"cannot write {quoted(path)}: its folder is an output file", hint=_ELSEWHERE)
        self._staging.enter(target.parent)
        return target

    def _claim(self, path: str, target: Path | int) -> None:
        if target in self._claimed:
            raise UsageError(f"two outputs would be written to {quoted(path)}", hint="give each its own name")
        self._claimed.add(target)

    def _refuse_input(self, path: str, places: Sequence[Path | int]) -> None:
        """Raises if an output is an input. `places` is the output, then the folders that contain it."""
        for depth, place in enumerate(places):
            if (identity := _identity(place)) and (name := self._inputs.get(identity)):
                clash = "lies in the input folder" if depth else "is also the input"
                raise UsageError(f"the output {quoted(path)} {clash} {quoted(name)}", hint=_ELSEWHERE)

    def _sync(self) -> None:
        for target, swap in self._created.items():
            with errors_named(swap.name), Path(str(swap.new)).open("rb", buffering=0) as file:
                copy_access(target, file.fileno())
                sync(file.fileno())

    def _commit(self) -> None:
        # A name that was written again is not stale, even if it is a link that was written through.
        written = self._created.keys() | {_unfollowed(swap.name) for swap in self._created.values()}
        stale = [swap for target, swap in self._stale.items() if target not in written]
        self._staging.commit([*stale, *self._created.values()])


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))


def _unfollowed(path: str) -> Path:
    return _real(str(Path(path).parent)) / Path(path).name


def _identity(place: Path | int) -> tuple[int, int] | None:
    """The device and inode of a file or folder. None for a terminal, which can be both input and output."""
    try:
        status = os.stat(place)  # noqa: PTH116
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if is_stored(status) else None


def _identities(inputs: Sequence[str]) -> Iterator[tuple[tuple[int, int], str]]:
    for name in inputs:
        if identity := _identity(0 if name == "-" else Path(name)):
            yield identity, name
        for path in () if name == "-" else _links_under(name):  # They may lead out of the folder.
            if identity := _identity(path):
                yield identity, str(path)


def _links_under(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield Path(entry)
            elif entry.is_dir():
                yield from _links_under(entry.path)


def _refuse_file_as_folder(folder: Path, name: str) -> None:
    nearest = next(path for path in [folder, *folder.parents] if os.path.lexists(path))
    if nearest.exists() and not nearest.is_dir():
        message = f"cannot write to {quoted(name)}: {quoted(nearest.name)} is a file, not a folder"
        raise UsageError(message, hint=_ELSEWHERE)
