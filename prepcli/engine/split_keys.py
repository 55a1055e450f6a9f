"""Gathers what the split methods need to know of each row: a few small arrays, and never the table."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.categories import Categories
from prepcli.data.column_data import ColumnData
from prepcli.data.schema import Column, Slot
from prepcli.data.settings import SplitMethod
from prepcli.data.values.parse import BadValue
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.fitter import Fitter
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.subgraph import PartitionColumns, Subgraph
from prepcli.engine.workspace import Workspace
from prepcli.split.keys import RowGroups, are_copies, stable_hash
from prepcli.split.methods import SPLITS
from prepcli.stats.duplicate_rows import row_hashes
from prepcli.steps.base import TableStep

_FIRST_PASS_COLUMNS = 5
_SAMPLED_PARTITIONS, _SAMPLED_ROWS = 4, 1000  # The rows are per partition.


class _KeySpec(NamedTuple):
    columns: Sequence[Column]
    read_as: ReadAs
    make: Callable[[list[ColumnData]], NDArray[Any]]
    needed_by: str | None = None  # Given if no value may be missing.


class KeyGatherer(NamedTuple):
    plan: Plan
    table: Fitter
    workspace: Workspace
    rejecting: bool
    unused: Collection[str]  # The columns that the recipe drops after the split.

    def gather(
        self, methods: Collection[SplitMethod | None], classes: Categories | None, duplicates: str | None
    ) -> tuple[dict[str, NDArray[Any]], float]:
        """One array for each key, over all the rows that are left; and `Keys.possible_rows`.

        `duplicates` is the split's option of that name.
        """
        plan, specs, features = self.plan, dict[str, _KeySpec](), []
        shuffles = "random" in methods or "stratified" in methods
        if plan.target and classes is not None and (shuffles or "group" in methods):
            specs["classes"] = _KeySpec([plan.target], "code", partial(_class_codes, classes))
        elif plan.target and shuffles:
            specs["numbers"] = _KeySpec([plan.target], "number", lambda columns: columns[0].numbers())
        if shuffles and duplicates != "free":
            roles = {column.slot for column in (*plan.role("id"), *filter(None, [plan.target]))}
            features = [column for column in plan.outputs if column.slot not in roles]
        used = [column for column in features if column.name not in self.unused] or features
        compared = _without_looked_up(used, plan)
        # Rows that differ in a few measurements are not duplicates, and most tables have no other rows.
        first_pass = [c for c in compared if (c.schema.stored or "").startswith(("float", "time"))]
        if (
            hashed := plan.role("group")
            if "group" in methods
            else first_pass[:_FIRST_PASS_COLUMNS] or compared
        ):
            specs["group_ids"] = _KeySpec(hashed, "key", row_hashes)
        if "time" in methods:
            read_as: ReadAs = "number" if plan.role("time")[0].kind == "number" else "date"
            specs["times"] = _KeySpec(plan.role("time"), read_as, _times, "a split by time")
        if "hash" in methods:
            columns = plan.role("group") or plan.role("id")
            specs["hashes"] = _KeySpec(columns, "category", _stable_hashes, "a split by hash")
        if "column" in methods and (column := self.table.planner.split_column):
            specs["assignment"] = _KeySpec([column], "text", _split_codes, "a split by column")
        found = self._scan(specs) if specs else {}
        repeats = _count_repeats(found["group_ids"]) if compared else 0
        if compared and not repeats:
            del found["group_ids"]
        elif len(hashed) < len(compared):
            self._rehash(found["group_ids"], compared)
        if repeats and len(used) < len(features):
            # Dropping a column changes the split only if it alone, such as a batch number, told copies apart.
            target = found.get("classes", found.get("numbers"))
            if duplicates == "together" or are_copies(found["group_ids"], target):
                features = used
            else:
                self._rehash(found["group_ids"], _without_looked_up(features, plan))
        # The possible rows matter only where most rows of a split are duplicates.
        return found, self._count_possible_rows(features) if 8 * repeats > len(self.table) else 0

    def _slots(self, columns: Sequence[Column], read_as: ReadAs) -> list[Slot]:
        return [self.plan.graph.parsed_slot(column, read_as) for column in columns]

    def _scan(self, specs: dict[str, _KeySpec]) -> dict[str, NDArray[Any]]:
        found: dict[str, NDArray[Any]] = {}
        slots, start = {key: self._slots(spec.columns, spec.read_as) for key, spec in specs.items()}, 0
        measure = partial(_make_keys, specs, slots, self.rejecting)
        for keys in self.table.scan([slot for own in slots.values() for slot in own], measure, last=True):
            for name, values in keys.items():
                if name not in found:
                    found[name] = np.empty(len(self.table), values.dtype)
                found[name][start : start + len(values)] = values
            start += len(values)
        return found

    def _hash(
        self, keys: Sequence[Sequence[Column]], rows: Iterable[Partition]
    ) -> Iterable[list[NDArray[Any]]]:
        """For each partition, the hashes of each key, which is one column or several."""
        slots = [self._slots(columns, "key") for columns in keys]
        subgraph = Subgraph(self.plan.graph, [slot for own in slots for slot in own], self.table.stored)
        return self.workspace.map(partial(_hash_rows, subgraph, slots), rows)

    def _count_possible_rows(self, columns: Sequence[Column]) -> float:
        """The product of the columns' numbers of distinct values, in evenly spaced rows."""
        partitions = self.table.partitions
        sampled = (
            partition.filter(np.arange(len(partition)) % (len(partition) // _SAMPLED_ROWS + 1) == 0)
            for partition in partitions[:: math.ceil(len(partitions) / _SAMPLED_PARTITIONS)]
        )
        found = self._hash([[column] for column in columns], sampled)
        return math.prod(float(len(np.unique(np.concatenate(each)))) for each in zip(*found, strict=True))

    def _rehash(self, hashes: NDArray[np.uint64], columns: Sequence[Column]) -> None:
        """Give the rows that share a hash one of all these columns instead."""
        suspects, partitions = RowGroups.of(hashes).links != 0, self.table.partitions
        cuts = np.cumsum([len(partition) for partition in partitions[:-1]], dtype=np.int64)
        every = zip(partitions, np.split(suspects, cuts), np.split(hashes, cuts), strict=True)
        runs = [run for run in every if run[1].any()]
        found = self._hash([columns], (partition.filter(rows) for partition, rows, _ in runs))
        for (_, rows, own), (values,) in zip(runs, found, strict=True):
            own[rows] = values


def _without_looked_up(columns: Sequence[Column], plan: Plan) -> list[Column]:
    """Leave out what side tables give for keys that are among the columns: it tells no more rows apart.

    Only for keys of text or integers and with no time, where the lookup cannot find a bad value.
    """
    keys = {column.slot for column in columns if column.kind == "text" or column.schema.is_integer}
    looked_up = {
        column.slot
        for node in plan.step_nodes
        if isinstance(node.step, TableStep)
        and 0 < len(node.inputs) == len(node.context.columns)
        and keys.issuperset(key.slot for key in node.context.columns)
        for column in node.outputs
    }
    return [column for column in columns if column.slot not in looked_up]


def _count_repeats(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _hash_rows(subgraph: Subgraph, keys: list[list[Slot]], partition: Partition) -> list[NDArray[np.uint64]]:
    values = subgraph.run(partition, training=False).values
    return [row_hashes([values[slot] for slot in slots]) for slots in keys]


def _make_keys(
    specs: dict[str, _KeySpec], slots: dict[str, list[Slot]], rejecting: bool, run: PartitionColumns
) -> dict[str, NDArray[Any]]:
    keys = {}
    for key, spec in specs.items():
        columns = [run.values[slot] for slot in slots[key]]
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
            name, values = spec.columns[0].name, columns[0].series()
            run.bad_values.append(BadValue(wrong, reason, hint, not rejecting, cells=values, column=name))
    return keys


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
