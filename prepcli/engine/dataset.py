"""The data of a fit, read and split once, and what can be learned from any of its train parts."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.data.arrays import Mask
from prepcli.data.batch import CrossFit
from prepcli.data.errors import DataError
from prepcli.data.settings import Output
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.budget import SPLIT_BYTES_PER_ROW
from prepcli.engine.fitter import Fitter
from prepcli.engine.loading import load, schemas_in_train
from prepcli.engine.output import Order, OutputSpec, Written, discard, outputs_of, render
from prepcli.engine.partitions import Partition, cut
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Planner
from prepcli.engine.splitter import CrossFitFolds, Split, Splitter, inner_folds, outer_folds
from prepcli.engine.workspace import Workspace
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.split.keys import Keys
from prepcli.split.methods import TRAIN
from prepcli.steps.base import task_rows


class Job(NamedTuple):
    """One fit: the main one, or a fold's."""

    prefix: str  # Such as "fold-1/".
    parts: NDArray[np.uint8]  # For every row that was read.
    crossings: dict[CrossFit, CrossFitFolds]


class FittedJob(NamedTuple):
    planner: Planner
    fitter: Fitter
    rows: Mask  # Train's among all that were read, before any step drops or adds some.

    def spec(self, format: Output) -> OutputSpec:
        """For the trainer's partitions, which hold the train rows as the steps have left them."""
        plan = self.planner.plan
        return outputs_of(plan, plan.names.every(), format, training=True, ready=self.fitter.stored)


class Dataset:
    division: Split

    def __init__(
        self, recipe: Recipe, sources: Sequence[Source], workspace: Workspace, bad_value_log: BadValueLog
    ) -> None:
        self.recipe, self.sources, self.workspace, self.bad_value_log = (
            recipe,
            sources,
            workspace,
            bad_value_log,
        )
        self.loaded = load(recipe, sources, workspace, as_it_came=bad_value_log.policy.action == "reject")
        self._seed = recipe.split.seed if recipe.split else 0
        self._fold_counts = {count for step in recipe.steps() if (count := step.traits.cross_fit)}

    def divide(self, supplied: Sequence[str] = (), folds: int = 0, keep_keys: bool = False) -> list[Job]:
        """The main job, then one for each fold. To make other jobs later, `keep_keys`: some bytes a row."""
        self.workspace.store.make_room(self.loaded.rows * SPLIT_BYTES_PER_ROW)
        splitter = Splitter(self.recipe, self.loaded, self.workspace, self.bad_value_log)
        self.division = division = splitter.divide(supplied, needs_folds=bool(self._fold_counts or folds))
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

    def fit(self, job: Job, format: Output) -> FittedJob:
        """A row that is rejected on the way has been learned from, so learning starts again without it."""
        bad_value_log, rows = self.bad_value_log, job.parts == TRAIN
        if bad_value_log.policy.action != "reject":
            return self._learn_from(rows, job)
        while True:
            bad = bad_value_log.rows()
            rows[bad[bad < len(rows)]] = False
            if not rows.any():
                raise DataError("every train row has a bad value")
            trained = self._learn_from(rows, job)
            order = Order.of(trained.spec(format), trained.fitter.partitions, self.workspace, Written())
            deque(render([order], discard, self.workspace, bad_value_log), maxlen=0)
            if len(bad_value_log.rows()) == len(bad):
                return trained
            trained.fitter.close()

    def _learn_from(self, rows: Mask, job: Job) -> FittedJob:
        recipe = self.recipe
        partitions = [
            replace(
                partition,
                folds={count: each.codes[partition.rows()] for count, each in job.crossings.items()},
            )
            for partition in self.cut(rows)
        ]
        folds = {count: crossing.folds for count, crossing in job.crossings.items()}
        by_columns = {name for step in recipe.steps() if (name := step.traits.by)}
        fitter = Fitter(
            partitions, self.workspace, self.bad_value_log, self._seed, folds, by_columns=by_columns
        )
        schemas = schemas_in_train(self.loaded, partitions, self.workspace)
        plan = Plan(schemas, recipe.roles, fitter, self.loaded.table)
        plan.task, plan.binary = self.division.task, self.division.binary
        planner = Planner(recipe, plan)
        planner.prepare()
        planner.rest()
        return FittedJob(planner, fitter, rows)
