"""Runs `prepare` as far as it decides which rows stay, and assigns each row to a split or a fold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Mask, present
from prepcli.data.batch import CrossFit, Folds
from prepcli.data.categories import Categories
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.schema import Slot
from prepcli.data.settings import SplitMethod, Task
from prepcli.data.values.dates import microseconds
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.budget import SPLIT_BYTES_PER_ROW
from prepcli.engine.fitter import Fitter
from prepcli.engine.loading import Loaded, schemas_before_split
from prepcli.engine.partitions import cut
from prepcli.engine.run import PartitionColumns, TransformCounts
from prepcli.engine.split_keys import SPLITS, KeyGatherer
from prepcli.engine.workspace import Workspace
from prepcli.recipe.model import Recipe
from prepcli.split.keys import Keys, placed
from prepcli.split.methods import LEFT_OUT, TRAIN, VALIDATION, folds, shuffled_time_folds
from prepcli.split.methods import split as split_rows
from prepcli.stats.counts import value_order

Assignment = NDArray[np.uint8]  # TRAIN, VALIDATION, TEST or LEFT_OUT, for every row that was read.


@dataclass
class Split:
    assignment: Assignment
    splittable: Mask  # The rows that `keys` has.
    keys: Keys  # For folds.
    fold_method: SplitMethod
    task: Task | None
    binary: bool
    tally: TransformCounts
    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    gap: float = 0  # In the units of the times.


class Splitter:
    def __init__(
        self, recipe: Recipe, loaded: Loaded, workspace: Workspace, bad_value_log: BadValueLog
    ) -> None:
        self._recipe, self._rows, self._bad_value_log = recipe, loaded.rows, bad_value_log
        self._workspace = workspace
        partitions = cut(loaded.blocks, None, workspace.partition_rows(len(loaded.schemas)))
        workspace.store.make_room(loaded.rows * SPLIT_BYTES_PER_ROW)
        schemas = schemas_before_split(loaded)
        self._table = Fitter(recipe, schemas, partitions, workspace, bad_value_log, before_split=True)
        self._plan = self._table.prepare()
        self._left_out: dict[str, int] = {}
        self._notes: list[Note] = []
        self._classes: Categories | None = None

    def split(self, supplied: Sequence[str], needs_folds: bool) -> Split:
        """No rows go to the splits that are `supplied` as files of their own."""
        recipe, options = self._recipe, self._recipe.split
        task = self._drop_missing_targets()
        method = options.method if options else None
        fold_method = recipe.roles.default_method() if method in (None, "hash", "column") else method
        shares = [
            0.0 if name in supplied or not options else getattr(options, name) or 0.0 for name in SPLITS[1:]
        ]
        method = method if any(shares) or method == "column" else None
        wanted = {method, fold_method if needs_folds else None}
        duplicates = options.duplicates if options else None
        found, possible_rows = self._gather(wanted, duplicates)
        size = len(self._table)
        keys = Keys(
            size, found.get("classes"), found.get("numbers"), found.get("group_ids"), found.get("times")
        )
        keys = keys._replace(keep_duplicates=duplicates == "together", possible_rows=possible_rows)
        assignment = found.get("assignment", np.full(size, TRAIN, np.uint8))
        if method == "column":
            self._check_given(assignment, supplied)
        elif method and options:
            used = Keys(size, group_ids=found.pop("hashes")) if method == "hash" else keys
            assignment, notes = split_rows(method, used, shares[0], shares[1], options.seed, self._gap())
            self._notes += notes
            self._leave_out("in the gap", int(np.count_nonzero(assignment == LEFT_OUT)))
        splittable = np.zeros(self._rows, bool)
        for partition in self._table.partitions:
            splittable[partition.rows()] = True
        every = np.full(self._rows, LEFT_OUT, np.uint8)
        every[splittable] = assignment
        self._table.close()
        binary = self._classes is not None and len(self._classes) <= 2
        return Split(
            every,
            splittable,
            keys,
            fold_method,
            task,
            binary,
            self._table.tally,
            self._left_out,
            self._notes,
            self._gap(),
        )

    def _drop_missing_targets(self) -> Task | None:
        """Drop the rows with no target, and return whether the target holds classes or numbers."""
        if (target := self._plan.target) is None:
            return None
        task, kind = self._recipe.task, target.kind
        if kind in ("date", "other"):
            raise RecipeError(
                f"the target {quoted(target.name)} must hold numbers or classes", at=self._recipe.at("target")
            )
        as_number = task == "number" or (task is None and kind == "number")
        slot = self._plan.graph.parsed_slot(target, "number" if as_number else "code")
        kept, distinct = zip(*self._table.scan([slot], partial(_target_values, slot)), strict=True)
        self._keep_rows_with_target(kept)
        values = (
            pl.concat(distinct).unique().to_frame("value").sort(value_order(kind), nulls_last=True)["value"]
        )
        if as_number and (task or len(values) > 2 or len(values) < 2 or (values != values.round()).any()):
            return "number"
        self._classes = Categories(values.cast(pl.Int64).cast(pl.String) if as_number else values)
        return "classes"

    def _keep_rows_with_target(self, kept: Sequence[NDArray[np.uint8]]) -> None:
        before, rejected = len(self._table), self._count_rejected()
        self._table.keep_rows(kept)
        gone = before - len(self._table) - (rejected - self._count_rejected())
        assert self._plan.target is not None
        name = quoted(self._plan.target.name)
        if not len(self._table):
            raise DataError(f"no row has a value for the target {name}")
        if gone:
            self._leave_out("with no target", gone)
            self._notes.append(
                Note(f"dropped {counted(gone, 'row')} with no value for the target {name}", warning=True)
            )

    def _count_rejected(self) -> int:
        if self._bad_value_log.policy.action != "reject":
            return 0
        bad = self._bad_value_log.rows()
        return (
            sum(int(np.isin(partition.rows(), bad).sum()) for partition in self._table.partitions)
            if len(bad)
            else 0
        )

    def _gather(
        self, methods: set[SplitMethod | None], duplicates: str | None
    ) -> tuple[dict[str, NDArray[Any]], float]:
        table, rejecting = self._table, self._bad_value_log.policy.action == "reject"
        gatherer = KeyGatherer(self._plan, table, self._workspace, rejecting)
        found = gatherer.gather(methods, self._classes, table.planner.split_column, duplicates)
        if not rejecting or not len(bad := self._bad_value_log.rows()):
            return found, gatherer.possible_rows
        good = [~np.isin(partition.rows(), bad) for partition in table.partitions]
        table.drop_rejected()
        return {name: values[np.concatenate(good)] for name, values in found.items()}, gatherer.possible_rows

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

    def _leave_out(self, why: str, rows: int) -> None:
        if rows:
            self._left_out[why] = rows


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
        if split.gap and (assignment == VALIDATION).any():
            _leave_gap(assignment, split)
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
    cross_fit = {}
    for each in wanted:
        count, times = each.folds, split.keys.times
        if split.fold_method == "time" and each.forward:
            cross_fit[each] = _rolling(split, train, count, seed)
            continue
        if split.fold_method == "time":
            assert times is not None
            codes = placed(shuffled_time_folds(times[train[split.splittable]], count, seed), train)
        else:
            codes = _codes(split, train, count, seed)
        cross_fit[each] = CrossFitFolds(codes.astype(np.uint8), Folds(~np.eye(count, dtype=bool)))
    return cross_fit


def _rolling(split: Split, train: Mask, count: int, seed: int) -> CrossFitFolds:
    codes = _codes(split, train, count, seed).astype(np.uint8)
    # The first fold has no past. Its later half becomes one more fold, and each is fitted on the other.
    first = np.flatnonzero(train & (codes == 0))
    codes[first[len(first) // 2 :]] = count
    sources = np.tri(count + 1, k=-1, dtype=bool)
    sources[:count, count], sources[count, 1:] = True, False
    return CrossFitFolds(codes, Folds(sources))


def _leave_gap(assignment: NDArray[np.uint8], split: Split) -> None:
    times, own = split.keys.times, assignment[split.splittable]
    assert times is not None
    own[(own == TRAIN) & (times[own == VALIDATION].min() - times <= split.gap)] = LEFT_OUT
    assignment[split.splittable] = own


def _codes(split: Split, rows: Mask, count: int, seed: int) -> NDArray[np.unsignedinteger]:
    found = folds(split.fold_method, split.keys.take(rows[split.splittable]), count, seed)
    return placed(found, rows)
