"""Runs work on partitions, on all of this machine's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

A = TypeVar("A")
T = TypeVar("T")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """Threads will do, because Polars and NumPy release the interpreter's lock while they compute."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool: ThreadPoolExecutor | None = None

    def map(self, work: Callable[[A], T], items: Iterable[A], /) -> Iterator[T]:
        """Results in order, with only a few items under way at a time."""
        items = iter(items)
        first = list(islice(items, 2))
        items, alone = chain(first, items), len(first) < 2
        del first
        if alone or self._count == 1:
            yield from map(work, items)
            return
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self._count)
        running: deque[Future[T]] = deque()
        try:
            for item in items:
                running.append(self._pool.submit(work, item))
                if len(running) > self._count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
