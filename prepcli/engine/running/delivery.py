"""Where a run's tables go."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import polars as pl

from prepcli.core.settings import Format, WriteOptions
from prepcli.engine.resources.executor import Executor, Threads
from prepcli.engine.running.bad_values import Ledger
from prepcli.engine.running.rendering import Encode, discard
from prepcli.files.source import Source
from prepcli.files.writing.outputs import Outputs
from prepcli.files.writing.tables import encoder, format_of, narrowed, write_table

# Given the way to encode a frame, gives the encoded pieces of a table.
Pieces = Callable[[Encode], Iterator[Any]]


class Delivery:
    def __init__(self, outputs: Outputs, options: WriteOptions, executor: Executor) -> None:
        self._outputs, self._executor = outputs, executor
        self._options = options
        self.files: list[str] = []

    def table(self, path: str | None, format: Format, columns: Sequence[str], pieces: Pieces) -> None:
        """With no path, the rows are still made, so that bad values are found and changes counted."""
        if path is None:
            deque(pieces(discard), maxlen=0)
            return
        encode = self._executor.parked(encoder(path, format, self._options))
        with self._outputs.create(path) as file:
            self._executor.write(file, partial(_write, path, format, self._options, columns), pieces(encode))
        self.files.append(path)

    def rejects(self, path: str | None, ledger: Ledger, sources: Iterable[Source], in_order: bool) -> None:
        """Written even if there are none, so that those of an earlier run do not linger."""
        if path is None:
            return
        every = list(sources)
        names = list(dict.fromkeys(name for source in every for name in source.columns))
        frames = ledger.rejects(names, len(every) > 1, in_order)
        first = next(frames)
        exact = Delivery(self._outputs, WriteOptions(compression=self._options.compression), Threads(1))
        exact.table(path, format_of(path), first.columns, lambda encode: map(encode, chain([first], frames)))
        self.files.append(path)

    def content(self, path: str, content: bytes) -> None:
        """A state or a report. Another run may open it at any moment, so it is never absent."""
        with self._outputs.create(path, atomic=True) as file:
            file.write(content)
        self.files.append(path)


def _write(
    path: str,
    format: Format,
    options: WriteOptions,
    columns: Sequence[str],
    file: BinaryIO,
    pieces: Iterable[Any],
) -> None:
    write_table(file, path, format, options, columns, pieces)


def collected(pieces: Pieces, options: WriteOptions) -> pl.DataFrame:
    """A table as one frame, in the chunks that it was made in."""
    frames: list[pl.DataFrame] = list(pieces(partial(narrowed, options)))
    return pl.concat(frames, how="vertical_relaxed")
