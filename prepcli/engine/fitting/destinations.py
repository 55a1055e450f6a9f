"""Where the parts of a fit go: to a folder, or to frames in memory.

A part is named "test" or "fold-1/train".
"""

from collections.abc import Sequence
from typing import Protocol

import polars as pl

from prepcli.core.settings import Format, Output, WriteOptions
from prepcli.engine.running.delivery import Delivery, Pieces, collected
from prepcli.files.fit_folder import FitFolder
from prepcli.files.states import STATE_NAME


class Destination(Protocol):
    @property
    def format(self) -> Output: ...

    def expect(self, parts: Sequence[str], folds: Sequence[str]) -> list[str]:
        """Refuse now what could not be written later, and give the files that a state should list."""
        ...

    def folder(self, prefix: str) -> str:
        """What the paths in a job's state are relative to."""
        ...

    def table(self, part: str, columns: Sequence[str], pieces: Pieces) -> None: ...

    def state(self, prefix: str, content: bytes) -> None: ...


class ToFolder:
    def __init__(self, place: FitFolder, delivery: Delivery, format: Format, state_only: bool) -> None:
        self.format = format
        self._place, self._delivery, self._state_only = place, delivery, state_only

    def expect(self, parts: Sequence[str], folds: Sequence[str]) -> list[str]:
        names = [f"{part}.{self.format}" for part in parts if not self._state_only]
        names += [prefix + STATE_NAME for prefix in folds]
        self._place.reserve(names)
        return names

    def folder(self, prefix: str) -> str:
        return str(self._place.path / prefix)

    def table(self, part: str, columns: Sequence[str], pieces: Pieces) -> None:
        path = None if self._state_only else str(self._place.path / f"{part}.{self.format}")
        self._delivery.table(path, self.format, columns, pieces)

    def state(self, prefix: str, content: bytes) -> None:
        self._delivery.content(str(self._place.path / prefix / STATE_NAME), content)


class ToFrames:
    """Each frame's last column is `ROW_NUMBER`."""

    format: Output = "frame"

    def __init__(self, options: WriteOptions) -> None:
        self.frames: dict[str, pl.DataFrame] = {}
        self.states: dict[str, bytes] = {}
        self._options = options

    def expect(self, parts: Sequence[str], folds: Sequence[str]) -> list[str]:
        return []

    def folder(self, prefix: str) -> str:
        return "."

    def table(self, part: str, columns: Sequence[str], pieces: Pieces) -> None:
        self.frames[part] = collected(pieces, self._options)

    def state(self, prefix: str, content: bytes) -> None:
        self.states[prefix] = content
