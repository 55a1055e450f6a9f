"""The data of a fit, read and split once, on which the main job and each fold are fitted."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import Mask
from prepcli.data.batch import CrossFit
from prepcli.data.errors import DataError
from prepcli.data.schema import Column, ColumnSchema, Slot
from prepcli.data.settings import Output
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.draft import Draft
from prepcli.engine.fitter import Fitter
from prepcli.engine.loading import Loaded, load, schemas_before_split, schemas_in_train
from prepcli.engine.output import OutputCounts, OutputSpec, OutputTable, output_spec, transform_and_encode
from prepcli.engine.partitions import Partition, cut
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import TableSink
from prepcli.engine.splitter import Assignment, CrossFitFolds, Split, Splitter, inner_folds, outer_folds
from prepcli.engine.subgraph import Subgraph, TransformCounts
from prepcli.engine.transform import match_input_columns, read_blocks
from prepcli.engine.workspace import Workspace
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.split.keys import Keys
from prepcli.split.methods import LEFT_OUT, SPLITS, TRAIN
from prepcli.steps.base import HistoryStep, task_rows


class Job(NamedTuple):
    """One fit: the main one, or a fold's."""

    prefix: str  # Such as "fold-1/".
    assignment: Assignment
    cross_fit: dict[CrossFit, CrossFitFolds]


class FittedJob(NamedTuple):
    plan: Plan
    fitter: Fitter
    rows: Mask  # Train's among all that were read, before any step drops or adds some.

    def spec(self, sink: TableSink) -> OutputSpec:
        """For the fitter's partitions, which hold the train rows as the steps have left them."""
        return output_spec(
            self.plan, sink.columns(self.plan.outputs), sink.format, training=True, ready=self.fitter.stored
        )


