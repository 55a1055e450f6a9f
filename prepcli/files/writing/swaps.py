"""Putting several files in place as one change, which can be undone from any point."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from prepcli.files.writing.streams import errors_named
from prepcli.files.writing.syncing import sync_folders


class Swap(Struct, frozen=True):
    """One file to replace, add or remove."""

    name: str  # As the user gave it.
    target: str
    old: str  # Where the earlier file waits until the change is whole.
    new: str | None = None
    stamp: tuple[int, int, int] | None = None  # Tells the new file from one that was put there later.
    atomic: bool = False  # The target is never absent: the new file is renamed over the old one.


def stamp_of(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def carry_out(swaps: Sequence[Swap]) -> None:
    """Take the old files away, last first, then bring the new ones in.

    So old and new never stand side by side, except for those that are replaced atomically. The last file is
    new only when all the others are, also after a power cut.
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
                if swap.atomic and os.path.lexists(swap.old):
                    Path(swap.old).replace(swap.target)
                else:
                    Path(swap.target).unlink()
    for swap in swaps:
        if os.path.lexists(swap.old) and not os.path.lexists(swap.target):
            with errors_named(swap.name):
                Path(swap.old).replace(swap.target)
    sync_folders(Path(swap.target).parent for swap in swaps)  # Before the log goes.
