"""The cores and memory that this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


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
