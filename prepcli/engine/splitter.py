"""Runs `prepare` as far as it decides which rows stay, and assigns each row to a split or a fold."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, placed, present
from prepcli.data.batch import CrossFit, Folds
from prepcli.data.categories import Categories
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.schema import Column, Slot
from prepcli.data.settings import SplitMethod, Task
from prepcli.data.values.dates import microseconds
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.budget import SPLIT_BYTES_PER_ROW
from prepcli.engine.fitter import Fitter
from prepcli.engine.loading import Loaded, schemas_before_split
from prepcli.engine.partitions import cut
from prepcli.engine.plan import Plan
from prepcli.engine.split_keys import KeyGatherer
from prepcli.engine.subgraph import PartitionColumns, TransformCounts
from prepcli.engine.workspace import Workspace
from prepcli.recipe.model import Recipe
from prepcli.split.keys import Keys
from prepcli.split.methods import LEFT_OUT, SPLITS, TRAIN, VALIDATION, folds
from prepcli.split.methods import split as split_rows
from prepcli.stats.counts import value_order

Assignment = NDArray[np.uint8]  # TRAIN, VALIDATION, TEST or LEFT_OUT, for every row that was read.


class Split(Struct):
    assignment: Assignment
    splittable: Mask  # The rows that `keys` has.
    keys: Keys  # For folds.
    fold_method: SplitMethod
    task: Task | None
    binary: bool
    tally: TransformCounts
    plan: Plan  # Of the recipe's `prepare` section alone.
    left_out: dict[str, int]
    notes: list[Note]
    gap: float  # In the units of the times.


class Splitter:
    def __init__(
        self, recipe: Recipe, loaded: Loaded, workspace: Workspace, bad_value_log: BadValueLog
    ) -> None:
        self._recipe, self._rows, self._bad_value_log = recipe, loaded.rows, bad_value_log
        self._unused = loaded.unused
        self._workspace, self._rejecting = workspace, bad_value_log.policy.action == "reject"
        partitions = cut(loaded.blocks, None, workspace.partition_rows(len(loaded.schemas)))
        workspace.store.reserve(loaded.rows * SPLIT_BYTES_PER_ROW)
        schemas = schemas_before_split(loaded)
        self._table = Fitter(recipe, schemas, partitions, workspace, bad_value_log, before_split=True)
        self._plan = self._table.prepare()

    def split(self, supplied: Sequence[str], needs_folds: bool) -> Split:
        """No rows go to the splits that are `supplied` as files of their own."""
        options, table, target = self._recipe.split, self._table, self._plan.target
        classes, no_target = self._drop_missing_targets(target) if target else (None, 0)
        task: Task | None = target and ("number" if classes is None else "classes")
        method, duplicates = (options.method, options.duplicates) if options else (None, None)
        fold_method = self._recipe.roles.default_method() if method in (None, "hash", "column") else method
        shares = [0 if name in supplied else getattr(options, name, 0) or 0 for name in SPLITS[1:]]
        method = method if any(shares) or method == "column" else None
        gatherer = KeyGatherer(self._plan, table, self._workspace, self._rejecting, self._unused)
        methods = {method, fold_method if needs_folds else None}
        found, possible_rows = gatherer.gather(methods, classes, duplicates)
        if len(rejected := self._rejected()):
            table.drop_rejected()
            found = {name: np.delete(values, rejected) for name, values in found.items()}
        assignment, hashes = (
            found.pop("assignment", np.full(len(table), TRAIN, np.uint8)),
            found.pop("hashes", None),
        )
        keys = Keys(
            len(table), **found, keep_duplicates=duplicates == "together", possible_rows=possible_rows
        )
        gap, notes = self._gap(), list[Note]()
        if method == "column":
            self._check_given(assignment, supplied)
        elif method and options:
            used = keys._replace(group_ids=hashes) if method == "hash" else keys
            assignment, notes = split_rows(method, used, shares[0], shares[1], options.seed, gap)
        if target and no_target:
            text = f"dropped {counted(no_target, 'row')} with no value for the target {quoted(target.name)}"
            notes.insert(0, Note(text, warning=True))
        causes = {"with no target": no_target, "in the gap": int(np.count_nonzero(assignment == LEFT_OUT))}
        left_out = {cause: rows for cause, rows in causes.items() if rows}
        splittable = np.zeros(self._rows, bool)
        for partition in table.partitions:
            splittable[partition.rows()] = True
        every = np.full(self._rows, LEFT_OUT, np.uint8)
        every[splittable] = assignment
        table.close()
        binary = classes is not None and len(classes) <= 2
        return Split(
            every, splittable, keys, fold_method, task, binary, table.tally, self._plan, left_out, notes, gap
        )

    def _drop_missing_targets(self, target: Column) -> tuple[Categories | None, int]:
        """Drop the rows with no target. Returns its classes, unless it is a number, and the rows dropped."""
        table, task, name = self._table, self._recipe.task, quoted(target.name)
        if target.kind in ("date", "other"):
            raise RecipeError(f"the target {name} must hold numbers or classes", at=self._recipe.at("target"))
        as_number = task == "number" or (task is None and target.kind == "number")
        slot = self._plan.graph.parsed_slot(target, "number" if as_number else "code")
        kept, distinct = zip(*table.scan([slot], partial(_target_values, slot)), strict=True)
        accepted = len(table) - len(self._rejected())
        table.keep_rows(kept)
        if not len(table):
            raise DataError(f"no row has a value for the target {name}")
        dropped = accepted - (len(table) - len(self._rejected()))
        values = pl.concat(distinct).unique().to_frame("value")
        found = values.sort(value_order(target.kind), nulls_last=True)["value"]
        if as_number and (task or len(found) != 2 or (found != found.round()).any()):
            return None, dropped
        return Categories(found.cast(pl.Int64).cast(pl.String) if as_number else found), dropped

    def _rejected(self) -> Integers:
        """The positions, among the table's rows, of those that have been rejected."""
        if not self._rejecting or not len(bad := self._bad_value_log.rows()):
            return np.empty(0, np.int64)
        return np.flatnonzero(np.concatenate([np.isin(each.rows(), bad) for each in self._table.partitions]))

    def _check_given(self, assignment: NDArray[np.uint8], supplied: Sequence[str]) -> None:
        present_splits = [name for code, name in enumerate(SPLITS) if (assignment == code).any()]
        if "train" not in present_splits:
            raise DataError("the split's column puts no row in train")
        if twice := [name for name in present_splits if name in supplied]:
            raise DataError(f"the split's column has {twice[0]} rows, and --{twice[0]} gives that set too")

    def _gap(self) -> float:
        if not self._recipe.split or (gap := self._recipe.split.gap) is None:
            return 0
        is_number = gap.replace(".", "", 1).strip().isdecimal()
        if is_number != (self._plan.role("time")[0].kind == "number") and microseconds(gap, bare=1):
            wanted = (
                "a span such as 7d, as the time is a date" if is_number else "a number, as the time is one"
            )
            raise RecipeError(f"split: `gap` must be {wanted}", at=self._recipe.at("split.gap"))
        return float(gap) if is_number else int(microseconds(gap) or 0)


