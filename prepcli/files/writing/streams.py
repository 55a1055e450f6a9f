"""Open files whose errors name the path that the user gave."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_BUFFER_BYTES = 2**17


@contextmanager
def errors_named(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error.filename = name
        del error.filename2
        raise


class _NamedFile(io.FileIO):
    """Names its own errors, so that a failed read in the same block is not blamed on the output."""

    shown: str

    def write(self, data: "ReadableBuffer", /) -> int:
        with errors_named(self.shown):
            return super().write(data)


@contextmanager
def opened(place: Path | int, mode: str, name: str) -> Iterator[BinaryIO]:
    """A path or a descriptor to write to. A descriptor stays open afterwards."""
    with errors_named(name):
        raw = _NamedFile(place, mode, closefd=isinstance(place, Path))
    raw.shown = name
    file = io.BufferedWriter(raw, _BUFFER_BYTES)
    try:
        yield file
        with errors_named(name):
            file.close()
    finally:
        # After a failure the buffer is dropped: flushing it could fail again, or wait on a full pipe.
        with suppress(OSError):
            raw.close()


def shown_name(file: BinaryIO) -> str:
    """What the user calls a file that `opened` gave."""
    assert isinstance(file, io.BufferedWriter) and isinstance(file.raw, _NamedFile)
    return file.raw.shown


@contextmanager
def standard_output(name: str) -> Iterator[BinaryIO]:
    with errors_named(name):
        if sys.stdout is not None:
            sys.stdout.flush()
    if sys.stdout is sys.__stdout__:
        # Under PYTHONUNBUFFERED, `sys.stdout.buffer` may write only a part of what it is given.
        with opened(1, "w", name) as file:
            yield file
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
