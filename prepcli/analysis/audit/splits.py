"""The result of `audit`, and the rows of all splits as one table."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from numpy.typing import NDArray

from prepcli.analysis import AnalysisResult
from prepcli.data.arrays import Mask, mask
from prepcli.data.batch import Batch, Context
from prepcli.data.messages import counted
from prepcli.data.schema import Column
from prepcli.engine import SPLITS, Dataset, Plan, Query, Survey
from prepcli.io.source import Source
from prepcli.split.methods import LEFT_OUT, TRAIN
from prepcli.stats.aggregation import Fitting, aggregate, bucketed, concat_lists
from prepcli.stats.counts import row_hashes


class SplitData:
    """The rows of every split, whether they were split from the data or supplied as separate files."""

    def __init__(self, data: Dataset, plan: Plan, supplied: Mapping[str, Source]) -> None:
        self.recipe, self.supplied = data.recipe, list(supplied)
        loaded, self.codes, absent = data.with_supplied(plan, supplied)
        self.notes = loaded.notes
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
        self._survey = Survey(data.recipe, loaded, data.workspace, self.codes != LEFT_OUT)
        self.ask = self._survey.ask

    def keys(self, columns: Sequence[Column], rows: Mask) -> list[pl.Series]:
        """The values of some columns, read as keys, in a set of rows that fits in memory."""

        def measure(batch: Batch) -> list[list[pl.Series]]:
            chosen = pl.Series(rows[batch.rows])
            return [[column.filter(chosen) for column in batch.columns]]

        found = self.ask({"": key_query(columns, lambda _: aggregate(measure, concat_lists))})[""]
        return [pl.concat(pieces, rechunk=True) for pieces in zip(*found, strict=True)]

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


def key_query(columns: Sequence[Column], fit: Callable[[Context], Fitting[Any]]) -> Query:
    return Query(fit, [(column.name, "key") for column in columns])


_KEY = ("bucket", "check")  # Two hashes make 128 bits, so that no keys are equal by chance.


class SharedKeys(NamedTuple):
    """Counts of the held-out rows whose key is also in an earlier split."""

    keys: int  # The distinct keys in all splits.
    shared_keys: int
    rows: dict[tuple[str, str], int]  # By the rows' split, and the earliest split with the same key.
    by_chance: int  # Further shared rows, which do not count as leaks.
    example: tuple[int, int] | None  # The first leaked row, and its match in an earlier split.

    @property
    def total(self) -> int:
        return sum(self.rows.values())

    def describe(self) -> str:
        return ", ".join(f"{counted(n, f'{own} row')} with {other}" for (own, other), n in self.rows.items())


def find_shared_keys(
    codes: NDArray[np.uint8],
    is_rare: Callable[[Sequence[pl.Series]], Mask] | None = None,
    largest_set: float = math.inf,
) -> Fitting[SharedKeys]:
    """Count the keys that several splits share. A row's key is its values in the batch's columns.

    A shared row is a leak if `is_rare` marks it, and its key has at most `largest_set` rows. Without
    `is_rare`, every row whose key is not missing counts.
    """

    def measure(batch: Batch) -> pl.DataFrame:
        splits, is_leak = codes[batch.rows], np.ones(len(batch), bool)
        if is_rare and (is_held_out := splits != TRAIN).any():
            is_leak[is_held_out] = is_rare([c.filter(pl.Series(is_held_out)) for c in batch.columns])
        hashes = {name: row_hashes(batch.columns, seed) for seed, name in enumerate(_KEY)}
        rows = pl.DataFrame({**hashes, "split": splits, "is_leak": is_leak, "row": batch.rows})
        if not is_rare:
            rows = rows.filter(pl.Series(mask(batch.column.is_not_null())))
        return rows.group_by(*_KEY, "split", "is_leak").agg(pl.min("row"), count=pl.len().cast(pl.Int64))

    found = yield from bucketed(measure, partial(_reduce, largest_set))
    keys, shared_keys, frames = zip(*found, strict=True)
    every = pl.concat(frames)
    leaks = every.filter("is_leak")
    pairs = leaks.group_by("split", "earlier").agg(pl.sum("count")).sort("split", "earlier")
    return SharedKeys(
        sum(keys),
        sum(shared_keys),
        {(SPLITS[own], SPLITS[other]): count for own, other, count in pairs.rows()},
        int(every["count"].sum() - leaks["count"].sum()),
        min(leaks.select("row", "match").rows(), default=None),
    )


def _reduce(largest_set: float, rows: pl.DataFrame) -> list[tuple[int, int, pl.DataFrame]]:
    """For one bucket: its distinct keys, its shared keys, and its shared rows for each pair of splits."""
    if largest_set < math.inf:
        rows = rows.with_columns(pl.col("is_leak") & (pl.sum("count").over(_KEY) <= largest_set))
    first = rows.sort("split", "row").unique(_KEY, keep="first").select(*_KEY, earlier="split", match="row")
    later = rows.join(first, on=_KEY).filter(pl.col("split") > pl.col("earlier")).sort("row")
    sums = later.group_by("split", "earlier", "is_leak").agg(pl.sum("count"), pl.first("row", "match"))
    return [(first.height, later.select(_KEY).n_unique(), sums)]


AuditCheck = Literal["shared-rows", "near-copies", "shared-group", "time-overlap", "giveaway", "formula"]


class AuditFinding(Struct, omit_defaults=True):
    check: AuditCheck
    message: str
    hint: str
    columns: list[str] = []
    rows: int | None = None  # The held-out rows that it concerns.
    score: float | None = None
    example: str | None = None


class Audit(AnalysisResult, kw_only=True):
    passed: bool = True
    split: str
    rows: dict[str, int]
    sampled_rows: int  # The train rows that scores and probabilities were measured on.
    checks: list[AuditCheck] = field(
        default_factory=list
    )  # The checks that the splits and roles made possible.
    findings: list[AuditFinding] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)  # Per column, the highest first.
