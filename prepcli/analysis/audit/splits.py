"""The result of `audit`, and the rows of all splits as one table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct, field

from prepcli.analysis import AnalysisResult
from prepcli.data.arrays import Integers, Mask, mask, placed
from prepcli.data.batch import Batch
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import Dataset, Plan, Query, Survey
from prepcli.io.source import Source
from prepcli.split.allocate import count_rows
from prepcli.split.keys import Codes, RowGroups
from prepcli.split.methods import LEFT_OUT, SPLITS
from prepcli.stats.aggregation import aggregate, concat_lists
from prepcli.stats.duplicate_rows import row_hashes

T = TypeVar("T")


class Matches(NamedTuple):
    """The rows that have equal values in some columns."""

    groups: RowGroups
    earliest: Codes  # For each row, the earliest split that has its values.
    shared: Mask  # The rows for which that is not their own.


class SplitData:
    """The rows of every split, whether they were split from the data or supplied as separate files."""

    def __init__(self, data: Dataset, plan: Plan, supplied: Mapping[str, Source]) -> None:
        self.recipe, self.supplied = data.recipe, list(supplied)
        loaded, self.codes, absent = data.with_supplied(plan, supplied)
        self.notes, self.used = loaded.notes, self.codes != LEFT_OUT
        self.method = self.recipe.split.method if self.recipe.split else None
        counts = {name: int(np.count_nonzero(self.codes == code)) for code, name in enumerate(SPLITS)}
        self.sizes = {name: count for name, count in counts.items() if count}
        self.held_out = sum(self.sizes.values()) - self.sizes["train"]
        unavailable = plan.graph.downstream(absent)
        # The comparable columns that every file has, as `prepare` leaves them.
        self.columns = [
            column
            for column in plan.prepared.values()
            if column.role != "target" and column.kind != "other" and column.slot not in unavailable
        ]
        self.target = next((c for c in plan.role("target") if c.slot not in unavailable), None)
        self._survey = Survey(data.recipe, loaded, data.workspace, self.used)

    def scan(
        self,
        columns: Sequence[Column],
        rows: Mask,
        measure: Callable[[Integers, list[pl.Series]], T],
        read_as: ReadAs = "key",
    ) -> list[T]:
        """Measure these rows a batch at a time, in order, from their numbers and their values."""

        def each(batch: Batch) -> list[T]:
            chosen = rows[batch.rows]
            own = pl.Series(chosen)
            return [measure(batch.rows[chosen], [c.filter(own) for c in batch.columns])] if own.any() else []

        query = Query(lambda _: aggregate(each, concat_lists), [(column.name, read_as) for column in columns])
        found: list[T] = self._survey.ask({"": query})[""]
        return found

    def values(self, columns: Sequence[Column], rows: Mask, read_as: ReadAs = "key") -> list[pl.Series]:
        """Some columns, in a set of rows that fits in memory."""
        found = self.scan(columns, rows, lambda _, values: values, read_as)
        return [pl.concat(pieces, rechunk=True) for pieces in zip(*found, strict=True)]

    def matches(self, columns: Sequence[Column], skip_missing: bool = False) -> Matches:
        """Group the rows by their values, as the split does."""

        def hashes(_: Integers, values: list[pl.Series]) -> Codes:
            own = row_hashes(values) | np.uint64(1)  # 0 is for the rows that are not compared.
            return own * mask(values[0].is_not_null()) if skip_missing else own

        found = placed(np.concatenate(self.scan(columns, self.used, hashes)), self.used)
        groups = RowGroups.of(found)
        earliest = groups.spread(groups.reduce(np.minimum, self.codes.copy()))
        return Matches(groups, earliest, (earliest < self.codes) & (found != 0))

    def describe(self, matches: Matches, rows: Mask) -> tuple[str, str]:
        """How many of these shared rows each pair of splits has, and the first of them with its match."""
        counts = count_rows(self.codes[rows], matches.earliest[rows], len(SPLITS))
        pairs = (
            f"{counted(int(n), f'{SPLITS[own]} row')} with {SPLITS[other]}"
            for (own, other), n in np.ndenumerate(counts)
            if n
        )
        row, alike = int(rows.argmax()), np.zeros(len(rows), bool)
        alike[matches.groups.leaders_of(np.array([row]))] = True
        match = int(np.argmax(matches.groups.spread(alike) & (self.codes == matches.earliest[row])))
        return ", ".join(pairs), f"{self.location(row)} and {self.location(match)}"

    def location(self, row: int) -> str:
        """A row's file, line and split."""
        return f"{self._survey.location(row)} ({SPLITS[self.codes[row]]})"

    def hint(self, in_recipe: str, what: str) -> str:
        """How to fix a finding. A recipe cannot change a split that was supplied as a file."""
        options = " and ".join(f"--{name}" for name in self.supplied)
        return (
            f"remove {what} from the data or from {options}; or give one file, and {in_recipe}"
            if options
            else in_recipe
        )


AuditCheck = Literal["shared-rows", "near-copies", "shared-group", "time-overlap", "giveaway", "formula"]


class AuditFinding(Struct, omit_defaults=True):
    check: AuditCheck
    message: str
    hint: str
    columns: list[str] = []
    rows: int | None = None  # The held-out rows that it concerns.
    score: float | None = None
    example: str | None = None

    @property
    def subjects(self) -> list[str]:
        """The names that accept it, under `audit: known`."""
        return self.columns or [self.check]


class Audit(AnalysisResult, kw_only=True):
    passed: bool = True
    split: str
    rows: dict[str, int]
    sampled_rows: int  # The train rows that scores and probabilities were measured on.
    checks: list[AuditCheck] = field(default_factory=list)  # Those that the splits and roles made possible.
    findings: list[AuditFinding] = field(default_factory=list)
    questions: list[AuditFinding] = field(default_factory=list)  # What may well be honest. It does not fail.
    known: list[AuditFinding] = field(default_factory=list)  # What the recipe accepts.
    scores: dict[str, float] = field(default_factory=dict)  # Per column, the highest first.

    def add(self, finding: AuditFinding, is_leak: bool) -> None:
        (self.findings if is_leak else self.questions).append(finding)

    def accept(self, names: Sequence[str]) -> None:
        """Move to `known` what is about these columns alone, or comes from these checks of whole rows."""
        for found in (self.findings, self.questions):
            self.known += [each for each in found if set(each.subjects) <= set(names)]
            found[:] = [each for each in found if each not in self.known]
        subjects = {name for each in (*self.known, *self.findings) for name in each.subjects}
        if unused := [name for name in names if name not in subjects]:
            self.notices.append(f"`audit: known` names {listed(map(quoted, unused))}, with nothing to accept")
