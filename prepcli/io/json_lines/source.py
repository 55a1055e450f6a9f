"""JSON Lines, or a JSON array of objects, as a source of blocks.

Any line may bring a new key or type, so the whole file is parsed when it is opened. Its columns wait in a
temporary file.
"""

import codecs
import re
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.settings import FileLayout, SavedLayout, is_inherited
from prepcli.io.arrow import as_data_error, to_column
from prepcli.io.decoding import Decoder
from prepcli.io.inputs import Input
from prepcli.io.json_lines.documents import as_lines, member, whole_document
from prepcli.io.json_lines.records import (
    ParsedObjects,
    RecordParser,
    has_long_integers,
    shared_type,
    to_text,
)
from prepcli.io.source import (
    Block,
    BlockReader,
    BrokenLine,
    Source,
    TypedSource,
    name_columns,
    too_many_columns,
)
from prepcli.io.streams import errors_named

FIRST_PIECE_BYTES, PIECE_BYTES = 2**16, 2**22
MAX_BROKEN_BYTES = 2**25
_BLOCK_CELLS = 2**20
_NAME_KEY = "name the key that has the rows with `sheet` under `read:`"
_LINES_ENDING = re.compile(r"(?i)\.(?:jsonl|ndjson)\b")


def open_file(path: str, file: Input, layout: FileLayout, like: Source | None) -> Source:
    with closing(file.chunks(final=True)) as raw:
        chunks: Iterator[bytes] = raw
        if layout.encoding and not is_inherited(layout, "encoding"):
            chunks = Decoder(file.name, layout, []).to_utf8(raw)
        start = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        chunks = chain([start], chunks)
        is_lines = _LINES_ENDING.search(path) is not None
        goes_on = not is_lines and re.match(rb"\s*\{[^\n]*[\[{,]\r?\n", start)  # Past its first line.
        is_document = bool(goes_on or re.match(rb"\s*(?:\[|\{\s*\n)", start))
        is_object = start.lstrip().startswith(b"{")
        if layout.sheet and is_object and not (is_lines or re.match(rb"\s*[^\n]*\}\s*\n\s*\{", start)):
            data = whole_document(chunks, file.name)
            rows = member(data, layout.sheet)
            if rows is not None:
                return JsonSource(file.name, as_lines(rows, file.name), True)
            chunks = iter([bytes(data)])
        if is_document:
            chunks = as_lines(whole_document(chunks, file.name), file.name)
        source = JsonSource(file.name, chunks, is_document)
    may_be_row = is_lines or (isinstance(layout, SavedLayout) and is_inherited(layout, "sheet"))
    if is_object and source.rows == 1 and source.has_nesting and not may_be_row:
        hint = "if it is one row, end the name in .jsonl"
        if keys := source.lists_of_objects():
            hint = f"{_NAME_KEY}: {listed(map(quoted, keys))}; {hint}"
        raise DataError(
            "the file is one JSON object, not JSON Lines or an array of objects", at=file.name, hint=hint
        )
    return source


