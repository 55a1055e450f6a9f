"""What happens to bad values: the run stops, they are set to missing, or their rows are rejected."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers, Mask, all_missing
from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import Action
from prepcli.data.values.parse import BadValue
from prepcli.data.values.text import as_text
from prepcli.engine.partitions import LINE, Partition
from prepcli.engine.store import Store, Stored
from prepcli.io.source import BrokenLine, Source
from prepcli.recipe.expect import most_rows

_HINT = "fix it, or go on with --on-bad-value missing or --rejects FILE"
_ROW, _FILE, _LINE, _REASON = -4, -3, -2, -1  # Slots of a rejected row, before those of its cells.


class BadValuePolicy(NamedTuple):
    action: Action = "stop"
    max_bad: str = "5%"

    def max_bad_rows(self, rows: int | None) -> int | None:
        """How many rows may be bad; None if that is a share of rows that are yet to be counted."""
        if (most := most_rows(self.max_bad, rows or 0)) is None:
            raise UsageError(
                f"--max-bad must be a number of rows or a share such as 5%, not {quoted(self.max_bad)}"
            )
        return None if rows is None and self.max_bad.endswith("%") else most


class BadValueReport(NamedTuple):
    """The bad values of one partition."""

    first: DataError
    stops: bool
    rows: dict[tuple[str, str], Integers]  # By column and reason.
    rejects: list[tuple[list[str], Stored]]  # The names and cells of the rows, file by file.


def bad_rows(bad_values: Sequence[BadValue]) -> Mask:
    return np.logical_or.reduce([bad.rows for bad in bad_values])  # type: ignore[no-any-return]


def bad_value_report(
    bad_values: Sequence[BadValue], partition: Partition, policy: BadValuePolicy, store: Store
) -> BadValueReport | None:
    if not bad_values:
        return None
    ambiguous = [bad for bad in bad_values if bad.ambiguity]
    stops = bool(ambiguous) or policy.action == "stop"
    first = min(ambiguous or bad_values, key=lambda bad: int(bad.rows.argmax()))
    numbers = partition.source_rows()
    rows: dict[tuple[str, str], Integers] = {}
    for bad in bad_values:
        key = bad.column, bad.reason
        rows[key] = np.union1d(rows.get(key, numbers[:0]), numbers[bad.rows])
    rejects = list(_rejects(bad_values, partition, store)) if policy.action == "reject" and not stops else []
    return BadValueReport(bad_value_error(first, partition), stops, rows, rejects)


def place_of(partition: Partition, position: int) -> str:
    row = partition.filter(np.arange(len(partition)) == position)
    origin, line = row.origin, row.load([LINE])[LINE][0]
    return f"{origin.name}:{line}" + f" (row {line})" * origin.typed


def bad_value_error(bad: BadValue, partition: Partition) -> DataError:
    position = int(bad.rows.argmax())
    cell = None if bad.cells is None else as_text(bad.cells[position : position + 1])[0]
    subject = "" if bad.cells is None else "the cell " if cell is None else f"{quoted(cell)} "
    hint = bad.hint if bad.ambiguity else "; or ".join(filter(None, [bad.hint, _HINT]))
    return DataError(f"{_heading(bad)}{subject}{bad.reason}", at=place_of(partition, position), hint=hint)


def _heading(bad: BadValue) -> str:
    return f"{bad.step + ' on ' if bad.step else ''}column {quoted(bad.column)}: "


def _rejects(
    bad_values: Sequence[BadValue], partition: Partition, store: Store
) -> Iterator[tuple[list[str], Stored]]:
    is_bad = bad_rows(bad_values)
    reasons = all_missing(pl.String(), int(is_bad.sum()))
    for bad in bad_values:
        values = pl.Series([""])
        if bad.cells is not None:
            values = ('"' + as_text(bad.cells.filter(is_bad)) + '" ').fill_null("the cell ")
        own = (_heading(bad) + values + bad.reason).zip_with(pl.Series(bad.rows[is_bad]), reasons)
        reasons = reasons.fill_null(own)
    start = 0
    for pair in partition.filter(is_bad).slices:
        rows, origin = Partition([pair]), pair[0].origin
        raw = rows.load([LINE, *origin.columns])
        facts = {
            _ROW: pl.Series(rows.source_rows()),
            _FILE: pl.Series([origin.name]).new_from_index(0, len(rows)),
            _LINE: raw.pop(LINE),
            _REASON: reasons.slice(start, len(rows)),
        }
        start += len(rows)
        yield (
            list(origin.columns.values()),
            store.put(facts | dict(enumerate(raw[slot] for slot in origin.columns))),
        )


class BadValueLog:
    """All the bad values of a run. A cell that is met twice, as in two folds, counts once."""

    def __init__(self, policy: BadValuePolicy) -> None:
        self.policy = policy
        self._allowed = policy.max_bad_rows(None)
        self._rows: dict[tuple[str, str], list[Integers]] = {}
        self._rejects: list[tuple[list[str], Stored]] = []
        self._first: DataError | None = None
        self._at_most = 0
        self._broken: list[tuple[str, BrokenLine]] = []  # With their files. They have no row numbers.

    def reject_broken_lines(self, source: Source) -> None:
        """If rows are being rejected, take the source's broken lines. Otherwise reading it will stop."""
        if self.policy.action == "reject":
            for broken in getattr(source, "take_broken_lines", list)():
                self._broken.append((source.name, broken))
                at = f"{source.name}:{broken.line}"
                self._first = self._first or DataError(f"the line {broken.reason}", at=at)

    def add(self, found: BadValueReport | None) -> None:
        if found is None:
            return
        if found.stops:
            raise found.first
        self._first = self._first or found.first
        self._rejects += found.rejects
        for key, rows in found.rows.items():
            self._rows.setdefault(key, []).append(rows)
            self._at_most += len(rows)
        if self._allowed is not None and self._at_most > self._allowed:
            self._check()

    def check_max_bad(self, rows: int) -> None:
        """Check `max_bad` against the total number of rows. Call it as soon as that is known."""
        self._allowed = self.policy.max_bad_rows(rows + len(self._broken))
        self._check()

    def rows(self) -> Integers:
        return np.unique(
            np.concatenate([np.zeros(0, np.int64), *(part for rows in self._rows.values() for part in rows)])
        )

    def broken_lines(self) -> int:
        return len(self._broken)

    def counts(self) -> dict[tuple[str, str], int]:
        return {key: len(np.unique(np.concatenate(rows))) for key, rows in self._rows.items()}

    def notes(self, rejects: str | None = None) -> Iterator[Note]:
        """A warning for each column and reason. `rejects` names where the rows went."""
        fate = "set to missing" if rejects is None else f"with the row moved to {rejects}"
        for (column, reason), count in self.counts().items():
            text = f"{counted(count, 'bad value')} in {quoted(column)}, {fate}"
            yield Note(f"{text}: {'it' if count == 1 else 'each'} {reason}", warning=True)
        for file, count in Counter(file for file, _ in self._broken).items():
            yield Note(f"{file}: moved {counted(count, 'broken line')} to {rejects}", warning=True)

    def rejects(self, sources: Sequence[Source], in_order: bool) -> Iterator[pl.DataFrame]:
        """The rejected rows as they came, with their place and reason. There is at least one frame.

        Unless they were found `in_order` and once each, they are sorted.
        """
        names = list(dict.fromkeys(name for source in sources for name in source.columns))
        several_files = len(sources) > 1
        extras = {_LINE: "line", _REASON: "reason"}
        extras = {_FILE: "file", **extras} if several_files else extras
        for slot in extras:
            while extras[slot] in names:
                extras[slot] = f"_{extras[slot]}"
        frames: Iterator[pl.DataFrame] = (
            self._frame(own, stored, names, extras, several_files) for own, stored in self._rejects
        )
        if self._broken:
            frames, in_order = chain(frames, [self._broken_frame(names, extras)]), False
        if not (self._rejects or self._broken):
            yield pl.DataFrame(schema=dict.fromkeys([*names, *extras.values()], pl.String))
        elif in_order:
            yield from (frame[:, :-1] for frame in frames)
        else:
            every = pl.concat(frames, how="vertical_relaxed")
            yield every.filter(pl.last().is_first_distinct()).sort(pl.last())[:, :-1]

    def _frame(
        self, own: list[str], stored: Stored, names: Sequence[str], extras: dict[int, str], text: bool
    ) -> pl.DataFrame:
        columns = stored.load(stored.slots)
        missing = all_missing(pl.String(), len(columns[_ROW]))
        # Files may differ in their types, and one table holds them all.
        cells = {name: as_text(columns[index]) if text else columns[index] for index, name in enumerate(own)}
        frame = {name: cells.get(name, missing) for name in names} | {
            name: columns[slot] for slot, name in extras.items()
        }
        return pl.DataFrame({**frame, "\0row": columns[_ROW]})

    def _broken_frame(self, names: Sequence[str], extras: dict[int, str]) -> pl.DataFrame:
        """They come first. Their cells are missing, and each reason ends with the whole line."""
        facts = {
            _FILE: [file for file, _ in self._broken],
            _LINE: [broken.line for _, broken in self._broken],
            _REASON: [f"the line {broken.reason}: {broken.text}" for _, broken in self._broken],
        }
        cells = dict.fromkeys(names) | {name: facts[slot] for slot, name in extras.items()}
        return pl.DataFrame({**cells, "\0row": range(-len(self._broken), 0)})

    def _check(self) -> None:
        self._at_most = count = len(self.rows()) + len(self._broken)
        if self._first and self._allowed is not None and count > self._allowed:
            raise DataError(
                f"{counted(count, 'row has', 'rows have')} bad values, more than "
                f"--max-bad {self.policy.max_bad} allows; the first: {self._first.message}",
                at=self._first.at,
                hint="fix the data, or raise --max-bad",
            )
