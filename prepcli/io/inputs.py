"""Reads the bytes of a file or a pipe, decompresses them, and notices if the file changes meanwhile."""

import io
import os
import stat
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from prepcli.data.errors import DataError, UsageError

FIRST_CHUNK_BYTES = 2**16
CHUNK_BYTES = 2**20

Chunks = Generator[bytes, None, None]

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"P*M\x18": "zstd"}


def changed(name: str, what: str = "file") -> DataError:
    hint = "run again once it is complete, or work on a copy"
    return DataError(f"the {what} changed while it was being read", at=name, hint=hint)


class FileSnapshot:
    """A regular file's size, modification time and identity, from before its first byte is read."""

    def __init__(self, place: str | int, name: str) -> None:
        self._place, self._name = place, name
        self._first = os.stat(place)  # noqa: PTH116
        self._machine = os.uname().nodename

    def check(self) -> None:
        try:
            first, now = self._first, os.stat(self._place)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            raise changed(self._name) from None
        # A cluster's worker may know the same shared file by other numbers.
        is_here = (first.st_dev, self._machine) == (now.st_dev, os.uname().nodename)
        is_replaced = is_here and first.st_ino != now.st_ino
        if is_replaced or (first.st_size, first.st_mtime_ns) != (now.st_size, now.st_mtime_ns):
            raise changed(self._name)

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Checks after the block. A change also explains any error in it, and is reported instead."""
        try:
            yield
        except (DataError, OSError):
            self.check()
            raise
        self.check()


def printable(path: str) -> str:
    """A file's name for messages and rejected rows. Bytes that are not UTF-8 become escapes."""
    return path.encode(errors="backslashreplace").decode()


class Input:
    """A file or pipe that can be read from the start many times. A pipe is buffered until its final read."""

    def __init__(self, path: str) -> None:
        self.name = "stdin" if path == "-" else printable(path)
        self.compressed = False
        self.path = path if path == "-" else str(Path(path).absolute())
        self._size: int | None = None
        self._position = 0
        self._kept: list[bytes] = []
        self._failure: Exception | None = None
        # Opening /dev/fd/N again need not start it again, even if it is a regular file.
        if path != "-" and not path.startswith(("/dev/fd/", "/dev/stdin")):
            status = Path(path).stat()
            self._size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self._snapshot = _snapshot(self.path, self.name)
        self._pipe = self._read() if self._size is None else None

    @property
    def is_pipe(self) -> bool:
        return self._pipe is not None

    @property
    def progress(self) -> float | None:
        return None if self._size is None else min(1.0, self._position / max(self._size, 1))

    def chunks(self, *, final: bool = False) -> Chunks:
        if self._pipe is None:
            yield from self._read()
            return
        if self._failure:
            raise self._failure
        yield from self._kept
        if final:
            self._kept = []
            self._failure = UsageError(f"{self.name} is a pipe, and can be read only once")
        try:
            for chunk in self._pipe:
                if not final:
                    self._kept.append(chunk)
                yield chunk
        except (DataError, OSError) as error:
            self._failure = error  # Or the next reading would take the failure for the end.
            raise

    def _read(self) -> Chunks:
        """Yields each chunk only once the file is known to be unchanged."""
        with closing(self._open()) as chunks:
            while True:
                with self._snapshot.checked() if self._snapshot else nullcontext():
                    chunk = next(chunks, None)
                if chunk is None:
                    return
                yield chunk

    def _open(self) -> Chunks:
        if self.path != "-":
            with Path(self.path).open("rb") as file:
                yield from self._unpack(file)
        elif sys.stdin is None:
            raise UsageError("stdin is closed")
        else:
            yield from self._unpack(sys.stdin.buffer)

    def _unpack(self, file: IO[bytes]) -> Chunks:
        magic = file.read(4)
        codec = next((codec for start, codec in _CODECS.items() if magic.startswith(start)), None)
        self.compressed = codec is not None
        for chunk in _decompress(_Rejoined(magic, file), codec) if codec else _in_chunks(file, magic):
            if self._size is not None:
                self._position = file.tell()
            yield chunk


def _snapshot(path: str, name: str) -> FileSnapshot | None:
    """A snapshot if the input is a regular file, as standard input can be too."""
    with suppress(OSError, AttributeError):  # It is closed, or has no descriptor.
        place = sys.stdin.buffer.fileno() if path == "-" else path
        if stat.S_ISREG(os.stat(place).st_mode):  # noqa: PTH116
            return FileSnapshot(place, name)
    return None


def _in_chunks(file: IO[bytes], start: bytes = b"") -> Chunks:
    chunk = start + file.read(FIRST_CHUNK_BYTES)
    while chunk:
        yield chunk
        chunk = file.read(CHUNK_BYTES)


def _decompress(file: Any, codec: str) -> Chunks:
    import gzip
    import zlib

    try:
        if codec == "gzip":
            stream: Any = gzip.GzipFile(fileobj=file)
        else:
            import pyarrow as pa

            stream = pa.CompressedInputStream(pa.PythonFile(file, mode="r"), codec)
        with stream:
            yield from _in_chunks(stream)
    except (OSError, EOFError, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        message = f"the {codec} archive is cut short or damaged"
        raise DataError(message, hint="copy or download it again") from error


class _Rejoined(io.RawIOBase):
    """A stream with the bytes that were taken from its start put back."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start = start
        self._rest = rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        start, self._start = self._start[:size], self._start[size:]
        return start + self._rest.read(size - len(start))
