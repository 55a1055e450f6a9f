"""Models learn the target as a recipe leaves it, and are scored on the original."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, floats
from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.contract import Invertible
from prepcli.core.errors import RecipeError
from prepcli.core.statistics.copies import row_hashes
from prepcli.core.words import quoted
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan
from prepcli.engine.running.partitions import Partition
from prepcli.insight.lineage import Lineage, can_be_undone
from prepcli.insight.values import values_of

LARGEST = 1e100  # Sums of squares stay finite.


def original_target(plan: Plan) -> Column:
    """As `prepare` left it, but for steps there that can be undone, such as `log`."""
    found = plan.role("target")[0]
    for use, source in Lineage(plan).back(found) if plan.task == "number" else ():
        if source is None or not can_be_undone(use):
            break
        found = source if isinstance(use.step, Invertible) else found
    return found


def target_outputs(plan: Plan, recipe: str) -> list[Column]:
    """Without side columns, such as an outlier flag. If `as` made a second target, the first is the one."""
    sides = {column.slot for use in plan.uses for column in use.made if column not in use.chain}
    found = [c for c in plan.names.every() if c.role == "target" and c.slot not in sides]
    if not found:
        raise RecipeError("the recipe drops its target, so there is nothing to learn", at=recipe)
    return [column for column in found if plan.target and column.slot == plan.target.slot] or found


class WayBack:
    """Undoes a number target's steps on predictions for some rows."""

    def __init__(self, plan: Plan, output: Column, rows: Sequence[Partition], recipe: str) -> None:
        self._rows = np.concatenate([partition.rows() for partition in rows])
        self._steps: list[tuple[Use, pl.Series | None]] = []
        original, column = original_target(plan), output
        for use, source in Lineage(plan).back(output):
            if column.slot == original.slot:
                break
            if source is None or not can_be_undone(use) or len(use.chain) > 1 or column.kind != "number":
                raise RecipeError(
                    f"{use.step.name} on the target {quoted(original.name)} cannot be undone, "
                    "so predictions cannot be scored on the original target",
                    at=use.lesson.at or recipe,
                    hint="use a step with an inverse, such as log or power; or make the target in `prepare`",
                )
            if isinstance(use.step, Invertible):
                self._steps.append((use, values_of(plan, [(use.by, "level")], rows)[0] if use.by else None))
            column = source

    def undone(self, predicted: Floats, learned_from: Floats) -> Floats:
        """A prediction that has no inverse, or overflows, becomes the nearest target that train had."""
        found = self._undo(predicted)
        bounded = self._undo(predicted.clip(learned_from.min(), learned_from.max()))
        return np.where(np.abs(found) < LARGEST, found, bounded)

    def _undo(self, values: Floats) -> Floats:
        for use, by in self._steps:
            assert isinstance(use.step, Invertible)
            batch = Batch([pl.Series(values, nan_to_null=True)], self._rows, use.context.prepared, by)
            with np.errstate(all="ignore"):
                values = floats(pl.Series(use.step.invert(use.lesson.learned, batch)[0]))
        return values


def original_classes(outputs: Sequence[pl.Series], truth: Integers) -> Integers:
    """For each train row, the original class that its prepared one stands for.

    That is its own, unless a step such as `rare` merged several: then the commonest of them.
    """
    rows = pl.DataFrame({"made": row_hashes(outputs), "truth": truth})
    return rows.select(pl.col("truth").mode().min().over("made")).to_series().to_numpy()
