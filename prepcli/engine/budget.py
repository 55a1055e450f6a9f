"""How a run shares out its memory and cores."""

import ctypes
import re
from contextlib import suppress
from typing import NamedTuple

from prepcli.data.errors import UsageError
from prepcli.data.machine import cores
from prepcli.data.messages import quoted

_MB = 10**6
_LIBRARIES = 140 * _MB  # Python, Polars, NumPy and PyArrow, before any data.
_PER_THREAD = 100 * _MB  # A partition at work, and its share of those that wait.
_BATCH_COPIES = 4  # Its inputs, its outputs, and the writer's own and encoded rows.
_MIN_READER_BYTES = 64 * _MB
_WIDE_COLUMNS, _WIDE_CELLS = 2000, 2**25
_WIDE_BYTES, _BYTES_PER_COLUMN = 650 * _MB, 50_000  # Measured on one thread.
FLOOR = _LIBRARIES + _PER_THREAD
SPLIT_BYTES_PER_ROW = 26  # At the height of the split; two or three stay after it.


class Budget(NamedTuple):
    threads: int
    cache_bytes: int  # Bytes of columns that may wait in memory. The rest go to disk.
    max_values: int  # Values that all statistics together may gather.
    free: int  # Bytes that neither the libraries nor the cached columns take.

    @classmethod
    def of(cls, total: int) -> "Budget":
        threads = min(max((total - _LIBRARIES) // _PER_THREAD, 1), cores())
        # Leave most of a modest budget to the data.
        threads = min(threads, max(total // (4 * _PER_THREAD), 2))
        spare = max(total - _LIBRARIES - threads * _PER_THREAD, 0)
        # A gathered value takes 8 bytes, and as many again while the parts are joined.
        return cls(threads, spare * 2 // 3, spare // 3 // 16, threads * _PER_THREAD + spare // 3)

    @property
    def reader_bytes(self) -> int:
        """Bytes that a reader may hold. No statistic is gathered while it reads."""
        return max(self.free - self.threads * _PER_THREAD, _MIN_READER_BYTES)

    def threads_for(self, batch_bytes: int) -> int:
        """How many batches of this size can be worked on at once."""
        return min(max(self.free // max(_BATCH_COPIES * batch_bytes, 1), 1), self.threads)


def needed_to_write(columns: int, rows: int) -> int:
    """The least memory that writing a table needs, or 0 if any budget over `FLOOR` is enough.

    Batches and row groups cannot shrink with the budget, as the output's bytes depend on them.
    """
    if columns <= _WIDE_COLUMNS or columns * rows <= _WIDE_CELLS:
        return 0
    return round(_WIDE_BYTES + _BYTES_PER_COLUMN * columns, -8)


def release_memory() -> None:
    """glibc keeps freed memory for itself, where Polars' own allocator cannot use it."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def parse_size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([kmgt])(i?)b?", text.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"--memory must be a size such as 500MB or 2GB, not {quoted(text)}")
    return int(float(found[1]) * int((1024 if found[3] else 1000) ** ("kmgt".index(found[2]) + 1)))
