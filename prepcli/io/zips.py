"""Chooses the table in a zip archive, and streams it."""

import errno
import lzma
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from prepcli.data.errors import DataError
from prepcli.data.messages import counted, did_you_mean, listed, quoted
from prepcli.data.schema import match_names
from prepcli.io.inputs import Chunks, Input, check_expansion, damaged, in_chunks

ZIP_START = b"PK"
ZIP_ERRORS = (BadZipFile, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, OSError)

_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}
_HIDDEN = re.compile(r"(?:^|/)(?:__MACOSX/|\.[^/]*$|Thumbs\.db$)")
_DOCUMENT = re.compile(r"(?i)(?:^|/)(?:readme|licen[cs]e)(?:\.txt)?$|\.(?:md|pdf|html?|docx?|png|jpe?g)$")


def unzipped(file: Input, wanted: str | None) -> tuple[Input, str | None]:
    """The table in an archive, or the file itself if it is a workbook; and `wanted`, unless that chose it."""
    copy = _copy(file) if file.is_pipe or file.compressed else None
    with _opened(copy or file.path, file.name) as archive:
        entries = {
            e.filename: e for e in archive.infolist() if not (e.is_dir() or _HIDDEN.search(e.filename))
        }
    if not _WORKBOOK_PARTS.isdisjoint(entries):
        return (_Unzipped(file, copy, None) if copy else file), wanted
    names = [name for name in entries if not _DOCUMENT.search(name)] or list(entries)
    if not names:
        raise DataError("the zip archive holds no file", at=file.name)
    if all(name.endswith(".npy") for name in names):
        hint = "give the same rows as CSV or Parquet; npz is only written"
        raise DataError("the file holds NumPy arrays, not a table", at=file.name, hint=hint)
    name = names[0]
    if len(names) > 1:
        if wanted is None:
            raise which_of(names, "table", file.name)
        name, wanted = chosen(wanted, names, "table", file.name), None
    entry = entries[name]
    if entry.flag_bits & 1:
        raise DataError("the zip archive is password-protected", at=file.name, hint="unpack it first")
    check_expansion(entry.compress_size, entry.file_size, "zip", file.name)
    return _Unzipped(file, copy, entry), wanted


def chosen(wanted: str, names: Sequence[str], kind: str, file: str) -> str:
    """The sheet or table that the `sheet` option gives by its name or, failing that, by its number."""
    if found := match_names([wanted], names):
        return found[wanted]
    if wanted.isdecimal() and len(wanted) < 10 and 0 < int(wanted) <= len(names):
        return names[int(wanted) - 1]
    hint = did_you_mean(wanted, names) or f"it has {listed(map(quoted, names))}"
    raise DataError(f"the file has no {kind} {quoted(wanted)}", at=file, hint=hint)


def which_of(names: Sequence[str], kind: str, file: str) -> DataError:
    message = f"the file has {counted(len(names), kind)}: {', '.join(map(quoted, names[:30]))}"
    hint = "name one with `sheet` under `read:` (--sheet)"
    return DataError(message + " ..." * (len(names) > 30), at=file, hint=hint)


def _copy(file: Input) -> IO[bytes]:
    """A stream in an unnamed temporary file, because an archive is read from its end."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(file, copy.close)
    copy.writelines(file.chunks(final=True))
    return copy


@contextmanager
def _opened(content: str | IO[bytes], name: str) -> Iterator[ZipFile]:
    try:
        with ZipFile(content) as archive:
            yield archive
    except NotImplementedError as error:
        message = "the zip archive uses a compression method that cannot be read"
        raise DataError(message, at=name, hint="unpack it first") from error
    except ZIP_ERRORS as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # A damaged offset cannot be sought.
            raise
        raise damaged("zip archive or workbook", name) from error


class _Unzipped(Input):
    """A file in an archive or, with no `entry`, the archive. `copy` holds that, if its path does not."""

    def __init__(self, file: Input, copy: IO[bytes] | None, entry: ZipInfo | None) -> None:
        self._file, self._copy, self._entry = file, copy, entry
        self.name, self.path, self.is_pipe, self.compressed = file.name, file.path, bool(copy), True
        self._position, self._size = 0, entry.file_size if entry and not copy else None
        self._start()

    def _read(self) -> Chunks:
        if self._entry is None:
            assert self._copy
            self._copy.seek(0)
            yield from in_chunks(self._copy)
            return
        with (
            self._file.snapshot.checked(),
            _opened(self._copy or self.path, self.name) as archive,
            archive.open(self._entry) as member,
        ):
            for chunk in in_chunks(member):
                self._position = member.tell()
                yield chunk
