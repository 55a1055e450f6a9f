"""Runs work on partitions, on this machine's cores. `cluster` does the same on many machines."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice, repeat
from operator import call
from threading import Lock
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from prepcli.data.limits import BLAS_THREADS

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

A = TypeVar("A")
T = TypeVar("T")

Write = Callable[[BinaryIO, Iterable[Any]], None]


class Executor:
    """Runs tasks on a pool of threads. Polars and NumPy release the GIL while they compute."""

    def __init__(self, count: int) -> None:
        self._count = self._busy = count
        self._pool: ThreadPoolExecutor | None = None

    def limit(self, count: int) -> None:
        """From now on, keep at most so many of the threads busy."""
        self._busy = min(self._busy, count)

    def map(self, work: Callable[[A], T], items: Iterable[A], /) -> Iterator[T]:
        """Results in order, with only a few items under way at a time."""
        return self.map_each([(work, items)])

    def map_each(self, jobs: Iterable[tuple[Callable[[A], T], Iterable[A]]]) -> Iterator[T]:
        """One `map` after another. The next may start before the last results of one are taken."""
        tasks: Iterator[Callable[[], T]] = chain.from_iterable(
            map(partial, repeat(work), items) for work, items in jobs
        )
        first = deque(islice(tasks, min(self._busy, 2)))
        tasks, alone = chain((first.popleft() for _ in range(len(first))), tasks), len(first) < 2
        if alone:
            yield from map(call, tasks)
            return
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self._count)
        running: deque[Future[T]] = deque()
        try:
            for task in tasks:
                running.append(self._pool.submit(task))
                del task
                while len(running) > (self._busy if self._busy > 1 else 0):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def keep_remote(self, encode: Callable[[A], Any]) -> Callable[[A], Any]:
        """Wrap `encode` so that its result stays on the worker until `write` needs it."""
        return encode

    def write(self, file: BinaryIO, write: Write, pieces: Iterable[Any]) -> None:
        write(file, pieces)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


class _Limit:
    """The limit is the whole process's, so it lasts until the last of several threads has done with it."""

    lock = Lock()
    users = 0
    active: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if all(os.environ.get(name) == "1" for name in BLAS_THREADS):
        yield
        return
    with _Limit.lock:
        if not _Limit.users:
            _Limit.active = _controller().limit(limits=1, user_api="blas")
        _Limit.users += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.users -= 1
            if not _Limit.users:
                _Limit.active.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
