"""From a plan that has learned to the records of a state, and back."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec

from prepcli.data.batch import Context
from prepcli.data.errors import PrepcliError, StateError
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column, ColumnSchema
from prepcli.data.settings import Layout
from prepcli.data.values.dates import check_format, check_zone
from prepcli.data.values.read_as import named_type
from prepcli.engine.graph import FitTask, Graph, StepNode
from prepcli.engine.paths import found_from, seen_from
from prepcli.engine.plan import Plan
from prepcli.engine.side_tables import SideTables
from prepcli.recipe.state import NOTHING, SavedState, SavedStep
from prepcli.recipe.state_file import damaged
from prepcli.steps.base import Step, TableStep
from prepcli.steps.registry import is_step, package_of, step_type


def saved_steps(plan: Plan, folder: str = ".") -> list[SavedStep]:
    """For a state that will lie in `folder`."""
    steps = {id(node.step): node.step for node in plan.step_nodes}  # One may have thousands of uses.
    written = {key: _options(seen_from(folder, step)) for key, step in steps.items()}
    return [_saved(node, written[id(node.step)]) for node in plan.step_nodes]


def restore(state: SavedState, name: str, folder: str = ".", opened: dict[Any, Any] | None = None) -> Plan:
    """The plan that a state in `folder` describes. Whatever does not fit together is a damaged state.

    Side tables are not read until it is applied, nor then if they are among those `opened` for a recipe.
    """
    for record in state.steps:
        if record.package and not (is_step(record.step) and package_of(record.step) == record.package):
            raise StateError(
                f"the state {name} needs the step {quoted(record.step)} of the package "
                f"{quoted(record.package)}",
                hint="install that package beside prepcli",
            )
    teacher = _Saved()
    try:
        _check_meanings(state.inputs.values())
        plan = Plan(state.inputs, state.roles, teacher, "its inputs")
        plan.task, plan.tables = state.task, _SavedTables(state.read, teacher, opened)
        last = None
        for teacher.record in state.steps:
            record = teacher.record
            if not is_step(record.step):
                raise ValueError(f"there is no step {quoted(record.step)}")
            if absent := [
                column for column in record.columns + record.using if column not in plan.names.columns
            ]:
                raise ValueError(f"{record.step} takes {quoted(absent[0])}, which nothing makes")
            if last != (written := (record.step, msgspec.json.encode(record.options))):
                step = found_from(folder, msgspec.convert(record.options, step_type(record.step))).variant()
                last = written
            if step.traits.own_columns not in (None, record.columns) or not (
                step.traits.multivariate or len(record.columns) == 1
            ):
                raise ValueError(f"{record.step} has the wrong columns")
            columns = [plan.names.columns[name] for name in record.columns]
            using = [plan.names.columns[name] for name in record.using]
            plan.add(step, columns, record.section, record.alias, using=using)
        plan.end_prepare()
        if [(column.name, column.kind) for column in plan.names.every()] != list(state.outputs.items()):
            raise ValueError("its steps do not make its outputs")
    except (ValueError, msgspec.MsgspecError, PrepcliError) as error:
        raise damaged(name, getattr(error, "message", error)) from None
    return plan


class _Saved:
    """A teacher that has the answers."""

    record: SavedStep

    def start(self, plan: Plan, fit_task: FitTask) -> None:
        if (params_type := fit_task.step.params_type) is not None:
            try:
                fit_task.params = _decoder(params_type).decode(self.record.params)
                fit_task.step.check(fit_task.context, fit_task.params)
            except (ValueError, msgspec.MsgspecError) as error:
                raise ValueError(
                    f"what {self.record.step} learned of {listed(map(quoted, self.record.columns))}: {error}"
                ) from None
        fit_task.names, fit_task.done = self.record.makes, True

    def finish(self, plan: Plan) -> None:
        pass

    def change_rows(self, plan: Plan, step_nodes: Sequence[StepNode]) -> None:
        pass


class _SavedTables(SideTables):
    def __init__(self, options: Layout, teacher: _Saved, opened: dict[Any, Any] | None) -> None:
        super().__init__(options, opened)
        self._teacher = teacher

    def schemas(
        self, step: TableStep, context: Context, graph: Graph, inputs: Sequence[Column]
    ) -> dict[str, ColumnSchema]:
        saved = self._teacher.record.table
        _check_meanings(saved.values())
        if {column.name for column in step.side_columns(context, list(saved))} != saved.keys():
            raise ValueError(f"{step.name} has the types of other columns than it reads")
        return saved


def _check_meanings(schemas: Iterable[ColumnSchema]) -> None:
    for schema in schemas:
        for value, check in (
            (schema.stored, named_type),
            (schema.dates, check_format),
            (schema.timezone, check_zone),
        ):
            if value is not None:
                check(value)


def _saved(node: StepNode, options: dict[str, Any]) -> SavedStep:
    fit_task, params = node.fit_task, NOTHING
    if fit_task.step.params_type is not None:
        params = msgspec.Raw(msgspec.json.encode(fit_task.params))
        if b"null" in bytes(params):  # That is how NaN and infinity are written.
            _check_finite(fit_task, params)
    return SavedStep(
        step=node.step.name,
        package=package_of(node.step.name),
        section=fit_task.section,
        columns=[column.name for column in node.context.columns],
        using=[column.name for column in node.context.using],
        alias=node.context.alias,
        options=options,
        table=dict(node.context.table),
        params=params,
        makes=[column.name for column in node.made],
    )


def _check_finite(fit_task: FitTask, params: msgspec.Raw) -> None:
    try:
        finite = _decoder(fit_task.step.params_type).decode(params) == fit_task.params
    except msgspec.ValidationError:
        finite = False
    if not finite:
        raise fit_task.context.error("the values are too large to learn from", "take their log first")


def _options(step: Step) -> dict[str, Any]:
    return {name: value for name, value in msgspec.to_builtins(step).items() if value is not None}


@cache
def _decoder(params_type: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(params_type)