class JsonSource(TypedSource):
    omits_empty_columns = True

    def __init__(self, name: str, chunks: Iterator[bytes], is_document: bool) -> None:
        """`chunks` are JSON Lines. Those made from a document have rows, not the file's own lines."""
        self.name, self.rows, self._unit = name, 0, "row" if is_document else "line"
        self.output_format = "parquet" if is_document else "jsonl"
        self._types: dict[str, Any] = {}  # By key: Arrow's, or None for values of several types.
        self._long: set[str] = set()
        self._broken: list[BrokenLine] = []
        self._broken_bytes = 0
        self._spans: list[tuple[int, int, int]] = []  # Each piece's offset, bytes and rows in the spool.
        self._spool = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._parse(chunks)
        if self._broken and not self._types:
            first = self._broken[0]
            as_csv = "rows must be objects; `jq -r '.[] | @csv'` makes CSV from an array of arrays"
            raise self._error(
                first, as_csv if first.text.startswith("[") else "no row of the file can be read"
            )
        parents = {key[: dot.start()] for key in self._types for dot in re.finditer(r"\.", key)}
        keys = [key for key, kind in self._types.items() if not (key in parents and kind == pa.null())]
        self.has_nesting = bool(parents) or any(
            kind is None or kind.num_fields for kind in self._types.values()
        )
        notes: list[Note] = []
        super().__init__(name, *name_columns(keys, name, notes), notes, self.rows)
        self._keys = dict(zip(self.columns, keys, strict=True))
        if mixed := [quoted(column) for column, key in self._keys.items() if self._types[key] is None]:
            text = f"no one type holds the values of {listed(mixed)}, so they are read as CSV text would be"
            notes.append(Note(f"{name}: {text}"))

    def converted_to_text(self) -> set[str]:
        return {column for column, key in self._keys.items() if self._types[key] is None}

    def lists_of_objects(self) -> list[str]:
        """The keys that may hold a table. A list whose objects differ in their types has no type."""
        return [
            key
            for key, kind in self._types.items()
            if kind is None or (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type))
        ]

    def take_broken_lines(self) -> list[BrokenLine]:
        """Unless they have been taken, reading stops for the first."""
        broken, self._broken = self._broken, []
        return broken

    def sample(self, columns: Collection[str] | None = None) -> Block:
        return self._piece(self.columns if columns is None else columns, self._spans[:1])()

    def _pieces(self, columns: Collection[str]) -> Iterator[BlockReader]:
        if self._broken:
            raise self._error(self._broken[0])
        start = rows = 0
        for end, (*_, count) in enumerate(self._spans, 1):
            rows += count
            if 2 * rows * len(self.columns) >= _BLOCK_CELLS or end - start == 4 or end == len(self._spans):
                yield self._piece(columns, self._spans[start:end])
                start, rows = end, 0

    def _piece(self, columns: Collection[str], spans: Iterable[tuple[int, int, int]]) -> BlockReader:
        parts = []
        for offset, size, _ in spans:
            self._spool.seek(offset)
            parts.append(self._spool.read(size))
        keys = {column: self._keys[column] for column in columns}
        return partial(_block, self.name, parts, keys, {key: self._types[key] for key in keys.values()})

    def _parse(self, chunks: Iterator[bytes]) -> None:
        parser, self._piece_bytes = RecordParser(), FIRST_PIECE_BYTES
        for data in _whole_lines(chunks, lambda: self._piece_bytes):
            if not data.endswith(b"\n"):
                message = f"a {self._unit} is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB"
                hint = f"if the file is one object, {_NAME_KEY}"
                raise DataError(message, at=f"{self.name}:{parser.line}", hint=hint)
            records = parser.parse(data)
            self._add(records)
            # Where most rows lack most keys, a piece's table grows with the square of its size.
            is_sparse = records.table.num_rows * records.table.num_columns > len(data)
            self._piece_bytes = FIRST_PIECE_BYTES if is_sparse else PIECE_BYTES

    def _add(self, records: ParsedObjects) -> None:
        self._broken += records.broken
        self._broken_bytes += sum(len(line.text) + 100 for line in records.broken)
        if self._broken_bytes > MAX_BROKEN_BYTES:
            raise self._error(self._broken[0], "too many others are broken for --rejects to take them")
        if not len(records.lines):
            return
        for key, column in zip(records.table.column_names, records.table.columns, strict=True):
            before = self._types.get(key, column.type)
            kind = None if before is None or key in records.mixed else shared_type(before, column.type)
            if any(map(has_long_integers, column.chunks)):
                self._long.add(key)
            is_rounded = key in self._long and before != column.type and "double" in str(kind)
            self._types[key] = None if is_rounded else kind
        if len(self._types) > MAX_COLUMNS:
            raise too_many_columns(self.name)
        lines = pa.Array.from_buffers(pa.int64(), len(records.lines), [None, pa.py_buffer(records.lines)])
        table = pa.table([lines, *records.table.columns], ["", *records.table.column_names])
        start = self._spool.tell()
        with errors_named(tempfile.gettempdir()), pa.ipc.new_stream(self._spool, table.schema) as stream:
            stream.write_table(table)
        self._spans.append((start, self._spool.tell() - start, len(table)))
        self.rows += len(table)

    def _error(self, broken: BrokenLine, hint: str = "fix it, or go on with --rejects FILE") -> DataError:
        message = f"{self._unit} {broken.line} {broken.reason}: {quoted(broken.text)}"
        return DataError(message, at=f"{self.name}:{broken.line}", hint=hint)


def _block(name: str, parts: list[bytes], keys: Mapping[str, str], types: Mapping[str, Any]) -> Block:
    chunks: dict[str, list[Any]] = {key: [] for key in types}
    lines = [np.zeros(0, np.int64)]
    for batch in chain.from_iterable(map(pa.ipc.open_stream, parts)):
        lines.append(np.frombuffer(batch.column(0).buffers()[1], np.int64, len(batch)))
        found = dict(zip(batch.schema.names[1:], batch.columns[1:], strict=True))
        for key, own in chunks.items():
            own.append(found[key] if key in found else pa.nulls(len(batch), types[key]))
    cells = {}
    for column, key in keys.items():
        with as_data_error(name, f"column {quoted(column)} cannot be read"):
            if (kind := types[key]) is None:
                text = (to_text(array).str.strip_chars() for array in chunks[key])
                chunks[key], kind = [each.set(each == "", None).to_arrow() for each in text], pa.string()
            cells[column] = to_column(chunks[key], kind)
    return Block(cells, np.concatenate(lines))


def _whole_lines(chunks: Iterator[bytes], size: Callable[[], int]) -> Iterator[bytes]:
    """Pieces of `size()` bytes or a little more. Only a line that is too long comes with no line ending."""
    data = bytearray()
    for chunk in chain(chunks, [b"\n"]):
        data += chunk
        while end := data.find(b"\n", size()) + 1:
            yield bytes(memoryview(data)[:end])
            del data[:end]
        if len(data) - data.rfind(b"\n") > MAX_ROW_BYTES:
            yield from filter(None, [bytes(data[: data.rfind(b"\n") + 1]), b"..."])
    if data.strip():
        yield bytes(data[:-1] if data.endswith(b"\n\n") else data)
