"""How a run shares out its memory and cores."""

import ctypes
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted

_MB = 10**6
_LIBRARIES = 140 * _MB  # Python, Polars, NumPy and PyArrow, before any data.
_PER_THREAD = 100 * _MB  # A partition at work, and its share of those that wait.
FLOOR = _LIBRARIES + _PER_THREAD
SPLIT_BYTES_PER_ROW = 26  # At the height of the split; two or three stay after it.


class Budget(NamedTuple):
    threads: int
    allowance: int  # Bytes of columns that may wait in memory. The rest go to disk.
    max_values: int  # Values that all statistics together may gather.

    @classmethod
    def of(cls, total: int) -> "Budget":
        threads = min(max((total - _LIBRARIES) // _PER_THREAD, 1), cores())
        # Leave most of a modest budget to the data.
        threads = min(threads, max(total // (4 * _PER_THREAD), 2))
        spare = max(total - _LIBRARIES - threads * _PER_THREAD, 0)
        # A gathered value takes 8 bytes, and as many again while the parts are joined.
        return cls(threads, spare * 2 // 3, spare // 3 // 16)


def release_memory() -> None:
    """glibc keeps freed memory for itself, where Polars' own allocator cannot use it."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def cores() -> int:
    """Those that this process may run on or, if it is less, its container's CPU quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, cpu_quota() or count)


@cache
def cpu_quota(system: Path = Path("/")) -> int | None:
    """The lowest quota of this process's cgroup and those above it, rounded up to whole cores."""
    limits = []
    for folder, is_v2 in _cgroups(system, "cpu"):
        with suppress(OSError, ValueError):  # No limit is "max" in v2, and -1 in v1.
            names = ["cpu.max"] if is_v2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0 and period > 0:
                limits.append(math.ceil(quota / period))
    return min(limits, default=None)


def parse_size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([kmgt])(i?)b?", text.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"--memory must be a size such as 500MB or 2GB, not {quoted(text)}")
    return int(float(found[1]) * int((1024 if found[3] else 1000) ** ("kmgt".index(found[2]) + 1)))


@cache
def allowed_memory(system: Path = Path("/")) -> int:
    """What the machine has or, if it is less, what this process's container or any above it allows."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder, is_v2 in _cgroups(system, "memory"):
        with suppress(OSError, ValueError):  # No limit is "max".
            limits.append(int((folder / ("memory.max" if is_v2 else "memory.limit_in_bytes")).read_text()))
    return min(limits)


def _cgroups(system: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folders of this process's cgroups and their ancestors, each with whether it is cgroup v2."""
    with suppress(OSError):
        for line in os.fsdecode((system / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            own = Path(group.lstrip("/"))
            for mount in {controller, controllers} if controllers else {""}:
                for folder in (own, *own.parents):
                    yield system / "sys/fs/cgroup" / mount / folder, not controllers
