"""Putting several files in place as one change, which can be undone from any point."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from prepcli.files.writing.streams import errors_named


class Swap(Struct, frozen=True):
    """One file to replace, add or remove."""

    name: str  # As the user gave it.
    target: str
    old: str  # Where the earlier file waits until the change is whole.
    new: str | None = None
    stamp: tuple[int, int, int] | None = None  # Tells the new file from one that was put there later.


def stamp_of(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def carry_out(swaps: Sequence[Swap]) -> None:
    """Take all old files away, last first, then bring the new ones in.

    So old and new never stand side by side, and the last file is there only when all the others are.
    """
    alone = len(swaps) == 1 and swaps[0].new  # One rename is atomic as it is, and leaves no gap.
    for swap in () if alone else reversed(swaps):
        with errors_named(swap.name), suppress(FileNotFoundError):
            if Path(swap.target).is_dir():  # It came after the checks, and is not ours to move.
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            Path(swap.target).replace(swap.old)
    for swap in swaps:
        if swap.new:
            with errors_named(swap.name):
                Path(swap.new).replace(swap.target)


def is_whole(swaps: Sequence[Swap]) -> bool:
    return not any(swap.new and os.path.lexists(swap.new) for swap in swaps)


def vacated(swaps: Sequence[Swap]) -> list[Path]:
    """The folders that lose a file."""
    return [Path(swap.target).parent for swap in swaps if not swap.new]


def undo(swaps: Sequence[Swap]) -> None:
    """Reverse as much of `carry_out` as was done. It can itself be cut short and run again."""
    for swap in reversed(swaps):
        if swap.new and not os.path.lexists(swap.new) and stamp_of(swap.target) == swap.stamp:
            with errors_named(swap.name):
                Path(swap.target).unlink()
    for swap in swaps:
        if os.path.lexists(swap.old) and not os.path.lexists(swap.target):
            with errors_named(swap.name):
                Path(swap.old).replace(swap.target)
