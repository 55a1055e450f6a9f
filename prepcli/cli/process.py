"""Settings of the whole process. A command may choose them; a library must leave them to its caller."""

import ctypes
import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from prepcli.data.limits import BLAS_THREADS
from prepcli.data.machine import cores, cpu_quota

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Set up threads, allocators and the garbage collector. Call it before NumPy and Polars load."""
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
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Typer would search every package for them.
    gc.set_threshold(5_000_000, 100)  # A wide plan has millions of objects, and makes little garbage.


def import_libraries() -> None:
    """They load faster from here than from deep within other imports, where the stack must keep growing."""
    import numpy.ma  # noqa: F401
    import polars  # noqa: F401


def exit_now(status: int) -> NoReturn:
    """Exit without interpreter shutdown, which takes as long as a small job. All files are closed by now."""
    if "distributed" in sys.modules or sys.gettrace() or sys.getprofile():  # These have work to do at exit.
        sys.exit(status)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(status)
