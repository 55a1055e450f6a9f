"""Adds the columns that a JSON file lacks only because none of its rows has a value for them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import polars as pl

from prepcli.data.arrays import all_missing
from prepcli.data.messages import Note, did_you_mean, listed, quoted
from prepcli.data.schema import match_names
from prepcli.io.source import NO_NUMBERS, Block, Numbers, OrderedMap, Source

T = TypeVar("T")


def with_optional_keys(source: Source, known: Collection[str], optional: Collection[str]) -> Source:
    """A JSON source with the `optional` ones of the `known` columns. Any other source stays as it is.

    A key is not added if the file has an unknown one with a similar name, as it may have been renamed.
    """
    if not getattr(source, "omits_empty_columns", False):
        return source
    matches = match_names(known, source.columns)
    unknown = sorted({*source.columns} - {*matches.values()})
    absent = [name for name in optional if name not in matches and not did_you_mean(name, unknown)]
    if not absent or not matches:
        return source
    text = f"{source.name}: no row has {listed(map(quoted, absent))}, so those values are missing"
    source.notes.append(Note(text, warning=bool(unknown)))
    return _PaddedSource(source, absent)


def with_shared_keys(sources: Sequence[Source]) -> Sequence[Source]:
    """The files of one table. If all are JSON, each has the keys of all, as it would in one file."""
    if len(sources) < 2 or not all(getattr(source, "omits_empty_columns", False) for source in sources):
        return sources
    names: list[str] = []
    for source in sources:
        taken = set(match_names(names, source.columns).values())
        names += [name for name in source.columns if name not in taken]
    return [with_optional_keys(source, names, names) for source in sources]


class _PaddedSource:
    """Another source, with more columns. All of their values are missing."""

    def __init__(self, original: Source, absent: Sequence[str]) -> None:
        self._original, self._absent = original, absent
        self.columns = [*original.columns, *absent]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def sample(self, columns: Collection[str] | None = None) -> Block:
        own, absent = self._divided(self.columns if columns is None else columns)
        return _padded(absent, self._original.sample(own))

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        own, absent = self._divided(columns)
        return self._original.read(partial(_pad_and_work, absent, work), run, own, numbers)

    def _divided(self, columns: Collection[str]) -> tuple[list[str], list[str]]:
        return [name for name in columns if name not in self._absent], [
            name for name in self._absent if name in columns
        ]


def _padded(absent: Sequence[str], block: Block) -> Block:
    missing = all_missing(pl.Null(), len(block.lines))
    return Block.of({**block.cells, **dict.fromkeys(absent, missing)}, block.lines)


def _pad_and_work(absent: Sequence[str], work: Callable[[Block], T], block: Block) -> T:
    return work(_padded(absent, block))
