"""Lists the files in which an ONNX network keeps weights outside its own, such as model.onnx_data."""

import mmap
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from prepcli.core.extras import needs_extra
from prepcli.core.words import quoted

_KEY = "location"  # A tensor's file is its `external_data` entry with this key.


def external_files(network: Path) -> list[str]:
    """Sorted, and relative to the network's folder. Raises ValueError if the network is damaged."""
    with network.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(_KEY.encode()) < 0:  # Most networks have none, and need not be parsed.
            return []
    with needs_extra("embed", "embed"):
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    try:
        names = sorted(set(_locations(onnx.load(network, format="protobuf", load_external_data=False))))
    except DecodeError as error:
        raise ValueError(str(error)) from None
    for name in names:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ValueError(f"its weights {quoted(name)} lie outside its folder")
    return names


def _locations(message: Any) -> Iterator[str]:
    """Tensors can be anywhere: in initializers, attributes, subgraphs and functions."""
    for field, value in message.ListFields():
        if field.name == "external_data":
            yield from (entry.value for entry in value if entry.key == _KEY)
        elif field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _locations(each)
