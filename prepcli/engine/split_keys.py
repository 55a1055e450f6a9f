"""Gathers what the split methods need to know of each row: a few small arrays, and never the table."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.categories import Categories
from prepcli.data.column_data import (
    ColumnData,
)
from prepcli.data.schema import Column, Slot
from prepcli.data.settings import SplitMethod
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.fitter import Fitter
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.run import BadValue, PartitionColumns, Subgraph
from prepcli.engine.workspace import Workspace
from prepcli.split.keys import RowGroups, stable_hash
from prepcli.stats.counts import row_hashes

SPLITS = ("train", "validation", "test")
_FIRST_PASS_COLUMNS = 5
_SAMPLED_PARTITIONS, _SAMPLED_ROWS = 4, 1000  # The rows are per partition.


class _KeySpec(NamedTuple):
    name: str  # Of its first column.
    slots: list[Slot]
    make: Callable[[list[ColumnData]], NDArray[Any]]
    needed_by: str | None  # Given if no value may be missing.


class KeyGatherer:
    def __init__(self, plan: Plan, table: Fitter, workspace: Workspace, rejecting: bool) -> None:
        self._plan, self._table, self._workspace, self._rejecting = plan, table, workspace, rejecting
        self._specs: dict[str, _KeySpec] = {}
        self.possible_rows = 0.0  # For `Keys`; `gather` sets it.

    def gather(
        self,
        methods: Collection[SplitMethod | None],
        classes: Categories | None,
        split_column: Column | None,
        duplicates: str | None,
    ) -> dict[str, NDArray[Any]]:
        """One array for each key, over all the rows that are left."""
        plan, compared, first_pass = self._plan, [], []
        found: dict[str, NDArray[Any]] = {}
        if "stratified" in methods or (classes is not None and "group" in methods):
            self._want_target(classes)
        if "group" in methods:
            self._want("group_ids", plan.role("group"), "key", row_hashes)
        elif duplicates != "free" and ("random" in methods or "stratified" in methods):
            roles = {column.slot for column in (*plan.role("id"), *filter(None, [plan.target]))}
            compared = [column for column in plan.outputs if column.slot not in roles]
            # Rows that differ in a few measurements are not duplicates, and most tables have no other rows.
            first_pass = [c for c in compared if (c.schema.stored or "").startswith(("float", "time"))][
                :_FIRST_PASS_COLUMNS
            ]
            if not (first_pass or duplicates) and plan.target and classes is None:
                # If no target repeats, every set of duplicates has several, and is split freely.
                self._want_target(classes)
                found = self._scan()
                compared = compared if _count_repeats(found["numbers"]) else []
            if compared:
                self._want("group_ids", first_pass or compared, "key", row_hashes)
        if "time" in methods:
            read_as: ReadAs = "number" if plan.role("time")[0].kind == "number" else "date"
            self._want("times", plan.role("time"), read_as, _times, "a split by time")
        if "hash" in methods:
            self._want(
                "hashes", plan.role("group") or plan.role("id"), "category", _stable_hashes, "a split by hash"
            )
        if "column" in methods and split_column:
            self._want("assignment", [split_column], "text", _split_codes, "a split by column")
        found |= self._scan()
        if not compared:
            return found
        if not (repeats := _count_repeats(found["group_ids"])):
            del found["group_ids"]
            return found
        if 0 < len(first_pass) < len(compared):
            self._rehash(found["group_ids"], compared)
        if 8 * repeats > len(self._table):  # It matters only where most rows of a split are duplicates.
            self.possible_rows = self._count_possible_rows(compared)
        if "classes" not in found and "numbers" not in found:  # The target helps to tell natural repeats.
            self._want_target(classes)
            found |= self._scan()
        return found

    def _want_target(self, classes: Categories | None) -> None:
        if (target := self._plan.target) and classes is not None:
            self._want("classes", [target], "code", partial(_class_codes, classes))
        elif target:
            self._want("numbers", [target], "number", lambda columns: columns[0].numbers())

    def _want(
        self,
        key: str,
        columns: Sequence[Column],
        read_as: ReadAs,
        make: Callable[..., NDArray[Any]],
        why: str | None = None,
    ) -> None:
        self._specs[key] = _KeySpec(
            columns[0].name, [self._plan.graph.parsed_slot(c, read_as) for c in columns], make, why
        )

    def _scan(self) -> dict[str, NDArray[Any]]:
        found: dict[str, NDArray[Any]] = {}
        slots, start = [slot for spec in self._specs.values() for slot in spec.slots], 0
        look = partial(_make_keys, self._specs, self._rejecting)
        for size, keys in self._table.scan(slots, look, last=True) if slots else []:
            for name, values in keys.items():
                if name not in found:
                    found[name] = np.empty(len(self._table), values.dtype)
                found[name][start : start + size] = values
            start += size
        self._specs = {}
        return found

    def _keys_of(self, columns: Sequence[Column]) -> Subgraph:
        graph = self._plan.graph
        return Subgraph(graph, [graph.parsed_slot(column, "key") for column in columns], self._table.stored)

    def _count_possible_rows(self, columns: Sequence[Column]) -> float:
        """The product of the columns' numbers of distinct values, in evenly spaced rows."""
        partitions = self._table.partitions
        sampled = (
            partition.narrowed(np.arange(len(partition)) % (len(partition) // _SAMPLED_ROWS + 1) == 0)
            for partition in partitions[:: math.ceil(len(partitions) / _SAMPLED_PARTITIONS)]
        )
        found = self._workspace.map(partial(_distinct_hashes, self._keys_of(columns)), sampled)
        return math.prod(float(len(np.unique(np.concatenate(each)))) for each in zip(*found, strict=True))

    def _rehash(self, hashes: NDArray[np.uint64], columns: Sequence[Column]) -> None:
        """Give the rows that share a hash one of all these columns instead."""
        suspects, subgraph = RowGroups.of(hashes).links != 0, self._keys_of(columns)
        partitions = self._table.partitions
        cuts = np.cumsum([len(partition) for partition in partitions[:-1]], dtype=np.int64)
        runs = [
            run
            for run in zip(partitions, np.split(suspects, cuts), np.split(hashes, cuts), strict=True)
            if run[1].any()
        ]
        found = self._workspace.map(
            partial(_hash_rows, subgraph), (partition.narrowed(rows) for partition, rows, _ in runs)
        )
        for (_, rows, own), values in zip(runs, found, strict=True):
            own[rows] = values


def _count_repeats(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _distinct_hashes(subgraph: Subgraph, partition: Partition) -> list[NDArray[np.uint64]]:
    values = subgraph.run(partition, training=False).values
    return [np.unique(row_hashes([values[slot]])) for slot in subgraph.wanted]


def _hash_rows(subgraph: Subgraph, partition: Partition) -> NDArray[np.uint64]:
    values = subgraph.run(partition, training=False).values
    return row_hashes([values[slot] for slot in subgraph.wanted])


def _make_keys(
    specs: dict[str, _KeySpec], rejecting: bool, run: PartitionColumns
) -> tuple[int, dict[str, NDArray[Any]]]:
    keys = {}
    for key, spec in specs.items():
        columns = [run.values[slot] for slot in spec.slots]
        keys[key] = spec.make(columns)
        if spec.needed_by is None:
            continue
        if key == "assignment":
            wrong, reason = keys[key] >= len(SPLITS), "is not train, validation or test"
        else:
            wrong = np.logical_or.reduce([column.null_mask() for column in columns])
            reason = f"is empty, and {spec.needed_by} needs it"
        # Setting it to missing would not place the row, so only --rejects can go on.
        run.bad_values[:] = [
            f._replace(ambiguity=f.ambiguity or (not rejecting and bool((f.rows & wrong).any())))
            for f in run.bad_values
        ]
        for bad in run.bad_values:
            wrong = wrong & ~bad.rows
        if wrong.any():
            hint = "fill it in, put `drop_missing` on this column in `prepare`, or use --rejects FILE"
            run.bad_values.append(
                BadValue(wrong, columns[0].series(), spec.name, None, reason, hint, ambiguity=not rejecting)
            )
    return len(run.rows), keys


def _class_codes(classes: Categories, columns: list[ColumnData]) -> NDArray[Any]:
    return classes.exact_codes(columns[0]).astype(np.min_scalar_type(len(classes)))


def _times(columns: list[ColumnData]) -> NDArray[Any]:
    return columns[0].series().to_physical().fill_null(0).to_numpy()


def _stable_hashes(columns: list[ColumnData]) -> NDArray[Any]:
    joined = pl.select(
        pl.concat_str([pl.lit(column.series()).fill_null("") for column in columns], separator="\x1f")
    )
    return stable_hash(joined.to_series())


def _split_codes(columns: list[ColumnData]) -> NDArray[Any]:
    return Categories(SPLITS).exact_codes(columns[0].series().str.to_lowercase()).astype(np.uint8)
