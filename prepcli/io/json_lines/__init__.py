"""JSON Lines in and out, and JSON arrays in."""

from prepcli.io.json_lines.source import open_file
from prepcli.io.json_lines.writer import encode, write

__all__ = ["encode", "open_file", "write"]
