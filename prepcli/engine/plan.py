"""Adds steps to a graph one by one, and keeps track of names, order and roles.

`fit` builds a plan from a recipe, and `apply` builds the same plan from the state.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from prepcli.data import schema as schemas
from prepcli.data.batch import Context, OutputColumn, PendingOutputs
from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import Note, did_you_mean, quoted
from prepcli.data.schema import Column, ColumnSchema, Role
from prepcli.data.settings import Task
from prepcli.engine.graph import FitTask, Graph, ParseNode, StepNode
from prepcli.engine.names import Names
from prepcli.recipe.model import Roles, Section
from prepcli.steps.base import ColumnStep, Oversampler, RowStep, ShapeStep, Step, TableStep

if TYPE_CHECKING:
    from prepcli.engine.side_tables import SideTables


def refuse_target(columns: Iterable[Column]) -> None:
    """For columns that a feature is about to be made from."""
    for column in columns:
        if column.role == "target":
            raise RecipeError(
                f"the target {quoted(column.name)} cannot be mixed into a feature",
                hint="that would leak it, and new data has none; `target_encode` uses it safely",
            )


def guard_target(step: Step, columns: Sequence[Column]) -> None:
    targets = [column for column in columns if column.role == "target"]
    if not targets or not isinstance(step, ColumnStep):
        return
    if step.traits.uses_target:
        raise RecipeError(f"it cannot take the target {quoted(targets[0].name)} itself")
    if (
        (step.traits.multivariate or step.traits.shared_params)
        and step.traits.own_columns is None
        and len(targets) < len(columns)
    ):
        refuse_target(targets)


def sole_source(
    graph: Graph, inputs: Sequence[Column], target: Column, outputs: Sequence[Column]
) -> list[Note]:
    """A target that `prepare` made of one input alone is given away by what else is made of that."""
    sources = graph.upstream([target.slot])[1]
    if len(sources) != 1 or target.slot in sources:
        return []
    reached = graph.downstream(sources)
    if not any(column.role is None and column.slot in reached for column in outputs):
        return []
    name = quoted(inputs[min(sources)].name)
    return [Note(f"the target is made from {name} alone, which is also a feature; `drop` it", warning=True)]


_AT_THE_END = MAX_COLUMNS + 1


class Teacher(Protocol):
    """Where a plan's steps get what they learn."""

    def start(self, plan: "Plan", fit_task: FitTask) -> None: ...

    def finish(self, plan: "Plan") -> None:
        """Complete every lesson that has been started, if there is data to learn from."""
        ...

    def change_rows(self, plan: "Plan", step_nodes: Sequence[StepNode]) -> None: ...


