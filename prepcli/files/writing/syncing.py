"""Makes files and renames last through a power cut."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def start_write_back(descriptor: int, start: int, size: int) -> None:
    """Does not wait. Linux starts writing the range's changed pages, and drops only those that are clean."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(descriptor, start, size, os.POSIX_FADV_DONTNEED)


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
