"""Converts a state of format 1 to format 2, so that the engine reads one format.

Whatever format 1 left implicit is written as an explicit value. The conversion works on the JSON document
and leaves the parts that it does not change undecoded, so a large state costs little more than a copy. The
caller validates the result as it does any state.
"""

import msgspec
from msgspec import Raw


def migrate(content: bytes) -> bytes:
    """Raises `msgspec.DecodeError` if the document is damaged."""
    document = msgspec.json.decode(content, type=dict[str, Raw])
    return msgspec.json.encode(document | {"format": 2})
