"""The resources of one run: its executor, its store of columns and its progress callback."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from prepcli.data.machine import allowed_memory, cores
from prepcli.data.messages import Note
from prepcli.engine.budget import FLOOR, Budget, needed_to_write, parse_size
from prepcli.engine.executor import Executor, one_blas_thread
from prepcli.engine.store import SpillFolder, Store
from prepcli.io.source import Source

# Called with what is being done and, if it is known, how much of it is.
Progress = Callable[[str, float | None], None]

_PARTITION_CELLS = 2**22
_BATCH_CELLS = 2**23
_FEWEST_BLOCK_ROWS = 2000  # The readers make no shorter blocks, unless those would be huge.
_STREAMING_BYTES = 200 * 10**6  # The blocks under way, and rejected rows until they fill it.
_CLUSTER_MAX_VALUES = 2**18  # Samples only: whole columns must not come to the client.


class Workspace:
    def __init__(
        self,
        memory: str | None = None,
        cluster: str | None = None,
        progress: Progress | None = None,
        partition_rows: int | None = None,
        streaming: bool = False,
        in_memory: bool = False,
    ) -> None:
        """`in_memory` is for results that stay in memory, so that spilling would gain nothing.

        `partition_rows` is for tests: results may differ in their last bits with it.
        """
        total = allowed_memory() // 2 if memory is None else parse_size(memory)
        self._budget = budget = Budget.of(total)
        self._asked = None if memory is None or cluster else total  # A cluster's workers do the writing.
        self.notes = (
            [] if total >= FLOOR else [Note(f"--memory: prepcli itself needs about {FLOOR // 10**6} MB")]
        )
        self.progress: Progress = progress or (lambda doing, share: None)
        self.max_values = (
            budget.max_values if cluster is None else min(budget.max_values, _CLUSTER_MAX_VALUES)
        )
        self.executor = self.threads = Executor(budget.threads)
        self._cluster, self._partition_rows = cluster, partition_rows
        self._scratch, self._stack = SpillFolder(), ExitStack()
        self.in_memory = in_memory
        cache_bytes = sys.maxsize if in_memory else _STREAMING_BYTES if streaming else budget.cache_bytes
        self.store = Store(self._scratch.path, 0 if cluster else cache_bytes)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if not self.in_memory:
                self._scratch.sweep()
                stack.callback(self._scratch.close)
            stack.enter_context(one_blas_thread())
            stack.callback(self.threads.close)
            if self._cluster is not None:
                from prepcli.engine.cluster import Cluster

                self.executor = Cluster(self._cluster, self._scratch.path(), max(cores(), 2))
                stack.callback(self.executor.close)
            self.map = self.executor.map
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def budget_for_source(self, source: Source, columns: int) -> None:
        """Call it before reading so many of its columns."""
        if not self.in_memory:
            source.limit_memory(self._budget.reader_bytes)
        self.limit_threads(8 * min(columns * _FEWEST_BLOCK_ROWS, _BATCH_CELLS))

    def limit_threads(self, size: int) -> None:
        """Use fewer threads from now on, if the budget has no room for a batch of `size` bytes on each."""
        if not self.in_memory:
            self.threads.limit(self._budget.threads_for(size))

    def warn_if_over_budget(self, columns: int, rows: int) -> None:
        """Adds a warning, once, if the user gave a budget that writing such a table cannot keep."""
        if self._asked is not None and self._asked < (needed := needed_to_write(columns, rows)):
            text = f"--memory: writing {columns:,} columns needs about {needed // 10**6:,} MB"
            self.notes.append(Note(text, warning=True))
            self._asked = None

    def partition_rows(self, columns: int) -> int:
        """At most. Set by the width alone, so that sums round alike whatever the cores or the memory."""
        return self._partition_rows or min(max(_PARTITION_CELLS // max(columns, 1), 2**10), 2**17)

    def batch_rows(self, columns: int) -> int:
        """How many rows are made ready for a file at a time."""
        return self._partition_rows or min(max(_BATCH_CELLS // max(columns, 1), 2**9), 2**17)
