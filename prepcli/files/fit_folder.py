"""The folder that `fit` writes. It replaces or removes only the files that the last state there lists."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from prepcli.core.errors import UsageError
from prepcli.core.words import listed, quoted
from prepcli.files.states import STATE_NAME
from prepcli.files.writing.outputs import Outputs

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
