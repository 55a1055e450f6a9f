"""Output files: their errors, their permissions, and syncing them to disk."""

import errno
import fcntl
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_BUFFER_BYTES = 2**17
_WRITE_BACK_BYTES = 2**23
_MAX_LINKS = 40
PRIVATE = 0o600
_ACLS = ("system.posix_acl_access", "system.nfs4_acl")
_NO_ACL = (errno.ENODATA, errno.ENOTSUP)


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:  # A file system that cannot sync is still worth writing to.
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise


def sync_folders(folders: Iterable[Path]) -> None:
    for folder in set(folders):
        with suppress(PermissionError, FileNotFoundError):  # A folder may be writable but not readable.
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                sync(descriptor)
            finally:
                os.close(descriptor)


@contextmanager
def errors_named(name: str) -> Iterator[None]:
    """Makes an `OSError` in the block show `name` as its file."""
    try:
        yield
    except OSError as error:
        error.filename = name
        del error.filename2
        raise


class _NamedFile(io.FileIO):
    """A file that names itself in write errors, so that a failed read nearby is not blamed on it.

    One that will be synced sends its data to the disk as it comes, so that little is then left to wait for.
    """

    shown: str
    will_sync: bool
    _unsent = 0

    def write(self, data: "ReadableBuffer", /) -> int:
        with errors_named(self.shown):
            size = super().write(data)
        self._unsent += size
        if self._unsent >= _WRITE_BACK_BYTES:
            self.send()
        return size

    def send(self) -> None:
        """Does not wait. Linux starts writing the changed pages, and drops only those that are clean."""
        if self.will_sync and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                start = self.tell() - self._unsent
                os.posix_fadvise(self.fileno(), start, self._unsent, os.POSIX_FADV_DONTNEED)
        self._unsent = 0


@contextmanager
def opened(
    place: Path | int, mode: str, name: str, *, will_sync: bool = False, permissions: int = 0o666
) -> Iterator[BinaryIO]:
    """Opens a path or a descriptor for writing. Errors show `name`. A descriptor stays open afterwards."""
    with errors_named(name):
        raw = _NamedFile(place, mode, isinstance(place, Path), partial(os.open, mode=permissions))
    raw.shown, raw.will_sync = name, will_sync
    file = io.BufferedWriter(raw, _BUFFER_BYTES)
    try:
        yield file
        with errors_named(name):
            file.flush()
            raw.send()
            file.close()
    finally:
        # After a failure the buffer is dropped: flushing it could fail again, or wait on a full pipe.
        with suppress(OSError):
            raw.close()


def shown_name(file: BinaryIO) -> str:
    """The name that was given to `opened` for this file."""
    assert isinstance(file, io.BufferedWriter) and isinstance(file.raw, _NamedFile)
    return file.raw.shown


def named_descriptor(path: str) -> int | None:
    """The descriptor that "-", /dev/stderr, /dev/fd/3 or a link to one of those stands for."""
    if path == "-":
        return 1
    link, pattern = Path(path), rf"(?:/dev|/proc/{os.getpid()}(?:/task/[0-9]+)?)/fd/([0-9]{{1,9}})"
    for _ in range(_MAX_LINKS):
        place = Path(os.path.realpath(link.parent), link.name)
        if found := re.fullmatch(pattern, str(place)):
            return int(found[1])
        if not place.is_symlink():
            break
        link = place.parent / place.readlink()
    return None


def is_stream(path: str) -> bool:
    """Whether a name is that of a descriptor, a pipe or a device, and not of an ordinary file."""
    return named_descriptor(path) is not None or Path(path).is_char_device() or Path(path).is_fifo()


def check_descriptor(descriptor: int) -> None:
    """Raises unless the descriptor is writable and inherited. Others are the run's own, such as its lock."""
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    if is_read_only or not os.get_inheritable(descriptor):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))


@contextmanager
def opened_directly(path: str) -> Iterator[BinaryIO]:
    """Opens a pipe, device or descriptor. A descriptor is not reopened, which would lose its offset."""
    descriptor = named_descriptor(path)
    if descriptor == 1 and sys.stdout is not None:
        with errors_named(path):
            sys.stdout.flush()
    if descriptor == 1 and sys.stdout is not sys.__stdout__:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    # Under PYTHONUNBUFFERED, the real `sys.stdout.buffer` may write only a part of what it is given.
    with opened(Path(path), "a", path) if descriptor is None else opened(descriptor, "w", path) as file:
        yield file


def copy_access(replaced: Path, descriptor: int) -> None:
    """Gives a new file the owner, group, mode and ACLs of the file that it replaces.

    If any of that is not allowed, the file stays `PRIVATE` or gets a narrower mode than the old one.
    """
    with suppress(OSError):  # There is no earlier file, or the file system has no modes.
        status, acls = replaced.stat(), {name: _acl(replaced, name) for name in _ACLS}
        with suppress(OSError):
            os.fchown(descriptor, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        mode = status.st_mode & 0o777
        if os.fstat(descriptor).st_gid != status.st_gid:
            if acls[_ACLS[0]]:
                return
            # Members of either group may now fall in either class, so each gets what both had.
            shared = mode >> 3 & mode & 0o7
            mode = mode & 0o700 | shared << 3 | shared
        for name, acl in acls.items():
            if acl:
                os.setxattr(descriptor, name, acl)
            elif _acl(descriptor, name):  # It came from the folder's default ACL.
                os.removexattr(descriptor, name)
        if os.fstat(descriptor).st_mode & 0o777 != mode:  # A needless chmod can discard an NFSv4 ACL.
            os.fchmod(descriptor, mode)


def _acl(file: Path | int, name: str) -> bytes | None:
    if not hasattr(os, "getxattr"):  # Python has it on Linux only.
        return None
    try:
        return os.getxattr(file, name)
    except OSError as error:
        if error.errno not in _NO_ACL:
            raise
        return None
