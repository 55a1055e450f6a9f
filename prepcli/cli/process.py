"""Settings of the whole process. A command may choose them; a library must leave them to its caller."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from prepcli.cli.deferring import defer
from prepcli.data.limits import BLAS_THREADS
from prepcli.engine.budget import cores, cpu_quota

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Polars and NumPy import these for cloud storage and the like, which takes a fifteenth of a small job.
_SELDOM_USED = ("importlib.metadata", "hashlib", "pickle", "random", "socket", "subprocess", "tempfile")


def tune() -> None:
    """Call it before NumPy and Polars load."""
    pools = max(cores() // 4, 1)
    if cpu_quota():
        os.environ.setdefault("POLARS_MAX_THREADS", str(cores()))
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    # Fresh memory is slow, and counts against the budget. With few pools, threads reuse each other's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # A virtual machine's host must first find each one.
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{pools}")
    # glibc would map and unmap each column of a partition, and the page faults cost more than the arithmetic.
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, pools)
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
    for name in _SELDOM_USED:
        defer(name)
    gc.set_threshold(1_000_000, 100)  # Imports and plans make many objects and little garbage.


def with_roomy_stack(work: Callable[[], T]) -> T:
    """CPython maps and unmaps memory whenever a call crosses the end of a 16 KB piece of its stack, as nested
    imports do thousands of times. A frame that claims much room gets a piece with nearly as much to spare.
    """

    def call() -> T:
        return work()

    call.__code__ = call.__code__.replace(co_stacksize=2**15)
    return call()


def end(status: int) -> NoReturn:
    """All files are closed by now, and tearing the interpreter down would take as long as a small job."""
    if "distributed" in sys.modules or sys.gettrace() or sys.getprofile():  # These have work to do at exit.
        sys.exit(status)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(status)
