"""Notices when an input is written to, replaced or removed while a run reads it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from prepcli.core.errors import DataError


def changed(name: str, what: str = "file") -> DataError:
    hint = "run again once it is complete, or work on a copy"
    return DataError(f"the {what} changed while it was being read", at=name, hint=hint)


class Snapshot:
    """A regular file's size, modification time and identity, from before its first byte is read."""

    def __init__(self, place: str | int, name: str) -> None:
        self._place, self._name = place, name
        self._first = os.stat(place)  # noqa: PTH116
        self._machine = os.uname().nodename

    def check(self) -> None:
        try:
            first, now = self._first, os.stat(self._place)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            raise changed(self._name) from None
        # A cluster's worker may know the same shared file by other numbers.
        is_here = (first.st_dev, self._machine) == (now.st_dev, os.uname().nodename)
        is_replaced = is_here and first.st_ino != now.st_ino
        if is_replaced or (first.st_size, first.st_mtime_ns) != (now.st_size, now.st_mtime_ns):
            raise changed(self._name)

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Checks after the block. A change also explains any error in it, and is reported instead."""
        try:
            yield
        except (DataError, OSError):
            self.check()
            raise
        self.check()
