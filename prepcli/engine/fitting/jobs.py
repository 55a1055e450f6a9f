"""The data of a fit, read and split once, and what can be learned from any of its train parts."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.core.arrays import Mask
from prepcli.core.batch import CrossFit
from prepcli.core.contract import task_rows
from prepcli.core.errors import DataError
from prepcli.core.recipe import Recipe
from prepcli.core.settings import Output
from prepcli.engine.fitting.crossing import Crossing, inner_folds, outer_folds
from prepcli.engine.fitting.dividing import Divider, Division
from prepcli.engine.fitting.loading import load, meanings_in_train
from prepcli.engine.fitting.training import Trainer
from prepcli.engine.planning.plan import Plan
from prepcli.engine.planning.planner import Planner
from prepcli.engine.resources.budget import SPLIT_BYTES_PER_ROW
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger
from prepcli.engine.running.partitions import Partition, cut
from prepcli.engine.running.rendering import Order, Recipient, Written, discard, outputs_of, render
from prepcli.engine.splitting.keys import Keys
from prepcli.engine.splitting.parts import TRAIN
from prepcli.files.source import Source


class Job(NamedTuple):
    """One fit: the main one, or a fold's."""

    prefix: str  # Such as "fold-1/".
    parts: NDArray[np.uint8]  # For every row that was read.
    crossings: dict[CrossFit, Crossing]


class Trained(NamedTuple):
    planner: Planner
    trainer: Trainer
    rows: Mask  # Train's among all that were read, before any step drops or adds some.

    def recipient(self, format: Output) -> Recipient:
        """For the trainer's partitions, which hold the train rows as the steps have left them."""
        plan = self.planner.plan
        return outputs_of(plan, plan.names.every(), format, training=True, ready=self.trainer.stored)


class Dataset:
    division: Division

    def __init__(
        self, recipe: Recipe, sources: Sequence[Source], workspace: Workspace, ledger: Ledger
    ) -> None:
        self.recipe, self.sources, self.workspace, self.ledger = recipe, sources, workspace, ledger
        self.loaded = load(recipe, sources, workspace, as_it_came=ledger.policy.action == "reject")
        self._seed = recipe.split.seed if recipe.split else 0
        self._fold_counts = {count for step in recipe.steps() if (count := step.cross_folds)}

    def divide(self, supplied: Sequence[str] = (), folds: int = 0, keep_keys: bool = False) -> list[Job]:
        """The main job, then one for each fold. To make other jobs later, `keep_keys`: some bytes a row."""
        self.workspace.store.make_room(self.loaded.rows * SPLIT_BYTES_PER_ROW)
        divider = Divider(self.recipe, self.loaded, self.workspace, self.ledger)
        self.division = division = divider.divide(supplied, needs_folds=bool(self._fold_counts or folds))
        jobs = [self.job("", division.parts)]
        for number, parts in enumerate(outer_folds(division, folds, self._seed) if folds else [], 1):
            jobs.append(self.job(f"fold-{number}/", parts))
        if not keep_keys:
            division.keys = Keys(0)
        self.workspace.store.make_room(0)
        return jobs

    def job(self, prefix: str, parts: NDArray[np.uint8]) -> Job:
        return Job(prefix, parts, inner_folds(self.division, parts == TRAIN, self._fold_counts, self._seed))

    def cut(self, rows: Mask) -> list[Partition]:
        size = task_rows(self.recipe.steps(), self.workspace.partition_rows(self.loaded.width))
        return cut(self.loaded.blocks, rows, size)

    def learn(self, job: Job, format: Output) -> Trained:
        """A row that is rejected on the way has been learned from, so learning starts again without it."""
        ledger, rows = self.ledger, job.parts == TRAIN
        if ledger.policy.action != "reject":
            return self._learn_from(rows, job)
        while True:
            bad = ledger.rows()
            rows[bad[bad < len(rows)]] = False
            if not rows.any():
                raise DataError("every train row has a bad value")
            trained = self._learn_from(rows, job)
            order = Order.of(trained.recipient(format), trained.trainer.partitions, self.workspace, Written())
            deque(render([order], discard, self.workspace, ledger), maxlen=0)
            if len(ledger.rows()) == len(bad):
                return trained
            trained.trainer.close()

    def _learn_from(self, rows: Mask, job: Job) -> Trained:
        recipe = self.recipe
        partitions = [
            replace(
                partition,
                folds={count: each.codes[partition.rows()] for count, each in job.crossings.items()},
            )
            for partition in self.cut(rows)
        ]
        folds = {count: crossing.folds for count, crossing in job.crossings.items()}
        by_columns = {name for step in recipe.steps() if (name := step.grouped_by)}
        trainer = Trainer(partitions, self.workspace, self.ledger, self._seed, folds, by_columns=by_columns)
        meanings = meanings_in_train(self.loaded, partitions, self.workspace)
        plan = Plan(meanings, recipe.roles, trainer, self.loaded.table)
        plan.task, plan.binary = self.division.task, self.division.binary
        planner = Planner(recipe, plan)
        planner.prepare()
        planner.rest()
        return Trained(planner, trainer, rows)