def _target_values(slot: Slot, run: PartitionColumns) -> tuple[NDArray[np.uint8], pl.Series]:
    """Which rows have a target, and its values; three numbers are enough to rule out two classes."""
    target = run.values[slot]
    if target.dtype == pl.String:
        return np.packbits(~target.null_mask()), target.values_in_use().unique().drop_nulls()
    values: Floats = target.numbers()
    known = present(values)
    low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
    some = np.concatenate([[low, high][: len(known)], known[(known > low) & (known < high)][:1]])
    return np.packbits(~np.isnan(values)), pl.Series(some + 0.0)


class CrossFitFolds(NamedTuple):
    codes: NDArray[np.uint8]  # For every row that was read; only train's are used.
    folds: Folds


def outer_folds(split: Split, count: int, seed: int) -> list[NDArray[np.uint8]]:
    """For `--folds`: the assignment of the rows in each fold.

    Folds in time roll forward, and so need one block more.
    """
    pool = (split.assignment == TRAIN) | (split.assignment == VALIDATION)
    rolling = split.fold_method == "time"
    codes = _codes(split, pool, count + rolling, seed)
    every = []
    for fold in range(rolling, count + rolling):
        assignment = np.full(len(pool), LEFT_OUT, np.uint8)
        assignment[pool & ((codes < fold) if rolling else (codes != fold))] = TRAIN
        assignment[pool & (codes == fold)] = VALIDATION
        if split.gap and (times := split.keys.times) is not None and (assignment == VALIDATION).any():
            start = times[assignment[split.splittable] == VALIDATION].min()
            assignment[(assignment == TRAIN) & placed(start - times <= split.gap, split.splittable)] = (
                LEFT_OUT
            )
        if not ((assignment == TRAIN).any() and (assignment == VALIDATION).any()):
            raise DataError(
                f"there are too few rows, groups or times for {count} folds", hint="ask for fewer"
            )
        every.append(assignment)
    return every


def inner_folds(
    split: Split, train: Mask, wanted: Collection[CrossFit], seed: int
) -> dict[CrossFit, CrossFitFolds]:
    """The folds of train for each `CrossFit` that a step asks for."""
    return {each: _cross_fit_folds(split, train, each, seed) for each in wanted}


def _cross_fit_folds(split: Split, train: Mask, wanted: CrossFit, seed: int) -> CrossFitFolds:
    count, times = wanted.folds, split.keys.times
    if times is not None and not wanted.forward:  # Shuffle, with equal times as a group. -0.0 + 0 is 0.0.
        split = replace(
            split, fold_method="group", keys=Keys(len(times), group_ids=(times + 0).view(np.uint64))
        )
    codes = _codes(split, train, count, seed).astype(np.uint8)
    if split.fold_method != "time":
        return CrossFitFolds(codes, Folds(~np.eye(count, dtype=bool)))
    # The first fold has no past. Its later half becomes one more fold, and each is fitted on the other.
    first = np.flatnonzero(train & (codes == 0))
    codes[first[len(first) // 2 :]] = count
    sources = np.tri(count + 1, k=-1, dtype=bool)
    sources[:count, count], sources[count, 1:] = True, False
    return CrossFitFolds(codes, Folds(sources))


def _codes(split: Split, rows: Mask, count: int, seed: int) -> NDArray[np.unsignedinteger]:
    return placed(folds(split.fold_method, split.keys.take(rows[split.splittable]), count, seed), rows)
