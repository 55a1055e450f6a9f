"""`manifest.json`, which says what made the state beside it."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

MANIFEST_NAME = "manifest.json"


class FileDigest(Struct):
    name: str  # Without its folder.
    sha256: str | None  # None for a pipe, or for what is in memory.


class Manifest(Struct, kw_only=True, omit_defaults=True):
    """It has no time and no absolute path, so the same fit gives the same bytes."""

    versions: dict[str, str]
    state: str  # The SHA-256 of the state's file.
    recipe: FileDigest | None
    inputs: list[FileDigest]
    side_tables: list[FileDigest]
    layout_from: str | None = None  # The state whose layout was kept.
    packed_from: str | None = None  # The state that `pack` was given.
    packed_files: list[str] = []  # msgspec copies an empty default.
    summary: dict[str, Any]  # That of `fit --json`.

    def encoded(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"


def read_manifest(folder: str, state: str | None = None) -> Manifest | None:
    """None if the folder has none of prepcli's, or has that of another `state`."""
    path = Path(folder, MANIFEST_NAME)
    try:
        found = msgspec.json.decode(path.read_bytes(), type=Manifest) if path.is_file() else None
    except (ValueError, RecursionError, PermissionError):
        return None
    return found if found and state in (None, found.state) else None
