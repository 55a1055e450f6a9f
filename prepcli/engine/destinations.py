"""Where the parts of a fit go: to a folder, or to frames in memory.

A part is named "test" or "fold-1/train".
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import msgspec
import polars as pl

from prepcli.data.errors import UsageError
from prepcli.data.messages import listed, quoted
from prepcli.data.settings import Format, Output, WriteOptions
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.output import Delivery, Encode, Order, Pieces, collected, render
from prepcli.engine.workspace import Workspace
from prepcli.io.outputs import Outputs
from prepcli.recipe.state_file import STATE_NAME

# A state may come from anywhere, so only names that `fit` could have written are believed.
_OWN_NAME = re.compile(r"(?:fold-[0-9]+/)?(?:train|validation|test)\.(?:csv|parquet)|fold-[0-9]+/state\.json")


class _Listing(msgspec.Struct):
    format: int
    tables: list[str]


class FitFolder:
    def __init__(self, path: str, outputs: Outputs, force: bool) -> None:
        outputs.lock(path)
        self.path, self._outputs, self._force = Path(path), outputs, force
        self._own = self._last_written()
        self._reserved: set[str] = set()

    def reserve(self, names: Sequence[str]) -> None:
        names = [name for name in (*names, STATE_NAME) if name not in self._reserved]
        for name in names:
            self._outputs.reserve(str(self.path / name))
        self._reserved.update(names)
        strangers = [name for name in names if name not in self._own and _exists(self.path / name)]
        if strangers and not self._force:
            raise UsageError(
                f"{self.path} holds {listed(map(quoted, strangers))}, which no `fit` there wrote",
                hint="choose another folder, move the files, or replace them with --force",
            )

    def remove_stale(self) -> None:
        for name in sorted(self._own - self._reserved):
            self._outputs.remove(str(self.path / name))

    def _last_written(self) -> set[str]:
        try:
            listing = msgspec.json.decode((self.path / STATE_NAME).read_bytes(), type=_Listing)
        except (
            FileNotFoundError,
            IsADirectoryError,
            msgspec.DecodeError,
            UnicodeDecodeError,
            RecursionError,
        ):
            return set()
        return {STATE_NAME, *filter(_OWN_NAME.fullmatch, listing.tables)}


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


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


class PartStream:
    """Parts must be asked for in turn, and be encoded alike. A part's order is made when work gets to it."""

    def __init__(
        self,
        names: Sequence[str],
        order_of: Callable[[str], Order],
        workspace: Workspace,
        bad_value_log: BadValueLog,
    ) -> None:
        self._names, self._workspace, self._bad_value_log = names, workspace, bad_value_log
        self._order_of = cache(lambda name: _listed(order_of(name)))
        self._stream: Iterator[tuple[Any, Any]] | None = None

    def table(self, name: str, label: str) -> tuple[Sequence[str], Pieces]:
        """A part's columns and pieces."""
        order = self._order_of(name)
        rows = max(sum(map(len, order.runs)), 1)

        def pieces(encode: Encode) -> Iterator[Any]:
            if self._stream is None:
                self._stream = render(
                    map(self._order_of, self._names), encode, self._workspace, self._bad_value_log
                )
            for wanted, (run, piece) in zip(order.runs, self._stream, strict=False):
                assert run is wanted, "the parts were not taken in turn"
                self._workspace.progress(f"writing {label}", order.written.rows / rows)
                yield piece

        return order.spec.names, pieces


def _listed(order: Order) -> Order:
    return order._replace(runs=list(order.runs))
