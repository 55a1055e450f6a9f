"""Tests the rows that a run reads against `expect`, and looks for repeated ids. `guard` tests its limits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from typing import NamedTuple

import polars as pl

from prepcli.data.errors import UsageError
from prepcli.data.messages import counted, listed, percent, quoted
from prepcli.data.schema import Column
from prepcli.data.values.dates import TIME, UNITS, in_utc, microseconds, span_text
from prepcli.data.values.text import iso_text
from prepcli.engine.partitions import Partition, StoredBlock, partition_of
from prepcli.engine.plan import Plan
from prepcli.engine.repeats import RepeatFinder, Repeats, parsed
from prepcli.engine.workspace import Workspace
from prepcli.recipe.expect import Expect, most_rows

_DAY = UNITS["days"]


class Failure(NamedTuple):
    """An expectation that the data does not meet."""

    option: str | None  # Its key under `expect`. None for a repeated id, which is only a warning.
    message: str
    column: str | None = None
    rows: int = 0


def time_of(now: str | date | None) -> datetime | None:
    """The time that `--now` gives."""
    try:
        return None if now is None else datetime.fromisoformat(str(now))
    except ValueError:
        message = f"--now needs a time such as 2024-03-09 or 2024-03-09T06:00+01:00, not {quoted(now)}"
        raise UsageError(message) from None


class _Newest(NamedTuple):
    instant: int  # In UTC, if the column has a zone.
    clock: int
    has_times: bool  # Some value is not at midnight.


class InputChecks:
    """Measures the input columns as they are read, over all the files of a run."""

    def __init__(
        self, expect: Expect, workspace: Workspace, now: datetime | None = None, ids: Sequence[str] = ()
    ) -> None:
        """`ids` are the inputs that were unique in train."""
        self._expect, self._now = expect, now
        self._key = expect.unique
        self._ids = () if self._key and set(self._key) <= set(ids) else ids  # `unique` finds those too.
        self._finders = {tuple(names): RepeatFinder(workspace) for names in (self._key, self._ids) if names}
        self._columns: dict[str, Column] = {}
        self._optional: set[str] = set()
        self._files: dict[str, None] = {}
        self._rows = 0
        self._rows_with, self._missing = Counter[str](), Counter[str]()
        self._lacking: dict[str, str] = {}  # The first file that lacks each column.
        self._newest: dict[str, _Newest] = {}

    def use(self, plan: Plan) -> "InputChecks":
        """Take the columns from this plan's inputs. Keys keep the types that they had at first."""
        expect, keys = self._expect, {*self._key, *self._ids}
        names = {*keys, *expect.newest, *expect.missing}
        self._columns = {
            c.name: c._replace(schema=self._columns.get(c.name, c).schema) if c.name in keys else c
            for c in (plan.inputs if names else ())
            if c.name in names
        }
        if expect.unique or expect.newest or expect.missing:  # New rows need no target.
            self._optional = {plan.inputs[slot].name for slot in plan.target_inputs}
            self._optional.difference_update(plan.required_inputs)
        return self

    @property
    def slots(self) -> set[int]:
        """The inputs that it reads."""
        return {column.slot for column in self._columns.values()}

    def add(self, rows: Partition, kept: Iterable[Partition] | None = None) -> None:
        """Rows of one file. If row steps have run, only the rows that they `kept` must have unique keys."""
        origin, expect = rows.origin, self._expect
        self._files[origin.name] = None
        self._rows += len(rows)
        for name, column in self._columns.items():
            if column.slot not in origin.columns:
                self._lacking.setdefault(name, origin.name)
                continue
            self._rows_with[name] += len(rows)
            if name in expect.missing:
                self._missing[name] += parsed(rows, column, "key").null_count()
            if name in expect.newest:
                self._add_dates(rows, column)
        for each in [rows] if kept is None else kept:
            for names, finder in self._finders.items():
                finder.add(each, [self._columns[name] for name in names])

    def observe(self, blocks: Iterable[StoredBlock]) -> Iterator[StoredBlock]:
        """Add each block as it goes by."""
        for block in blocks:
            self.add(partition_of(block))
            yield block

    def add_table(self, blocks: Sequence[StoredBlock], kept: Iterable[Partition]) -> None:
        """The same for a table that has been read whole."""
        for number, block in enumerate(blocks):
            self.add(partition_of(block), () if number else kept)

    @cached_property
    def failures(self) -> list[Failure]:
        """Ask only after the last rows."""
        found = [*self._of_rows(), *self._of_columns(), *self._of_keys()]
        return [f._replace(message=f"expect `{f.option}`: {f.message}") if f.option else f for f in found]

    def _add_dates(self, rows: Partition, column: Column) -> None:
        clock = parsed(rows, column, "date").series().to_physical().drop_nulls().to_numpy()
        if not len(clock):
            return
        instants = clock
        if column.schema.timezone:
            instants = parsed(rows, column, "instant").series().to_physical().drop_nulls().to_numpy()
        found = _Newest(int(instants.max()), int(clock.max()), bool((clock % _DAY).any()))
        self._newest[column.name] = _Newest._make(map(max, found, self._newest.get(column.name, found)))

    @property
    def _table(self) -> str:
        return next(iter(self._files)) if len(self._files) == 1 else "the data"

    def _of_rows(self) -> Iterator[Failure]:
        if wanted := self._expect.rows:
            has = f"{self._table} has {counted(self._rows, 'row')}"
            if self._rows < wanted.min:
                yield Failure("rows", f"{has}, and the minimum is {wanted.min:,}")
            if wanted.max is not None and self._rows > wanted.max:
                yield Failure("rows", f"{has}, and the maximum is {wanted.max:,}")

    def _of_columns(self) -> Iterator[Failure]:
        expect = self._expect
        for option in ("unique", "newest", "missing"):
            for name in getattr(expect, option):
                if name in self._lacking and name not in self._optional:
                    yield Failure(option, f"{self._lacking[name]} has no column {quoted(name)}", name)
        for name, span in expect.newest.items():
            if (self._rows_with[name] or name not in self._lacking) and (text := self._too_old(name, span)):
                yield Failure("newest", text, name)
        for name, limit in expect.missing.items():
            count, rows = self._missing[name], self._rows_with[name]
            if (most := most_rows(limit, rows)) is not None and count > most:
                share = f"{count:,} of {counted(rows, 'row')} of {self._table} ({percent(count / rows)})"
                text = f"{quoted(name)} is missing in {share}, and the limit is {limit}"
                yield Failure("missing", text, name, count)

    def _too_old(self, name: str, span: str) -> str | None:
        if (newest := self._newest.get(name)) is None:
            return f"{quoted(name)} has no date in {self._table}"
        now, zone = self._now or datetime.now().astimezone(), self._columns[name].schema.timezone
        # Where either side has no zone, both are taken to be on the same clock.
        present = pl.Series([(now.astimezone(UTC) if zone and now.tzinfo else now).replace(tzinfo=None)])
        present = in_utc(present, zone) if zone and not now.tzinfo else present
        # A date with no time of day lasts until its day ends.
        age = present.to_physical()[0] - newest.instant - (0 if newest.has_times else _DAY - 1)
        if age <= (microseconds(span) or 0):
            return None
        shown = iso_text(pl.Series([newest.clock]).cast(TIME))[0]
        return (
            f"the newest {quoted(name)} in {self._table} is {shown}, more than "
            f"{span_text(microseconds(span) or 0)} before {now.isoformat(' ', 'seconds')}"
        )

    def _of_keys(self) -> Iterator[Failure]:
        for names, finder in self._finders.items():
            if (found := finder.finish()) is None:
                continue
            text = _repeats_text(names, found)
            if list(names) == self._key:
                yield Failure("unique", text, names[0], found.rows)
            else:
                yield Failure(None, f"the id was unique in train, but {text}", names[0], found.rows)


def _repeats_text(names: Sequence[str], found: Repeats) -> str:
    rows = counted(found.rows, "row repeats", "rows repeat")
    first = "the first is " if found.rows > 1 else "it is "
    return (
        f"{rows} the {listed(map(quoted, names))} of an earlier row; "
        f"{first}{found.first}, which repeats {found.original}"
    )
