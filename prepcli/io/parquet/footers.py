"""Joins the footers of Parquet files that are written one after another, so that they make one file.

A footer is a Thrift struct in the compact protocol. Neither Polars nor PyArrow can change its offsets.
"""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

MAGIC = b"PAR1"
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12

# The type and value of each field, by its number in parquet.thrift. A list is its items' type and its items.
_Struct = dict[int, tuple[int, Any]]

_ROWS, _GROUPS = 3, 4  # Of FileMetaData.
_CHUNKS, _GROUP_OFFSETS, _ORDINAL = 1, (5,), 7  # Of RowGroup.
_CHUNK_OFFSETS, _METADATA, _PAGE_INDEXES = (2,), 3, (4, 5, 6, 7)  # Of ColumnChunk.
_PAGE_OFFSETS = 9, 10, 11, 14  # Of ColumnMetaData.


def pop_footer(end: list[bytes]) -> bytes:
    """Takes the footer, with its length and mark, off the last parts of a file. The others are not copied."""
    length = b"".join(part[-8:] for part in end)[-8:-4]
    size, footer = 8 + int.from_bytes(length, "little"), list[bytes]()
    while size > 0:
        footer.append((part := end.pop())[-size:])
        if len(part) > size:
            end.append(part[:-size])
        size -= len(part)
    return b"".join(reversed(footer))


def joined(footers: Sequence[tuple[int, bytes]]) -> bytes:
    """One footer, with the last one's metadata. Each comes with the bytes that its data has moved by."""
    if len(footers) == 1:
        return footers[0][1]
    files = [(shift, _read(BytesIO(footer), _STRUCT)) for shift, footer in footers]
    groups = [_moved(group, shift) for shift, file in files for group in file[_GROUPS][1][1]]
    rows = sum(file[_ROWS][1] for _, file in files)
    data = _encoded(_STRUCT, files[-1][1] | {_ROWS: (_I64, rows), _GROUPS: (_LIST, (_STRUCT, groups))})
    return data + len(data).to_bytes(4, "little") + MAGIC


def _moved(group: _Struct, shift: int) -> _Struct:
    def move(struct: _Struct, offsets: Sequence[int]) -> None:
        struct.update({at: (_I64, struct[at][1] + shift) for at in offsets if at in struct and struct[at][1]})

    move(group, _GROUP_OFFSETS)
    group.pop(_ORDINAL, None)
    for chunk in group[_CHUNKS][1][1]:
        move(chunk, _CHUNK_OFFSETS)
        move(chunk[_METADATA][1], _PAGE_OFFSETS)
        for optional in _PAGE_INDEXES:  # They have offsets of their own, outside the footer.
            chunk.pop(optional, None)
    return group


def _read(data: BytesIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        return ((number := _read_varint(data)) >> 1) ^ -(number & 1)
    if kind == _BINARY:
        return data.read(_read_varint(data))
    if kind == _LIST:
        size, inner = divmod(data.read(1)[0], 16)
        return inner, [_read(data, inner) for _ in range(_read_varint(data) if size == 15 else size)]
    if kind != _STRUCT:
        return data.read(8 if kind == _DOUBLE else 1)
    fields: _Struct = {}
    at = 0
    while head := data.read(1)[0]:
        step, inner = divmod(head, 16)
        at = at + step if step else _read(data, _I16)
        fields[at] = inner, None if inner in (_TRUE, _FALSE) else _read(data, inner)
    return fields


def _encoded(kind: int, value: Any) -> bytes:
    if kind in (_I16, _I32, _I64):
        return _varint((value << 1) ^ (value >> 63))
    if kind == _BINARY:
        return _varint(len(value)) + bytes(value)
    if kind == _LIST:
        inner, items = value
        head = bytes([min(len(items), 15) << 4 | inner]) + _varint(len(items)) * (len(items) >= 15)
        return head + b"".join(_encoded(inner, item) for item in items)
    if kind != _STRUCT:
        return bytes(value)
    parts, before = [], 0
    for at, (inner, own) in sorted(value.items()):
        is_near, step, before = at - before < 16, at - before, at
        parts.append(bytes([step << 4 | inner]) if is_near else bytes([inner]) + _encoded(_I16, at))
        parts.append(b"" if own is None else _encoded(inner, own))
    return b"".join(parts) + b"\0"


def _read_varint(data: BytesIO) -> int:
    number = shift = 0
    while (byte := data.read(1)[0]) >= 128:
        number, shift = number | (byte - 128) << shift, shift + 7
    return number | byte << shift


def _varint(number: int) -> bytes:
    found = bytearray()
    while number >= 128:
        number, low = divmod(number, 128)
        found.append(low + 128)
    return bytes([*found, number])
