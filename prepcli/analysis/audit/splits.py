"""The rows of every part as one table, whether they were cut from the data or came as files of their own."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from numpy.typing import NDArray

from prepcli.data.arrays import Mask, mask
from prepcli.data.batch import Batch, Context
from prepcli.data.messages import counted
from prepcli.data.schema import Column, Slot
from prepcli.engine.bad_values import place_of
from prepcli.engine.dataset import Dataset
from prepcli.engine.partitions import cut
from prepcli.engine.plan import Plan
from prepcli.engine.split_keys import SPLITS
from prepcli.engine.survey import Query, Survey
from prepcli.engine.transform import locate, read_blocks
from prepcli.io.source import Source
from prepcli.split.methods import LEFT_OUT, TRAIN
from prepcli.stats.aggregation import Fitting, aggregate, bucketed, joined
from prepcli.stats.counts import row_hashes


class Parts:
    def __init__(self, data: Dataset, plan: Plan, supplied: Mapping[str, Source]) -> None:
        self.recipe, self.supplied = data.recipe, list(supplied)
        loaded = replace(data.loaded, blocks=list(data.loaded.blocks))
        slots = {column.name: column.slot for column in plan.inputs}
        used = plan.graph.upstream(c.slot for c in plan.names.every() if c.role != "target")[1]
        codes, absent = [data.division.parts], set[Slot]()
        for name, source in supplied.items():
            origin = locate(
                source, plan.inputs, [n for n, slot in slots.items() if slot in used], loaded.notes, False
            )
            blocks = list(read_blocks(source, origin, data.workspace, loaded.rows))
            # With types of their own, they share no partition with another file's.
            loaded.blocks += [block._replace(types=name) for block in blocks]
            loaded.notes += source.notes
            codes.append(np.full(sum(block.size for block in blocks), SPLITS.index(name), np.uint8))
            absent |= set(slots.values()) - set(origin.columns)
        self.codes = np.concatenate(codes)  # The part of every row that was read.
        self.notes = loaded.notes
        counts = {name: int(np.count_nonzero(self.codes == code)) for code, name in enumerate(SPLITS)}
        self.sizes = {name: count for name, count in counts.items() if count}
        self.held_out = sum(self.sizes.values()) - self.sizes["train"]
        lost = plan.graph.downstream(absent)
        # As `prepare` left them: those that every file has, and that can be compared.
        self.columns = [
            column
            for column in (plan.prepared or {}).values()
            if column.role != "target" and column.kind != "other" and column.slot not in lost
        ]
        self._survey = Survey(data.recipe, loaded, data.workspace, self.codes != LEFT_OUT)
        self._blocks = loaded.blocks
        self.ask = self._survey.ask

    def keys(self, columns: Sequence[Column], rows: Mask) -> list[pl.Series]:
        """Of rows that are few enough to hold."""

        def measure(batch: Batch) -> list[list[pl.Series]]:
            chosen = pl.Series(rows[batch.rows])
            return [[column.filter(chosen) for column in batch.columns]]

        found = self.ask({"": on_keys(columns, lambda _: aggregate(measure, joined))})[""]
        return [pl.concat(pieces, rechunk=True) for pieces in zip(*found, strict=True)]

    def place(self, row: int) -> str:
        """Its file, line and part."""
        rows = np.zeros(len(self.codes), bool)
        rows[row] = True
        return f"{place_of(cut(self._blocks, rows, 1)[0], 0)} ({SPLITS[self.codes[row]]})"

    def cure(self, in_recipe: str, what: str) -> str:
        """No recipe can mend a part that came as a file."""
        flags = " and ".join(f"--{name}" for name in self.supplied)
        return (
            f"take {what} out of the data or of {flags}; or give one file, and {in_recipe}"
            if flags
            else in_recipe
        )


def on_keys(columns: Sequence[Column], fit: Callable[[Context], Fitting[Any]]) -> Query:
    return Query(fit, [(column.name, "key") for column in columns])


_KEY = ("bucket", "check")  # Two hashes make 128 bits, so that no keys are equal by chance.


class Sharing(NamedTuple):
    keys: int  # Distinct, in all parts.
    shared_keys: int
    rows: dict[tuple[str, str], int]  # By a part, and the earliest other that has the key.
    excused: int  # Further shared rows, which `counts` did not mark.
    example: tuple[int, int] | None  # The first such row, and an earlier part's.

    @property
    def total(self) -> int:
        return sum(self.rows.values())

    def spelt(self) -> str:
        return ", ".join(f"{counted(n, f'{own} row')} with {other}" for (own, other), n in self.rows.items())


def sharing(
    codes: NDArray[np.uint8],
    counts: Callable[[Sequence[pl.Series]], Mask] | None = None,
    most: float = math.inf,
) -> Fitting[Sharing]:
    """`counts` marks the held-out rows that matter. Without it all do, but a row with no key has none.

    The rows of a key that has more than `most` in all are excused.
    """

    def measure(batch: Batch) -> pl.DataFrame:
        parts, marked = codes[batch.rows], np.ones(len(batch), bool)
        if counts and (held := parts != TRAIN).any():
            marked[held] = counts([column.filter(pl.Series(held)) for column in batch.columns])
        hashes = {name: row_hashes(batch.columns, seed) for seed, name in enumerate(_KEY)}
        rows = pl.DataFrame({**hashes, "part": parts, "marked": marked, "row": batch.rows})
        if not counts:
            rows = rows.filter(pl.Series(mask(batch.column.is_not_null())))
        return rows.group_by(*_KEY, "part", "marked").agg(pl.col("row").min(), count=pl.len().cast(pl.Int64))

    found = yield from bucketed(measure, partial(_reduce, most))
    keys, shared_keys, frames = zip(*found, strict=True)
    every = pl.concat(frames)
    marked = every.filter("marked")
    pairs = marked.group_by("part", "earlier").agg(pl.col("count").sum()).sort("part", "earlier")
    return Sharing(
        sum(keys),
        sum(shared_keys),
        {(SPLITS[own], SPLITS[other]): count for own, other, count in pairs.rows()},
        int(every["count"].sum() - marked["count"].sum()),
        min(marked.select("row", "twin").rows(), default=None),
    )


def _reduce(most: float, rows: pl.DataFrame) -> list[tuple[int, int, pl.DataFrame]]:
    if most < math.inf:
        rows = rows.with_columns(pl.col("marked") & (pl.col("count").sum().over(_KEY) <= most))
    first = rows.sort("part", "row").unique(_KEY, keep="first").select(*_KEY, earlier="part", twin="row")
    later = rows.join(first, on=_KEY).filter(pl.col("part") > pl.col("earlier")).sort("row")
    sums = later.group_by("part", "earlier", "marked").agg(pl.col("count").sum(), pl.first("row", "twin"))
    return [(first.height, later.select(_KEY).n_unique(), sums)]


Check = Literal["shared-rows", "near-copies", "shared-group", "time-overlap", "giveaway", "formula"]


class AuditFinding(Struct, omit_defaults=True):
    check: Check
    message: str
    hint: str
    columns: list[str] = field(default_factory=list)
    rows: int | None = None  # The held-out rows that it concerns.
    score: float | None = None
    example: str | None = None


class Audit(Struct, kw_only=True):
    passed: bool = True
    split: str
    rows: dict[str, int]
    sampled_rows: int  # Those of train that scores and chances were measured on.
    checks: list[Check] = field(default_factory=list)  # Those that these parts and roles allowed.
    findings: list[AuditFinding] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)  # Per column, the highest first.
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
