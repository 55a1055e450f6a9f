"""Fits a recipe's steps, in passes over train. It is given no other rows, so no fitted value can leak."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from prepcli.data.batch import CrossFit, Folds
from prepcli.data.errors import AmbiguousMarkers, DataError
from prepcli.data.schema import ColumnSchema, Slot
from prepcli.data.settings import Task
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.builder import ChangeRows, PlanBuilder, Planning
from prepcli.engine.graph import FitTask, Node, ParseNode, StepNode
from prepcli.engine.layout import KeptLayout
from prepcli.engine.markers import markers_error
from prepcli.engine.partitions import Partition
from prepcli.engine.passes import Passes
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Planner
from prepcli.engine.side_tables import SideTables
from prepcli.engine.store import Stored
from prepcli.engine.subgraph import TransformCounts
from prepcli.engine.workspace import Workspace
from prepcli.recipe.model import Recipe
from prepcli.steps.base import HistoryStep, Oversampler, RowStep, TableStep


class Fitter(Passes):
    """Fits the steps that a planner yields."""

    def __init__(
        self,
        recipe: Recipe,
        schemas: Mapping[str, ColumnSchema],
        partitions: list[Partition],
        workspace: Workspace,
        bad_value_log: BadValueLog,
        task: Task | None = None,
        binary: bool = False,
        folds: Mapping[CrossFit, Folds] | None = None,
        before_split: bool = False,
    ) -> None:
        """Only `before_split` do the row steps of `prepare` run: after it, their rows are already gone."""
        name, tables = partitions[0].origin.name, SideTables(recipe.read, recipe.opened)
        self._builder = PlanBuilder(schemas, recipe.roles, tables, name, task, binary)
        self.planner = Planner(recipe, self._builder)
        doing = "preparing" if before_split else "fitting, pass {}"
        super().__init__(self._builder.graph, partitions, workspace, bad_value_log, doing)
        self._seed, self._folds = recipe.seed, folds or {}
        self._before_split = before_split
        self._markers_error = partial(markers_error, recipe, schemas)
        self._layout = recipe.kept_plan and KeptLayout(recipe.kept_plan)
        self._by_columns = {by for step in recipe.steps() if (by := step.traits.by)}
        self._validated = 0  # How many of the plan's nodes `_validate` has seen.
        self._oversampled: list[Stored] = []  # Train's inputs, once rows have been added to it.

    def fit(self) -> Plan:
        """Fit every step of the recipe."""
        plan = self._run(self.planner.every_step())
        if self._layout:
            self._layout.check(plan)
        return plan

    def prepare(self) -> Plan:
        """The plan of the recipe's `prepare` section alone."""
        plan = self._run(self.planner.prepare())
        self.finish()
        if self._before_split:  # Only now are all rows here, so later plans take these indexes.
            nodes = (node for node in plan.step_nodes if isinstance(node.step, HistoryStep))
            plan.tables.history.update((node.number, node.context.index) for node in nodes)
        return plan

    def fit_tasks(self, tasks: Iterable[FitTask]) -> None:
        """Fit tasks that are not steps of the recipe."""
        for task in tasks:
            self.start(task)
        self.finish()

    def drop_rejected(self) -> bool:
        """Take out the rows that have been rejected so far, and return whether there were any."""
        if self._bad_value_log.policy.action != "reject" or not len(bad := self._bad_value_log.rows()):
            return False
        before = len(self)
        self.keep_rows([np.packbits(~np.isin(partition.rows(), bad)) for partition in self.partitions])
        if not len(self):
            raise DataError("every row has a bad value")
        return len(self) < before

    def close(self) -> None:
        """Free the columns that were kept between passes."""
        for layer in (layer for partition in self.partitions for layer in partition.cached):
            self._workspace.store.free(layer.stored)
        while self._oversampled:
            self._workspace.store.free(self._oversampled.pop())

    def _run(self, planning: Planning[None]) -> Plan:
        for request in planning:
            if isinstance(request, FitTask):
                self.start(request)
            elif isinstance(request, ChangeRows):
                self._change_rows(request.nodes)
            else:
                self.finish()
        return self._builder.build()

    def start(self, task: FitTask) -> None:
        if self._ran_before_split(task):
            task.done = True
            return
        context, builder = task.context, self._builder
        context.seed, context.number = self._seed, builder.node_count
        context.folds = self._folds.get(wanted) if (wanted := task.step.traits.cross_fit) else None
        context.max_values = (
            self._workspace.max_values * len(context.columns) // max(len(builder.names.columns), 1)
        )
        if isinstance(task.step, TableStep):
            builder.tables.load(task.step, context)
        if isinstance(task.step, HistoryStep) and not self._before_split:
            context.index = builder.tables.history.get(len(builder.step_nodes))
            if context.index is not None:
                task.done = True
                return
        task.earlier = self._layout and self._layout.params(task)
        try:
            super().start(task)
        except AmbiguousMarkers as error:
            raise self._markers_error(error) from None

    def _ran_before_split(self, task: FitTask) -> bool:
        return isinstance(task.step, RowStep) and task.section == "prepare" and not self._before_split

    def _change_rows(self, nodes: Sequence[StepNode]) -> None:
        if self._ran_before_split(nodes[0].fit_task):
            return
        if self._unindexed:
            self.finish()
        self._validate()
        self.finish()
        if isinstance(nodes[0].step, Oversampler):
            self._oversample(nodes[0])
            return
        counts = self.tally.counts.copy()
        kept = self.rows_to_keep(nodes)
        if self._before_split and self.drop_rejected():  # Once more, or they would count as dropped too.
            self.tally.counts = counts
            kept = self.rows_to_keep(nodes)
        self.keep_rows(kept)
        if not len(self):
            raise nodes[0].context.error("no rows are left")

    def _validate(self) -> None:
        """Run the validating steps above a row step, on all rows.

        They are meant for the rows that it drops too, and `dedupe` must not keep a rejected row in place of
        a good one.
        """
        nodes = self._builder.step_nodes
        new, self._validated = nodes[self._validated :], len(nodes)
        if wanted := [
            slot
            for node in new
            if node.step.traits.validates
            and self.stored.isdisjoint(self._graph.downstream(node.output_slots))
            for slot in node.output_slots
        ]:
            tally, self.tally = (
                self.tally,
                TransformCounts(),
            )  # Nothing is stored, so a later pass does the counting.
            deque(self.scan(wanted, lambda _: None, last=True), maxlen=0)
            self.tally = tally
        if self._before_split:
            self.drop_rejected()

    def _oversample(self, node: StepNode) -> None:
        """Every step above runs first, so that it counts each row once and new rows inherit its results."""
        from prepcli.engine.oversampling import count_new_rows, oversampled

        named = self._builder.selectable_slots(self._by_columns)
        wanted = [*node.fit_task.needs, *sorted(named - set(node.output_slots))]
        counts = list(self.scan(wanted, partial(count_new_rows, node, self._workspace.store)))
        self.stored = self.stored - (set(node.inputs) - named) | set(node.output_slots)
        made = oversampled(node, self.partitions, counts, self.stored, self._workspace)
        self.close()
        self.partitions, self._size = made, sum(map(len, made))
        self._oversampled = [partition.slices[0][0].stored for partition in made]

    def _live_slots(self, running: Sequence[Node]) -> set[Slot]:
        """The slots that something after this pass may read."""
        named = self._builder.selectable_slots(self._by_columns)
        wanted = (
            named
            | self._builder.unplaced_inputs()
            | {s for task in (*self._waiting, *self._unindexed) for s in task.needs}
        )
        if not self._before_split:
            wanted |= {
                n.slot for n in self._graph.nodes if isinstance(n, ParseNode) and n.column.slot in named
            }
        made = self.stored | {slot for node in running for slot in node.output_slots}
        return self._graph.upstream(wanted, made)[1] & made