class Plan:
    tables: "SideTables"  # Whoever adds the steps gives it.
    is_draft = False

    def __init__(
        self, inputs: Mapping[str, ColumnSchema], roles: Roles, teacher: Teacher, table: str = "the data"
    ) -> None:
        self.inputs = [
            Column(name, schema, slot, (slot,)) for slot, (name, schema) in enumerate(inputs.items())
        ]
        self.graph = Graph(len(inputs))
        self.names = Names(self.inputs, table, self.settle)
        self.step_nodes: list[StepNode] = []
        self.task: Task | None = None
        self.binary = False
        # By the recipe's word for each, as `prepare` left it.
        self.roles: dict[tuple[Role, str], Column] = {}
        self.target: Column | None = None  # As it stands.
        self.prepared: dict[str, Column] | None = None  # The columns as `prepare` left them.
        self.absent_roles = roles.pairs()
        self.adding: list[StepNode] = []  # Those of the step that is being added.
        self._teacher = teacher
        self.unnamed: list[StepNode] = []  # Those whose outputs wait for what they learn.
        self._give_roles()

    def role(self, role: Role) -> list[Column]:
        return [column for (held, _), column in self.roles.items() if held == role]

    def add(
        self,
        step: Step,
        columns: Sequence[Column],
        section: Section,
        alias: str | None = None,
        at: str | None = None,
        using: Sequence[Column] = (),
    ) -> list[StepNode]:
        if section != "prepare":
            self.end_prepare()
        groups = [list(columns)] if step.traits.multivariate else [[column] for column in columns]
        pooled = step.traits.shared_params and len(columns) > 1
        shared = self._use(step, columns, section, alias, at, using).fit_task if pooled else None
        step_nodes = self.adding = []
        for group in groups:
            step_node = self._use(step, group, section, alias, at, using)
            step_node.fit_task = shared or step_node.fit_task
            outputs = step.outputs(step_node.context) if isinstance(step, ColumnStep) else None
            if not (shared and step_nodes):
                self._teacher.start(self, step_node.fit_task)
            self.step_nodes.append(step_node)
            step_nodes.append(step_node)
            if outputs is not None:
                self.graph.nodes.append(step_node)
                self._make(step_node, outputs)
            elif isinstance(step, ShapeStep):
                self._reshape(step_node, step)
            elif isinstance(step, Oversampler):
                self._renew(step_node)
        if isinstance(step, RowStep):
            self._teacher.change_rows(self, step_nodes)
        self._give_roles()
        self.adding = []
        return step_nodes

    def checked(self) -> list[Column]:
        """The results of steps that look for bad values, and that no output is made from."""
        found = [
            c for step_node in self.step_nodes if step_node.step.traits.validates for c in step_node.made
        ]
        if not found:
            return []
        nodes, _ = self.graph.upstream(column.slot for column in self.names.columns.values())
        reached = {slot for node in nodes for slot in node.fills}
        return [column for column in found if column.slot not in reached]

    def end_prepare(self) -> None:
        if self.prepared is None:
            self.prepared = dict(self.names.columns)

    def settle(self) -> None:
        """Learn all that can be learned, and name the columns that waited for it."""
        self._teacher.finish(self)
        if self.unnamed and all(step_node.fit_task.done for step_node in self.unnamed):
            waiting, self.unnamed = self.unnamed, []
            self.names.stems.clear()
            for step_node in waiting:
                assert isinstance(step_node.step, ColumnStep)
                try:
                    self.place(
                        step_node, step_node.step.fitted_outputs(step_node.context, step_node.fit_task.params)
                    )
                except RecipeError as error:
                    raise RecipeError(
                        f"{step_node.step.name}: {error.message}", at=step_node.fit_task.at, hint=error.hint
                    ) from None

    def _use(
        self,
        step: Step,
        columns: Sequence[Column],
        section: Section,
        alias: str | None,
        at: str | None,
        using: Sequence[Column],
    ) -> StepNode:
        names = [alias.replace("$column", column.name) if alias else column.name for column in columns]
        alias = alias if alias is None or len(names) != 1 else names[0]
        # A step on the target may have made more classes of two.
        binary = self.binary and step.traits.uses_target and self.target in self.role("target")
        context = Context(step.name, columns, names, alias, using, task=self.task, binary=binary)
        if (
            step.traits.uses_target
            and not self.target
            and all(role != "target" for role, _ in self.absent_roles)
        ):
            raise RecipeError("it needs a `target`", hint="name one at the top of the recipe")
        guard_target(step, columns)
        refuse_target(using)
        context.is_sure = not (self.is_draft and self.names.stems)
        context.time = self._time() if step.traits.uses_time else None
        if isinstance(step, TableStep):
            context.table = self.tables.schemas(step, context, self.graph, self.inputs)
        context.prepared = step.prepared(context)
        wanted = [] if isinstance(step, ShapeStep) and not step.needs_fit else step.inputs(context)
        for column, read_as in wanted:
            if read_as == "number" and column.kind == "date":
                hint = "make numbers of it with `date_parts` or `elapsed`"
                raise RecipeError(f"it needs numbers, and {quoted(column.name)} holds dates", hint=hint)
        inputs = [self.graph.view(column, read_as, step.name) for column, read_as in wanted]
        by, by_slot, target = self._by(step), None, None
        if by:
            by_slot = self.graph.view(by, "code", step.name)
        if step.traits.uses_target and self.target:
            context.target = self.target
            target = self.graph.view(self.target, "number" if self.task == "number" else "code", step.name)
        fit_task = FitTask(step, context, inputs, by_slot, target, section, at)
        needs = inputs if by_slot is None else [*inputs, by_slot]
        return StepNode(
            len(self.step_nodes),
            fit_task,
            context,
            [column.name for column, _ in wanted],
            inputs,
            by,
            step,
            needs,
        )

    def _time(self) -> Column:
        if not (times := self.role("time")):
            raise RecipeError(
                "it needs a `time`", hint="name one at the top of the recipe, and make it first"
            )
        refuse_target(times)
        return times[0]

    def _by(self, step: Step) -> Column | None:
        if (name := step.traits.by) is None:
            return None
        columns = self.prepared or self.names.columns
        if name not in columns:
            hint = did_you_mean(name, columns) or "make it in `prepare`"
            raise RecipeError(
                f"`by` names {quoted(name)}, which is not a column as `prepare` leaves them", hint=hint
            )
        refuse_target([columns[name]])
        return columns[name]

    def _make(self, step_node: StepNode, outputs: list[OutputColumn] | PendingOutputs) -> None:
        step, context = step_node.step, step_node.context
        assert isinstance(step, ColumnStep)
        made = [] if isinstance(outputs, PendingOutputs) else outputs
        if context.alias is None and not (made and all(each.side for each in made)):
            names = {each.name for each in made}
            for column in context.columns:
                in_place = column.name in names
                if self._stays(step_node, column, in_place) or (step.traits.keeps_sources and not in_place):
                    continue
                if in_place and column.role != "target":
                    refuse_target(context.columns)
                self.names.remove(column.name, f"{step.name} made other columns of it; `as` would keep it")
        # Noted now, as a later step may take a source away before the outputs have names.
        step_node.spared = self.names.columns.keys() & [column.name for column in context.columns]
        if not isinstance(outputs, PendingOutputs):
            self.place(step_node, outputs)
            return
        self.names.touch(outputs.stem)
        self.unnamed.append(step_node)
        self.names.expect(outputs, loose=step.traits.multivariate)
        if step.traits.multivariate or step_node.fit_task.done:
            self.settle()

    def _stays(self, step_node: StepNode, column: Column, in_place: bool) -> bool:
        """What is made from an id, group or time is a feature, and stands beside it."""
        if column.role in (None, "target"):
            return False
        assert isinstance(step_node.step, ColumnStep)
        return not (
            in_place and (step_node.step.traits.keeps_role or step_node.fit_task.section == "prepare")
        )

    def place(self, step_node: StepNode, made: list[OutputColumn]) -> None:
        """Give a use's outputs their names, slots and positions."""
        sources = step_node.context.columns
        from_target = any(column.role == "target" for column in sources)
        for index, each in enumerate(made):
            source = None if each.source is None else sources[each.source]
            if (
                source
                and source.role
                and each.name == source.name
                and step_node.context.alias is None
                and self._stays(step_node, source, True)
            ):
                made[index] = each._replace(name=f"{each.name}_{step_node.step.name}")
        names = step_node.fit_task.names or self.names.free_names(made)
        if len(names) != len(made):
            raise RecipeError(f"it makes {len(made)} columns, not {len(names)}")
        standing = set(step_node.spared)
        for index, (each, name) in enumerate(zip(made, names, strict=True)):
            source = None if each.source is None else sources[each.source]
            role: Role | None = "target" if from_target else None
            position: tuple[int, ...]
            if source is None:
                position = (_AT_THE_END, step_node.number, index)
            elif name == source.name:
                position, role = source.position, source.role or role
            else:
                stays = each.side or source.name in standing
                position = (*source.position, step_node.number if stays else -1, index)
            schema = each.schema or schemas.output_schema(each.kind)
            mended = step_node.step.traits.preserves_units and not each.side
            cycle = each.cycle or (source.cycle if source and mended else None)
            column = Column(
                name,
                schema,
                self.graph.new_slot(),
                position,
                role,
                each.schema is None,
                each.numeric,
                cycle,
            )
            self.names.add(column)
            if step_node.fit_task.section != "prepare":
                self.names.claimed.add(column.slot)
            standing.add(name)
            step_node.makes(column)
            step_node.chain += [] if each.side else [column]
            if source and name == source.name:
                self._follow(source, column)

    def _renew(self, step_node: StepNode) -> None:
        """Give a row maker's columns slots of their own. They are plain copies but for train's new rows."""
        if (
            not step_node.context.columns
            and step_node.step.traits.own_columns is None
            and step_node.context.is_sure
        ):
            raise RecipeError("it finds no number column to vary", hint="encode some first, or choose them")
        number = schemas.output_schema("number")
        for column, view in zip(step_node.context.columns, step_node.inputs, strict=True):
            if column.role:
                raise RecipeError(f"it cannot vary the {column.role} {quoted(column.name)}")
            new = column._replace(schema=number, slot=self.graph.new_slot(), typed=True, numeric=False)
            self.graph.nodes.append(
                ParseNode(new._replace(slot=view), "number", new.slot, step_node.step.name)
            )
            self.names.columns[column.name] = new
            if column.slot in self.names.claimed:
                self.names.claimed.add(new.slot)
            step_node.makes(new)
        step_node.chain = list(step_node.made)

    def _reshape(self, step_node: StepNode, step: ShapeStep) -> None:
        if step.needs_fit:
            self.settle()
        if step.needs_fit and not step_node.fit_task.done:
            step_node.chain = list(step_node.context.columns)
            return
        changes = step.reshape(
            step_node.context, step_node.fit_task.params, self.names.every() if step.traits.sees_all else []
        )
        changed = [self.names.columns[name] for name in changes]
        for name, new in changes.items():
            self.names.remove(name, f"{step.name} " + (f"made it {quoted(new)}" if new else "took it out"))
        for column in changed:
            if new := changes[column.name]:
                self.names.add(column._replace(name=new))
                self._follow(column, self.names.columns[new])
        kept = (changes.get(column.name, column.name) for column in step_node.context.columns)
        step_node.chain = [self.names.columns[name] for name in kept if name]

    def _follow(self, old: Column, new: Column) -> None:
        if old.role is None:
            return
        if self.target and self.target.slot == old.slot:
            self.target = new
        if self.prepared is None:
            self.roles = {key: new if held.slot == old.slot else held for key, held in self.roles.items()}

    def _give_roles(self) -> None:
        """A role goes to the first column that has its name, up to the end of `prepare`."""
        if self.prepared is not None:
            return
        columns = self.names.columns
        for role, name in [pair for pair in self.absent_roles if pair[1] in columns]:
            self.absent_roles.remove((role, name))
            columns[name] = self.roles[role, name] = columns[name]._replace(role=columns[name].role or role)
            if role == "target":
                self.target = columns[name]
                made = self.graph.downstream([self.target.slot])
                columns.update(
                    {c.name: c._replace(role="target") for c in columns.values() if c.slot in made}
                )
