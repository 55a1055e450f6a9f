"""Turns JSON that must be held whole, such as an array, into JSON Lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from prepcli.data.errors import DataError
from prepcli.io.json_lines.records import syntax_problem

MAX_DOCUMENT_BYTES = 2**29
_SPACE = re.compile(r"[ \t\r\n]*")
_AS_LINES = "JSON Lines has no such limit; `jq -c '.[]'` makes it from an array"


def whole_document(chunks: Iterator[bytes], name: str) -> bytearray:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            message = f"the JSON is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB"
            raise DataError(message, at=name, hint=_AS_LINES)
    return data


def member(data: bytes | bytearray, path: str) -> bytes | None:
    """The array that an object has under a key, such as `data` or `hits.hits`; None if there is none."""
    for key, value in _members(data).items():
        if key == path and bytes(value).startswith(b"["):
            return bytes(value)
        if path.startswith(f"{key}.") and (found := member(bytes(value), path[len(key) + 1 :])):
            return found
    return None


def _members(data: bytes | bytearray) -> dict[str, Any]:
    """The JSON of each value of an object. Only Python's parser allows `NaN`."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    with suppress(ValueError, AttributeError, RecursionError):
        return {key: json.dumps(value).encode() for key, value in json.loads(data).items()}
    return {}


def as_lines(data: bytes | bytearray, name: str) -> Iterator[bytes]:
    """The items of an array, or a run of objects that take several lines each."""
    items = None
    with suppress(msgspec.DecodeError, RecursionError):
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
    values: list[Any] = list(_values(data, name)) if items is None else items
    for start in range(0, len(values), 1000):  # Valid JSON has no NUL, and no line ending inside a string.
        joined = b"\0".join([*values[start : start + 1000], b""])
        yield joined.translate(bytes.maketrans(b"\0", b"\n"), b"\r\n")


def _values(data: bytes | bytearray, name: str) -> Iterator[bytes]:
    """A slower way to the items, which allows `NaN` and several documents, and finds an error's line."""
    decode = json.JSONDecoder(parse_int=str).raw_decode

    def after(place: int) -> int:
        return _SPACE.match(text, place).end()  # type: ignore[union-attr]

    text, at = data.decode(errors="surrogateescape"), 0
    try:
        while (at := after(at)) < len(text):
            end = decode(text, at)[1]
            is_array = text[at] == "["
            while (at := after(at + is_array)) < end - is_array:
                stop = decode(text, at)[1]
                yield text[at:stop].encode(errors="surrogateescape")
                at = after(stop)
            at = end
    except json.JSONDecodeError as error:
        message = f"the file is not valid JSON ({syntax_problem(error)})"
        raise DataError(message, at=f"{name}:{error.lineno}") from None
    except RecursionError:
        raise DataError("the JSON is nested too deeply", at=name) from None
