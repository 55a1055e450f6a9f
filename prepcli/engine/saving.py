"""Converts a fitted plan to the records of a state, and back."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from prepcli.data.batch import PendingOutputs
from prepcli.data.errors import PrepcliError, StateError, UsageError
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import MATRIX_SUFFIX, Column, ColumnSchema
from prepcli.data.settings import ReadOptions
from prepcli.data.values.dates import check_format, check_zone
from prepcli.data.values.month_names import check_locale
from prepcli.data.values.read_as import named_type
from prepcli.engine.builder import Placement, PlanBuilder
from prepcli.engine.graph import FitTask, StepNode
from prepcli.engine.names import DeclaredTypes
from prepcli.engine.plan import Plan
from prepcli.engine.side_tables import SideTables
from prepcli.recipe.model import Recipe
from prepcli.recipe.paths import with_relative_paths, with_resolved_paths
from prepcli.recipe.state import NOTHING, SavedState, SavedStep
from prepcli.recipe.state_file import damaged
from prepcli.steps.base import ColumnStep, Step
from prepcli.steps.registry import is_step, package_of, step_type


def saved_steps(plan: Plan, folder: str = ".") -> list[SavedStep]:
    """The records of a plan's steps, with paths relative to the state's `folder`."""
    steps = {id(node.step): node.step for node in plan.step_nodes}  # One may have thousands of nodes.
    written = {key: _options(with_relative_paths(folder, step)) for key, step in steps.items()}
    return [_saved(node, written[id(node.step)]) for node in plan.step_nodes]


def restore(
    state: SavedState,
    name: str,
    folder: str = ".",
    opened: dict[Any, Any] | None = None,
    overrides: ReadOptions | None = None,
    unpack: bool = False,
) -> Plan:
    """The plan that a state in `folder` describes. Whatever does not fit together is a damaged state.

    Side tables are not read until it is applied, nor then if they are among those `opened` for a recipe.
    `overrides` change how the inputs are parsed. With `unpack`, single columns replace each matrix.
    """
    if overrides and overrides != ReadOptions():
        state = replace(state, inputs=_overridden_inputs(state.inputs, overrides))
    for record in state.steps:
        if record.package and not (is_step(record.step) and package_of(record.step) == record.package):
            raise StateError(
                f"the state {name} needs the step {quoted(record.step)} of the package "
                f"{quoted(record.package)}",
                hint="install that package beside prepcli",
            )
    try:
        return _rebuilt(state, folder, SideTables(state.read, opened), unpack)
    except (ValueError, msgspec.MsgspecError, PrepcliError) as error:
        raise damaged(name, getattr(error, "message", error)) from None


def _overridden_inputs(inputs: Mapping[str, ColumnSchema], overrides: ReadOptions) -> dict[str, ColumnSchema]:
    """A state's schemas with the command line's `read` options. Markers add to the saved ones."""
    if overrides.types:
        raise UsageError("--types cannot change a state: `fit` decides the types")
    kinds = {name: schema.type for name, schema in inputs.items()}
    declared = DeclaredTypes(Recipe("the command line", read=overrides), kinds, "the state's inputs")
    if declared.mistakes:
        raise declared.mistakes[0]
    return {
        name: replace(
            saved,
            missing=(*(saved.missing or ()), *new.missing) if new.missing else saved.missing,
            dates=new.dates or saved.dates,
            locale=new.locale or saved.locale,
            years_from=new.years_from or saved.years_from,
            timezone=new.timezone or saved.timezone,
            same_offset=saved.same_offset and not new.timezone,
            # Train's own times had no offset, and were not converted.
            naive_times=new.naive_times
            or ("local" if new.timezone and not saved.timezone else saved.naive_times),
        )
        for (name, saved), new in zip(inputs.items(), declared.schemas.values(), strict=True)
    }


def _rebuilt(state: SavedState, folder: str, tables: SideTables, unpack: bool) -> Plan:
    _check_schemas(state.inputs.values())
    builder = PlanBuilder(state.inputs, state.roles, tables, "its inputs", state.task)
    whole: Any = None
    members: dict[str, Sequence[str]] = {}  # With `unpack`, those of each matrix.

    def columns_of(names: Sequence[str], record: SavedStep) -> list[Column]:
        if members:
            known = builder.names.columns
            names = [
                n for name in names for n in members.get(name, [name]) if n in known or name not in members
            ]
        found = list(map(builder.named, names))
        if None in found:
            raise ValueError(f"{record.step} takes {quoted(names[found.index(None)])}, which nothing makes")
        return list(filter(None, found))

    for step, records in _added_together(state.steps, folder, one_by_one=unpack):
        record = records[0]
        if step.traits.own_columns not in (None, record.columns) or not (
            step.traits.multivariate or len(record.columns) == 1
        ):
            raise ValueError(f"{record.step} has the wrong columns")
        _check_schemas(record.table.values())
        using = columns_of(record.using, record) if record.using else ()
        placement = Placement(record.section, record.alias, None, using, record.table)
        takes_members = not members.keys().isdisjoint(record.columns)
        names, index = [name for each in records for name in each.columns], -1
        for task in builder.add(step, columns_of(names, record), placement):
            if not isinstance(task, FitTask):
                continue
            index += 1
            if takes_members and not step.traits.multivariate:
                on_matrix = step.for_matrix() or step
                whole = _decoder(on_matrix.params_type).decode(record.params) if not index else whole
                task.params, task.done = on_matrix.member_params(whole, index), True
                continue
            _restore_params(task, records[index] if records[1:2] else record)
            if unpack and any(MATRIX_SUFFIX in name for name in record.makes):
                task.names = None if takes_members else _member_names(task)
                members |= {} if takes_members else {record.makes[0]: task.names or ()}
    if not unpack:
        deque(map(builder.named, state.outputs), maxlen=0)
    plan = builder.build()
    if not members and [(column.name, column.kind) for column in plan.outputs] != list(state.outputs.items()):
        raise ValueError("its steps do not make its outputs")
    return plan


def _added_together(
    records: Sequence[SavedStep], folder: str, one_by_one: bool
) -> Iterator[tuple[Step, list[SavedStep]]]:
    """Each record with its step. Those of a vectorized step that changes different columns come together."""
    for (name, _), alike in groupby(records, lambda each: (each.step, msgspec.json.encode(each.options))):
        if not is_step(name):
            raise ValueError(f"there is no step {quoted(name)}")
        first, *rest = alike
        step = with_resolved_paths(folder, msgspec.convert(first.options, step_type(name))).variant()
        traits = step.traits
        may_join = traits.vectorized and not (one_by_one or traits.shared_params or step.expanded()[1:])
        run: dict[str, SavedStep] = {}  # By column.
        for record in (first, *rest):
            joins = may_join and len(record.columns) == 1 and record.makes == record.columns
            joins = (
                joins
                and record.section == first.section != "prepare"
                and record.alias is None
                and not (record.using or record.table)
            )
            if run and (not joins or record.columns[0] in run):
                yield step, list(run.values())
                run = {}
            if joins:
                run[record.columns[0]] = record
            else:
                yield step, [record]
        if run:
            yield step, list(run.values())


def _member_names(task: FitTask) -> list[str]:
    """Those of the matrix that a restored step makes."""
    assert isinstance(task.step, ColumnStep)
    outputs = task.step.outputs(task.context)
    (matrix,) = (
        task.step.fitted_outputs(task.context, task.params)
        if isinstance(outputs, PendingOutputs)
        else outputs
    )
    return list(task.members or matrix.members or ())


def _restore_params(task: FitTask, record: SavedStep) -> None:
    if (params_type := task.step.params_type) is not None:
        try:
            task.params = _decoder(params_type).decode(record.params)
            task.step.check(task.context, task.params)
        except (ValueError, msgspec.MsgspecError) as error:
            columns = listed(map(quoted, record.columns))
            raise ValueError(f"the parameters of {record.step} on {columns}: {error}") from None
    task.names, task.members, task.done = record.makes, record.members, True


def _check_schemas(schemas: Iterable[ColumnSchema]) -> None:
    for schema in dict.fromkeys(schemas):
        for value, check in (
            (schema.stored, named_type),
            (schema.dates, check_format),
            (schema.locale, check_locale),
            (schema.timezone, check_zone),
        ):
            if value is not None:
                check(value)


def _saved(node: StepNode, options: dict[str, Any]) -> SavedStep:
    fit_task, params = node.fit_task, NOTHING
    if fit_task.step.params_type is not None:
        params = msgspec.Raw(msgspec.json.encode(fit_task.params))
        # NaN and infinity are written as null.
        if b"null" in bytes(params) and not _is_finite(msgspec.to_builtins(fit_task.params)):
            raise fit_task.context.error("the values are too large to fit on", "take their log first")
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
        makes=[column.name for column in node.outputs],
        members=list(node.outputs[0].names) if _names_matrix(node) else [],
    )


def _names_matrix(node: StepNode) -> bool:
    """Whether it makes a matrix whose names the fit gave, and may have made unique."""
    if not (node.outputs and node.outputs[0].members and isinstance(node.step, ColumnStep)):
        return False
    return isinstance(node.step.outputs(node.context), PendingOutputs)


def _is_finite(value: Any) -> bool:
    """Whether all the floats in some plain Python values are finite."""
    if not isinstance(value, dict | list | tuple):
        return not isinstance(value, float) or math.isfinite(value)
    items = value.values() if isinstance(value, dict) else value
    types = set(map(type, items))
    if types <= {float, type(None)}:
        return all(map(math.isfinite, filter(None, items)))
    return types == {str} or all(map(_is_finite, items))


def _options(step: Step) -> dict[str, Any]:
    return {name: value for name, value in msgspec.to_builtins(step).items() if value is not None}


@cache
def _decoder(params_type: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(params_type)
