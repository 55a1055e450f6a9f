"""The means of one run: cores, a place for columns, and somebody to tell of progress."""

from collections.abc import Callable
from typing import Self

from prepcli.engine.executor import Threads, cores
from prepcli.engine.store import Store

# Told what is being done and, if it is known, how much of it is.
Progress = Callable[[str, float | None], None]

_CELLS = 2**22


class Workspace:
    def __init__(self, progress: Progress | None = None, partition_rows: int | None = None) -> None:
        """`partition_rows` is for tests: results may differ in their last bits with it."""
        self.threads = Threads(cores())
        self.map = self.threads.map
        self.store = Store()
        self.progress: Progress = progress or (lambda doing, share: None)
        self.room = 2**28  # How many values all statistics together may gather.
        self._partition_rows = partition_rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.threads.close()

    def partition_rows(self, columns: int) -> int:
        """Set by the width alone, so that sums round alike whatever the file, the cores or the memory."""
        return self._partition_rows or min(max(2 * _CELLS // max(columns, 1), 2**10), 2**17)
