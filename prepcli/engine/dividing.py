"""Before the split: runs `prepare` as far as the rows' fate needs, and shares the rows out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Floats, Mask, floats, mask, present
from prepcli.core.columns import Column, Slot
from prepcli.core.errors import DataError, RecipeError
from prepcli.core.levels import Levels
from prepcli.core.recipe import Recipe
from prepcli.core.settings import SplitMethod, Task
from prepcli.core.statistics.copies import row_hashes
from prepcli.core.statistics.counts import value_order
from prepcli.core.values.durations import microseconds
from prepcli.core.values.forms import Form
from prepcli.core.words import Note, counted, quoted
from prepcli.engine.bad_values import Ledger
from prepcli.engine.loading import Loaded, meanings_before_split
from prepcli.engine.partitions import cut
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Planner
from prepcli.engine.program import Fault, Run, Tally
from prepcli.engine.splitting.keys import Keys, stable_hash
from prepcli.engine.splitting.parts import LEFT_OUT, TRAIN, split
from prepcli.engine.training import Trainer
from prepcli.engine.workspace import Workspace

PARTS = ("train", "validation", "test")


@dataclass
class Division:
    parts: NDArray[np.uint8]  # For every row that was read.
    splittable: Mask  # The rows that `keys` has.
    keys: Keys  # For folds.
    fold_method: SplitMethod
    task: Task | None
    binary: bool
    tally: Tally
    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


class Divider:
    def __init__(self, recipe: Recipe, loaded: Loaded, workspace: Workspace, ledger: Ledger) -> None:
        self._recipe, self._rows, self._ledger = recipe, loaded.rows, ledger
        partitions = cut(loaded.blocks, None, workspace.partition_rows(len(loaded.meanings)))
        self._table = Trainer(partitions, workspace, ledger, before_split=True)
        self._plan = Plan(meanings_before_split(loaded), recipe.roles, self._table, loaded.table)
        self._planner = Planner(recipe, self._plan)
        self._left_out: dict[str, int] = {}
        self._notes: list[Note] = []
        self._classes: Levels | None = None

    def divide(self, supplied: Sequence[str], needs_folds: bool) -> Division:
        """The parts that are `supplied` as files of their own are not cut."""
        recipe, options = self._recipe, self._recipe.split
        self._planner.prepare()
        task = self._settle_target()
        method = options.method if options else None
        fold_method = recipe.roles.default_method() if method in (None, "hash", "column") else method
        shares = [
            0.0 if name in supplied or not options else getattr(options, name) or 0.0 for name in PARTS[1:]
        ]
        method = method if any(shares) or method == "column" else None
        wanted = {method, fold_method if needs_folds else None}
        found = self._gather(self._key_makers(wanted, task))
        size = len(self._table)
        keys = Keys(size, found.get("classes"), found.get("numbers"), found.get("units"), found.get("times"))
        parts = found.get("parts", np.full(size, TRAIN, np.uint8))
        if method == "column":
            self._check_given(parts, supplied)
        elif method and options:
            used = Keys(size, units=found.pop("hashes")) if method == "hash" else keys
            parts, notes = split(method, used, shares[0], shares[1], options.seed, self._gap())
            self._notes += notes
            self._leave_out("in the gap", int(np.count_nonzero(parts == LEFT_OUT)))
        splittable = np.zeros(self._rows, bool)
        for partition in self._table.partitions:
            splittable[partition.rows()] = True
        every = np.full(self._rows, LEFT_OUT, np.uint8)
        every[splittable] = parts
        self._table.close()
        binary = self._classes is not None and len(self._classes) <= 2
        return Division(
            every, splittable, keys, fold_method, task, binary, self._table.tally, self._left_out, self._notes
        )

    def _settle_target(self) -> Task | None:
        """Drop the rows with no target, and see whether it holds classes."""
        if (target := self._plan.target) is None:
            return None
        task, kind = self._recipe.task, target.kind
        if kind in ("date", "other"):
            raise RecipeError(
                f"the target {quoted(target.name)} must hold numbers or classes", at=self._recipe.at("target")
            )
        as_number = task == "number" or (task is None and kind == "number")
        slot = self._plan.graph.view(target, "number" if as_number else "level")
        kept, distinct = zip(
            *self._table.scan(self._plan, [slot], partial(_look_at_target, slot)), strict=True
        )
        self._drop_rejects(kept)
        values = (
            pl.concat(distinct).unique().to_frame("value").sort(value_order(kind), nulls_last=True)["value"]
        )
        if as_number and (task or len(values) > 2 or len(values) < 2 or (values != values.round()).any()):
            return "number"
        self._classes = Levels(values.cast(pl.Int64).cast(pl.String) if as_number else values)
        return "classes"

    def _drop_rejects(self, kept: Sequence[NDArray[np.uint8]]) -> None:
        before, rejected = len(self._table), self._count_rejected()
        self._table.narrow(kept)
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
        if self._ledger.policy.action != "reject":
            return 0
        bad = self._ledger.rows()
        return (
            sum(int(np.isin(partition.rows(), bad).sum()) for partition in self._table.partitions)
            if len(bad)
            else 0
        )

    def _key_makers(self, methods: set[SplitMethod | None], task: Task | None) -> dict[str, "_Maker"]:
        plan, makers = self._plan, {}

        def maker(
            columns: Sequence[Column], form: Form, make: Callable[..., NDArray[Any]], why: str | None = None
        ) -> _Maker:
            return _Maker(list(columns), [plan.graph.view(column, form) for column in columns], make, why)

        if plan.target and self._classes is not None and methods & {"stratified", "group"}:
            makers["classes"] = maker([plan.target], "level", partial(_class_codes, self._classes))
        elif plan.target and "stratified" in methods:
            makers["numbers"] = maker([plan.target], "number", lambda columns: floats(columns[0]))
        if "group" in methods:
            makers["units"] = maker(plan.role("group"), "key", row_hashes)
        elif methods & {"random", "stratified"}:
            ids = {column.slot for column in plan.role("id")}
            if compared := [column for column in plan.names.every() if column.slot not in ids]:
                makers["units"] = maker(compared, "key", row_hashes)
        if "time" in methods:
            form: Form = "number" if plan.role("time")[0].kind == "number" else "date"
            makers["times"] = maker(plan.role("time"), form, _moments_in_time, "a split by time")
        if "hash" in methods:
            makers["hashes"] = maker(
                plan.role("group") or plan.role("id"), "level", _stable_hashes, "a split by hash"
            )
        if "column" in methods and self._planner.part_column:
            makers["parts"] = maker([self._planner.part_column], "text", _part_codes, "a split by column")
        return makers

    def _gather(self, makers: dict[str, "_Maker"]) -> dict[str, NDArray[Any]]:
        """One array for each key, over all the rows that are left."""
        table, found, start = self._table, {}, 0
        slots = [slot for maker in makers.values() for slot in maker.slots]
        for size, keys in table.scan(
            self._plan, slots, partial(_make_keys, makers, self._ledger.policy.action), last=True
        ):
            for name, values in keys.items():
                if name not in found:
                    found[name] = np.empty(len(table), values.dtype)
                found[name][start : start + size] = values
            start += size
        if self._ledger.policy.action != "reject" or not len(bad := self._ledger.rows()):
            return found
        good = [~np.isin(partition.rows(), bad) for partition in table.partitions]
        table.narrow([np.packbits(rows) for rows in good])
        if not len(table):
            raise DataError("every row has a bad value")
        return {name: values[np.concatenate(good)] for name, values in found.items()}

    def _check_given(self, parts: NDArray[np.uint8], supplied: Sequence[str]) -> None:
        held = [name for code, name in enumerate(PARTS) if (parts == code).any()]
        if "train" not in held:
            raise DataError("the split's column puts no row in train")
        if twice := [name for name in held if name in supplied]:
            raise DataError(f"the split's column has {twice[0]} rows, and --{twice[0]} gives that part too")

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


@dataclass
class _Maker:
    columns: list[Column]
    slots: list[Slot]
    make: Callable[[list[pl.Series]], NDArray[Any]]
    needed_by: str | None  # Given if no cell may be a gap.


def _look_at_target(slot: Slot, run: Run) -> tuple[NDArray[np.uint8], pl.Series]:
    """Which rows have a target, and its values; three numbers are enough to tell that it is no two classes."""
    target = run.values[slot]
    if target.dtype == pl.String:
        return np.packbits(mask(target.is_not_null())), target.unique().drop_nulls()
    values: Floats = floats(target)
    return np.packbits(~np.isnan(values)), pl.Series(np.unique(present(values) + 0.0)[:3])


def _make_keys(makers: dict[str, _Maker], action: str, run: Run) -> tuple[int, dict[str, NDArray[Any]]]:
    keys = {}
    for name, maker in makers.items():
        columns = [run.values[slot] for slot in maker.slots]
        keys[name] = maker.make(columns)
        if maker.needed_by is None:
            continue
        wrong = (
            keys[name] > 2 if name == "parts" else np.logical_or.reduce([mask(c.is_null()) for c in columns])
        )
        for fault in run.faults if action != "missing" else []:
            wrong = wrong & ~fault.rows
        if wrong.any():
            reason = (
                "is not train, validation or test"
                if name == "parts"
                else f"is empty, and {maker.needed_by} needs it"
            )
            hint = "fill it in, or put `drop_missing` on this column in `prepare`"
            # Blanking it would not place the row, so only --rejects can go on.
            run.faults.append(
                Fault(wrong, columns[0], maker.columns[0].name, None, reason, hint, doubt=action != "reject")
            )
    return len(run.rows), keys


def _class_codes(classes: Levels, columns: list[pl.Series]) -> NDArray[Any]:
    return classes.exact_codes(columns[0]).astype(np.min_scalar_type(len(classes)))


def _moments_in_time(columns: list[pl.Series]) -> NDArray[Any]:
    return columns[0].to_physical().fill_null(0).to_numpy()


def _stable_hashes(columns: list[pl.Series]) -> NDArray[Any]:
    joined = pl.select(pl.concat_str([pl.lit(column).fill_null("") for column in columns], separator="\x1f"))
    return stable_hash(joined.to_series())


def _part_codes(columns: list[pl.Series]) -> NDArray[Any]:
    return Levels(PARTS).exact_codes(columns[0].str.to_lowercase()).astype(np.uint8)
