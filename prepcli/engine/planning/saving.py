"""From a plan that has learned to the records of a state, and back."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec

from prepcli.core.columns import Column
from prepcli.core.context import Context
from prepcli.core.contract import Step, TableStep
from prepcli.core.errors import PrepcliError
from prepcli.core.settings import Layout
from prepcli.core.state import NOTHING, SavedStep, State
from prepcli.core.values.dates import check_spelling, check_zone
from prepcli.core.values.meaning import Meaning
from prepcli.core.values.storage import named_type
from prepcli.core.words import listed, quoted
from prepcli.engine.planning.graph import Graph, Lesson, Use
from prepcli.engine.planning.paths import found_from, seen_from
from prepcli.engine.planning.plan import Plan
from prepcli.engine.planning.side_tables import SideTables
from prepcli.files.states import damaged
from prepcli.steps.registry import MODULES, step_type


def saved_steps(plan: Plan, folder: str = ".") -> list[SavedStep]:
    """For a state that will lie in `folder`."""
    steps = {id(use.step): use.step for use in plan.uses}  # One may have thousands of uses.
    written = {key: _options(seen_from(folder, step)) for key, step in steps.items()}
    return [_saved(use, written[id(use.step)]) for use in plan.uses]


def restore(state: State, name: str, folder: str = ".", opened: dict[Any, Any] | None = None) -> Plan:
    """The plan that a state in `folder` describes. Whatever does not fit together is a damaged state.

    Side tables are not read until it is applied, nor then if they are among those `opened` for a recipe.
    """
    teacher = _Saved()
    try:
        _check_meanings(state.inputs.values())
        plan = Plan(state.inputs, state.roles, teacher, "its inputs")
        plan.task, plan.tables = state.task, _SavedTables(state.read, teacher, opened)
        last = None
        for teacher.record in state.steps:
            record = teacher.record
            if record.step not in MODULES:
                raise ValueError(f"there is no step {quoted(record.step)}")
            if absent := [
                column for column in record.columns + record.using if column not in plan.names.columns
            ]:
                raise ValueError(f"{record.step} takes {quoted(absent[0])}, which nothing makes")
            if last != (written := (record.step, msgspec.json.encode(record.options))):
                step = found_from(folder, msgspec.convert(record.options, step_type(record.step))).variant()
                last = written
            if step.own_columns() not in (None, record.columns) or not (
                step.joint or len(record.columns) == 1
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

    def start(self, plan: Plan, lesson: Lesson) -> None:
        if (learned_type := lesson.step.learned_type) is not None:
            try:
                lesson.learned = _decoder(learned_type).decode(self.record.learned)
                lesson.step.check(lesson.context, lesson.learned)
            except (ValueError, msgspec.MsgspecError) as error:
                raise ValueError(
                    f"what {lesson.step.name} learned of {listed(map(quoted, self.record.columns))}: {error}"
                ) from None
        lesson.names, lesson.done = self.record.makes, True

    def finish(self, plan: Plan) -> None:
        pass

    def change_rows(self, plan: Plan, uses: Sequence[Use]) -> None:
        pass


class _SavedTables(SideTables):
    def __init__(self, options: Layout, teacher: _Saved, opened: dict[Any, Any] | None) -> None:
        super().__init__(options, opened)
        self._teacher = teacher

    def meanings(
        self, step: TableStep, context: Context, graph: Graph, inputs: Sequence[Column]
    ) -> dict[str, Meaning]:
        saved = self._teacher.record.table
        _check_meanings(saved.values())
        if {column.name for column in step.side_columns(context, list(saved))} != saved.keys():
            raise ValueError(f"{step.name} has the types of other columns than it reads")
        return saved


def _check_meanings(meanings: Iterable[Meaning]) -> None:
    for meaning in meanings:
        for value, check in (
            (meaning.stored, named_type),
            (meaning.dates, check_spelling),
            (meaning.timezone, check_zone),
        ):
            if value is not None:
                check(value)


def _saved(use: Use, options: dict[str, Any]) -> SavedStep:
    lesson, learned = use.lesson, NOTHING
    if lesson.step.learned_type is not None:
        learned = msgspec.Raw(msgspec.json.encode(lesson.learned))
        if b"null" in bytes(learned):  # That is how NaN and infinity are written.
            _check_finite(lesson, learned)
    return SavedStep(
        step=use.step.name,
        section=lesson.section,
        columns=[column.name for column in use.context.columns],
        using=[column.name for column in use.context.using],
        alias=use.context.alias,
        options=options,
        table=dict(use.context.table),
        learned=learned,
        makes=[column.name for column in use.made],
    )


def _check_finite(lesson: Lesson, learned: msgspec.Raw) -> None:
    try:
        finite = _decoder(lesson.step.learned_type).decode(learned) == lesson.learned
    except msgspec.ValidationError:
        finite = False
    if not finite:
        raise lesson.context.error("the values are too large to learn from", "take their log first")


def _options(step: Step) -> dict[str, Any]:
    return {name: value for name, value in msgspec.to_builtins(step).items() if value is not None}


@cache
def _decoder(learned_type: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(learned_type)
