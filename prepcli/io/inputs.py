"""Reads the bytes of a file or a pipe, decompresses them, and notices if the file changes meanwhile."""

import io
import os
import re
import stat
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from prepcli.data.errors import DataError, UsageError

FIRST_CHUNK_BYTES = 2**16
CHUNK_BYTES = 2**20

Chunks = Generator[bytes, None, None]

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
_CODECS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|P\*M\x18"),
    "bzip2": re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
}
# A zip, bzip2 or xz archive may expand to so many bytes, or to so many times its size if that is more.
MAX_UNPACKED_BYTES = 2**25
MAX_EXPANSION = 500


def changed(name: str, what: str = "file") -> DataError:
    hint = "run again once it is complete, or work on a copy"
    return DataError(f"the {what} changed while it was being read", at=name, hint=hint)


def damaged(what: str, name: str) -> DataError:
    return DataError(f"the {what} is cut short or damaged", at=name, hint="copy or download it again")


def check_expansion(packed: int, unpacked: int, codec: str, name: str) -> None:
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_EXPANSION * packed):
        limit = f"{MAX_UNPACKED_BYTES // 2**20} MiB and {MAX_EXPANSION} times its size"
        hint = "if you trust it, unpack it or pipe it in as -"
        raise DataError(f"the {codec} archive expands past the limit of {limit}", at=name, hint=hint)


def is_stored(status: os.stat_result) -> bool:
    """Whether it is a regular file or a folder."""
    return stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)


class FileSnapshot:
    """A file's size, modification time and identity, from before its first byte is read.

    A pipe or a device has none of those, and passes every check.
    """

    def __init__(self, place: str | int | None, name: str) -> None:
        self._place, self._name, self._machine = place, name, os.uname().nodename
        status = None if place is None else os.stat(place)  # noqa: PTH116
        self.status = status if status and is_stored(status) else None

    def check(self) -> None:
        if self._place is None or self.status is None:
            return
        try:
            first, now = self.status, os.stat(self._place)  # noqa: PTH116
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
        self._position = 0
        self.snapshot = FileSnapshot(_stdin_descriptor() if path == "-" else self.path, self.name)
        # Opening /dev/fd/N again need not start it again, even if it is a regular file.
        is_descriptor = path == "-" or path.startswith(("/dev/fd/", "/dev/stdin"))
        self._size = None if is_descriptor or not self.snapshot.status else self.snapshot.status.st_size
        self.is_pipe = self._size is None
        self._start()

    def _start(self) -> None:
        self._kept: list[bytes] = []
        self._failure: Exception | None = None
        self._pipe = self._read() if self.is_pipe else None

    def keep_start(self, keep: bool) -> None:
        """Whether a file stays open and is buffered until its final read, as a pipe is.

        Its start is then decompressed only once, however often it is looked at.
        """
        if not self.is_pipe:
            self._start()
            self._pipe = self._read() if keep else None

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker opens the file for itself."""
        return vars(self) if self.is_pipe else vars(self) | {"_kept": [], "_failure": None, "_pipe": None}

    @property
    def progress(self) -> float | None:
        return None if self._size is None else min(1.0, self._position / max(self._size, 1))

    def chunks(self, *, final: bool = False) -> Chunks:
        if (pipe := self._pipe) is None:
            yield from self._read()
            return
        if self._failure:
            raise self._failure
        for chunk in self._kept:
            self._check_file()
            yield chunk
        self._check_file()
        if final and self.is_pipe:
            self._kept = []
            self._failure = UsageError(f"{self.name} is a pipe, and can be read only once")
        elif final:
            self.keep_start(False)
        try:
            for chunk in pipe:
                if not final:
                    self._kept.append(chunk)
                yield chunk
        except (DataError, OSError) as error:
            self._failure = error  # Or the next reading would take the failure for the end.
            raise

    def _check_file(self) -> None:
        if not self.is_pipe:
            self.snapshot.check()

    def _read(self) -> Chunks:
        """Yields each chunk only once the file is known to be unchanged."""
        if self.path == "-" and sys.stdin is None:
            raise UsageError("stdin is closed")
        with (
            self.snapshot.checked(),
            nullcontext(sys.stdin.buffer) if self.path == "-" else Path(self.path).open("rb") as file,
        ):
            magic = file.read(10)
            codec = next((codec for codec, start in _CODECS.items() if start.match(magic)), None)
            self.compressed = codec is not None
            whole = _Rejoined(magic, file)
            for chunk in _decompress(whole, codec, self.name) if codec else in_chunks(file, magic):
                self.snapshot.check()
                self._position = 0 if self._size is None else file.tell()
                yield chunk


def _stdin_descriptor() -> int | None:
    with suppress(OSError, AttributeError):  # It is closed, or has no descriptor.
        os.fstat(descriptor := sys.stdin.buffer.fileno())
        return descriptor
    return None


def in_chunks(file: IO[bytes], start: bytes = b"") -> Chunks:
    chunk = start + file.read(FIRST_CHUNK_BYTES)
    while chunk:
        yield chunk
        chunk = file.read(CHUNK_BYTES)


def _decompress(file: Any, codec: str, name: str) -> Chunks:
    import gzip
    import lzma
    import zlib

    try:
        if codec in ("bzip2", "xz"):
            yield from _decompress_streams(file, codec, name)
            return
        if codec == "gzip":
            stream: Any = gzip.GzipFile(fileobj=file)
        else:
            import pyarrow as pa

            stream = pa.CompressedInputStream(pa.PythonFile(file, mode="r"), codec)
        with stream:
            yield from in_chunks(stream)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):
            raise
        raise damaged(f"{codec} archive", name) from error


def _decompress_streams(file: IO[bytes], codec: str, name: str) -> Chunks:
    """`bz2.open` and `lzma.open` would take a damaged second stream for the end of the file."""
    from bz2 import BZ2Decompressor
    from lzma import LZMADecompressor

    stream: Any = None
    packed = unpacked = 0
    chunk = b""
    while data := file.read(FIRST_CHUNK_BYTES):
        packed += len(data)
        while data or (stream and not stream.needs_input):
            if stream is None:
                if not (data := data.lstrip(b"\0")):  # Padding.
                    break
                stream = BZ2Decompressor() if codec == "bzip2" else LZMADecompressor()
            chunk += stream.decompress(data, CHUNK_BYTES)
            data, stream = (stream.unused_data, None) if stream.eof else (b"", stream)
            if len(chunk) >= FIRST_CHUNK_BYTES:
                unpacked += len(chunk)
                check_expansion(packed, unpacked, codec, name)
                yield chunk
                chunk = b""
    if stream:
        raise EOFError
    if chunk:
        yield chunk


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
