"""A matrix product must round alike on any number of cores, and the engine shares those out itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from prepcli.core.limits import BLAS_THREADS


class _Limit:
    """The limit is the whole process's, so it lasts until the last of several threads has done with it."""

    lock = Lock()
    users = 0
    held: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if all(os.environ.get(name) == "1" for name in BLAS_THREADS):
        yield
        return
    with _Limit.lock:
        if not _Limit.users:
            _Limit.held = _controller().limit(limits=1, user_api="blas")
        _Limit.users += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.users -= 1
            if not _Limit.users:
                _Limit.held.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
