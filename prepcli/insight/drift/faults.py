"""What would stop `apply`, gathered instead of raised. It takes no more memory for more bad rows."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from prepcli.core.errors import DataError
from prepcli.core.settings import Format, WriteOptions
from prepcli.core.words import counted, did_you_mean, quoted
from prepcli.engine.running.bad_values import Policy, bad_rows, fault_error
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.run import Fault
from prepcli.files.writing.tables import encoder
from prepcli.insight.drift.result import Problem


@dataclass(slots=True)
class BadCells:
    """Those of one column that are bad for one reason."""

    first: Problem
    doubt: bool


@dataclass(slots=True)
class Faults:
    cells: dict[tuple[str, str], BadCells] = field(default_factory=dict)  # By column and reason.
    rows: int = 0
    fatal: dict[str, Problem] = field(default_factory=dict)  # No --on-bad-value gets past these.

    def add(self, other: "Faults") -> None:
        self.rows += other.rows
        self.fatal = self.fatal | {key: each for key, each in other.fatal.items() if key not in self.fatal}
        for key, bad in other.cells.items():
            if key in self.cells:
                self.cells[key].first.rows += bad.first.rows
            else:
                self.cells[key] = bad

    def stop(self, error: DataError, column: str | None = None) -> None:
        self.fatal.setdefault(
            column or error.message, Problem(error.message, column, 0, error.at, error.hint)
        )

    def problems(self, policy: Policy, rows: int) -> list[Problem]:
        too_many = self.rows > (policy.allowed(rows) or 0)
        stops = policy.action == "stop" or too_many
        found = [*self.fatal.values(), *(bad.first for bad in self.cells.values() if stops or bad.doubt)]
        if too_many and policy.action != "stop":
            text = f"{counted(self.rows, 'row has', 'rows have')} bad values"
            found.append(Problem(f"{text}, more than --max-bad {policy.max_bad} allows", rows=self.rows))
        return found


def faults_in(found: Sequence[Fault], partition: Partition) -> Faults:
    groups = defaultdict(list)
    for fault in found:
        groups[fault.column, fault.reason].append(fault)
    faults = Faults(rows=int(bad_rows(found).sum()) if found else 0)
    for key, group in groups.items():
        first = min(group, key=lambda fault: int(fault.rows.argmax()))
        error, rows = fault_error(first, partition), int(bad_rows(group).sum())
        faults.cells[key] = BadCells(Problem(error.message, key[0], rows, error.at, first.hint), first.doubt)
    return faults


def unwritable(
    columns: dict[str, pl.Series], format: Format, options: WriteOptions
) -> Iterator[tuple[DataError, str]]:
    """Plain numbers and text always fit a file, so only the other columns are encoded."""
    encode = encoder("-", format, options)
    for name, column in columns.items():
        dtype = column.dtype
        if not (dtype.is_integer() or dtype == pl.String or (dtype.is_float() and options.float == 64)):
            try:
                encode(pl.DataFrame({name: column}))
            except DataError as error:
                yield error, name


def missing_column(file: str, name: str, extra: Collection[str]) -> DataError:
    return DataError(f"{file} has no column {quoted(name)}", hint=did_you_mean(name, extra))