class Dataset:
    split: Split  # Set by `make_jobs`.

    def __init__(
        self,
        recipe: Recipe,
        sources: Sequence[Source],
        workspace: Workspace,
        bad_value_log: BadValueLog,
        cleaning: Output | None = None,
    ) -> None:
        self.recipe, self.sources = recipe, sources
        self.workspace, self.bad_value_log = workspace, bad_value_log
        for source in sources:
            bad_value_log.reject_broken_lines(source)
        self.loaded = load(recipe, sources, workspace, bad_value_log.policy.action == "reject", cleaning)
        self._indexed = schemas_before_split(self.loaded)  # How the rows of the history were read.
        self._cross_fits = {wanted for step in recipe.steps() if (wanted := step.traits.cross_fit)}

    def make_jobs(self, supplied: Sequence[str] = (), folds: int = 0, keep_keys: bool = False) -> list[Job]:
        """Split the rows, and return the main job and one for each fold.

        `keep_keys` allows other jobs to be made later, and costs some bytes a row.
        """
        splitter = Splitter(self.recipe, self.loaded, self.workspace, self.bad_value_log)
        self.split = splitter.split(supplied, needs_folds=bool(self._cross_fits or folds))
        jobs = [self.job("", self.split.assignment)]
        if folds:
            jobs += [self.job(f"fold-{number}/", own) for number, own in enumerate(self.folds(folds), 1)]
        if not keep_keys:
            self.split.keys = Keys(0)
        self.workspace.store.reserve(0)
        return jobs

    def dropped_before_split(self, plan: Plan) -> TransformCounts:
        """The counts of `prepare`'s row steps. Its others run again in each split, and are counted there."""
        counts = self.split.tally.counts
        return TransformCounts(
            Counter({k: n for k, n in counts.items() if not plan.step_nodes[k[0]].outputs})
        )

    def folds(self, count: int, rows: Mask | bool = True) -> list[Assignment]:
        """The assignment of each fold, of all the train and validation rows or of some."""
        among = replace(self.split, assignment=np.where(rows, self.split.assignment, LEFT_OUT))
        return outer_folds(among, count, self.recipe.seed)

    def job(self, prefix: str, assignment: Assignment) -> Job:
        folds = inner_folds(self.split, assignment == TRAIN, self._cross_fits, self.recipe.seed)
        return Job(prefix, assignment, folds)

    def cut(self, rows: Mask) -> list[Partition]:
        """Some of the rows that were read, as partitions."""
        size = task_rows(self.recipe.steps(), self.workspace.partition_rows(self.loaded.width))
        return cut(self.loaded.blocks, rows, size)

    def values(self, plan: Plan, wanted: Sequence[tuple[Column, ReadAs]], rows: Mask) -> list[pl.Series]:
        """Some columns of some rows. A bad value is missing here: the fit decides whether that stops it."""
        subgraph = Subgraph(plan.graph, [plan.graph.parsed_slot(*read) for read in wanted])
        plan.tables.load_all(subgraph.nodes)
        runs = [subgraph.run(partition, training=False) for partition in self.cut(rows)]
        return [pl.concat([run.column(slot) for run in runs]) for slot in subgraph.wanted]

    def with_supplied(
        self, plan: Plan, supplied: Mapping[str, Source]
    ) -> tuple[Loaded, Assignment, set[Slot]]:
        """The table with the supplied files appended, each row's split, and the inputs that a file lacks."""
        loaded = replace(self.loaded, blocks=list(self.loaded.blocks))
        codes, absent = [self.split.assignment], set[Slot]()
        for name, source in supplied.items():
            origin = match_input_columns(
                source, plan.inputs, plan.required_inputs, loaded.notes, keep_extra=False
            )
            blocks = list(read_blocks(source, origin, self.workspace, loaded.rows))
            # Naming their types keeps these blocks out of other files' partitions.
            loaded.blocks += [block._replace(types=name) for block in blocks]
            loaded.notes += source.notes
            codes.append(np.full(sum(block.size for block in blocks), SPLITS.index(name), np.uint8))
            absent |= {column.slot for column in plan.inputs} - set(origin.columns)
        return loaded, np.concatenate(codes), absent

    def fit(self, job: Job, format: Output) -> FittedJob:
        """Fit the recipe on a job's train rows. If some are rejected on the way, fit again without them."""
        log, rows = self.bad_value_log, job.assignment == TRAIN
        if log.policy.action != "reject":
            return self._fit(rows, job)
        while True:
            bad = log.rows()
            rows[bad[bad < len(rows)]] = False
            if not rows.any():
                raise DataError("every train row has a bad value")
            fitted = self._fit(rows, job)
            table = OutputTable(
                "train", fitted.spec(TableSink(format)), fitted.fitter.partitions, OutputCounts()
            )
            deque(transform_and_encode([table], None, self.workspace, log), maxlen=0)
            if len(log.rows()) == len(bad):
                return fitted
            fitted.fitter.close()

    def _index_history(self, schemas: Mapping[str, ColumnSchema]) -> None:
        """Index the earlier rows again if train reads one of their columns unlike the split did."""
        if not any(isinstance(step, HistoryStep) for step in self.recipe.steps()):
            return
        plan = Draft(self.recipe, schemas, self.loaded.table).plan
        if any(
            plan.inputs[slot].schema != self._indexed[plan.inputs[slot].name] for slot in plan.history_inputs
        ):
            every = cut(self.loaded.blocks, None, self.workspace.partition_rows(len(schemas)))
            fitter = Fitter(
                self.recipe, schemas, every, self.workspace, self.bad_value_log, before_split=True
            )
            fitter.prepare()
            fitter.close()
            self._indexed = dict(schemas)

    def _fit(self, rows: Mask, job: Job) -> FittedJob:
        partitions = [
            replace(each, folds={key: own.codes[each.rows()] for key, own in job.cross_fit.items()})
            for each in self.cut(rows)
        ]
        schemas = schemas_in_train(self.loaded, partitions, self.workspace)
        self._index_history(schemas)
        fitter = Fitter(
            self.recipe,
            schemas,
            partitions,
            self.workspace,
            self.bad_value_log,
            self.split.task,
            self.split.binary,
            {key: own.folds for key, own in job.cross_fit.items()},
        )
        return FittedJob(fitter.fit(), fitter, rows)
