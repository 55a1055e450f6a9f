"""Makes the manifest of a fit. Its files are hashed on another thread, while the fit runs."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from prepcli import engine
from prepcli.data.messages import quoted
from prepcli.io.inputs import FileSnapshot, printable
from prepcli.io.streams import named_descriptor
from prepcli.recipe.manifest import FileDigest, Manifest
from prepcli.recipe.model import Recipe
from prepcli.recipe.state_file import digest_of
from prepcli.steps.base import TableStep
from prepcli.version import __version__

_CHUNK_BYTES = 2**22  # The thread waits for the interpreter after each, so they are large.


def versions() -> dict[str, str]:
    python = ".".join(map(str, sys.version_info[:3]))
    return {"prepcli": __version__, "python": python, "polars": pl.__version__, "numpy": np.__version__}


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """In order, each with its name inside the folder."""
    for path in sorted(
        Path(at, name) for at, _, names in os.walk(folder, followlinks=True) for name in names
    ):
        if path.is_file():
            yield path.relative_to(folder).as_posix(), path


def path_digest(path: str, stop: Event | None = None) -> str | None:
    """A file's SHA-256, or that of the lines that `sha256sum` gives for a folder's files. None for a pipe."""
    if named_descriptor(path) is not None:
        return None
    if os.path.isdir(path):  # noqa: PTH112
        lines = (f"{path_digest(str(each), stop)}  {name}\n" for name, each in files_in(Path(path)))
        return digest_of(os.fsencode("".join(lines)))
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    found, snapshot = hashlib.sha256(), FileSnapshot(path, printable(path))
    with snapshot.checked(), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        chunk = memoryview(bytearray(min(_CHUNK_BYTES, os.fstat(file.fileno()).st_size + 1)))
        while not (stop and stop.is_set()) and (size := file.readinto(chunk)):
            found.update(chunk[:size])
    return found.hexdigest()


class Provenance:
    """Enter it before the fit opens its data, so that hashing overlaps with importing the reader."""

    def __init__(self, recipe: Recipe, origin: Any, inputs: Iterable[Any]) -> None:
        """The recipe's `origin` and the `inputs` are paths, or anything else if they are in memory."""
        tables = dict.fromkeys(step.file for step in recipe.steps() if isinstance(step, TableStep))
        self._given = [
            [os.fspath(each) if isinstance(each, str | os.PathLike) else None for each in group]
            for group in ([origin], inputs, tables)
        ]
        self._layout_from = recipe.kept_plan and recipe.kept_plan.digest
        self._stop, self._thread = Event(), ThreadPoolExecutor(1, "digest")

    def __enter__(self) -> Self:
        files = filter(os.path.isfile, filter(None, self._given[1]))
        self._snapshots = [FileSnapshot(path, printable(path)) for path in files]
        self._digests = self._thread.submit(lambda: [list(map(self._digest, each)) for each in self._given])
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.shutdown()

    def check_unchanged(self) -> None:
        """Call it once the data is open: a file replaced meanwhile would get the old one's digest."""
        for snapshot in self._snapshots:
            snapshot.check()

    def manifest(self, state: bytes, summary: engine.FitSummary, *written: str | None) -> Manifest:
        """`written` are the paths of the outputs, which the summary may name."""
        (recipe,), inputs, tables = self._digests.result()
        paths = {printable(path) for group in (*self._given, written) for path in group if path}
        return Manifest(
            versions=versions(),
            state=digest_of(state),
            recipe=recipe,
            inputs=inputs,
            side_tables=tables,
            layout_from=self._layout_from,
            summary=_without_folders(summary, paths),
        )

    def _digest(self, path: str | None) -> FileDigest:
        if path is None:
            return FileDigest("in memory", None)
        return FileDigest("stdin" if path == "-" else _name(printable(path)), path_digest(path, self._stop))


def _name(path: str) -> str:
    return Path(path).absolute().name


def _without_folders(summary: engine.FitSummary, paths: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(summary, files=[]))
    del found["files"]
    # A message may quote a path, which cuts a long one short.
    names = {text: _name(path) for path in paths if os.sep in path for text in (path, quoted(path)[1:-1])}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    for key in ("notices", "warnings") if names else ():
        found[key] = [printable(re.sub(pattern, lambda path: names[path[0]], text)) for text in found[key]]
    return found
