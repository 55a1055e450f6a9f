"""Adds steps to a graph one by one, and keeps track of names, order and roles.

`fit` builds a plan from a recipe, and `apply` builds the same plan from the state.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from prepcli.core.columns import Column, Role
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import ColumnStep, RowMaker, RowStep, ShapeStep, Step, TableStep
from prepcli.core.errors import RecipeError
from prepcli.core.limits import MAX_COLUMNS
from prepcli.core.recipe import Roles, Section
from prepcli.core.settings import Task
from prepcli.core.values import meaning as meanings
from prepcli.core.values.meaning import Meaning
from prepcli.core.words import did_you_mean, quoted
from prepcli.engine.planning.graph import Graph, Lesson, Read, Use
from prepcli.engine.planning.leaks import guard_target, refuse_target
from prepcli.engine.planning.names import Names

if TYPE_CHECKING:
    from prepcli.engine.planning.side_tables import SideTables

_AT_THE_END = MAX_COLUMNS + 1


class Teacher(Protocol):
    """Where a plan's steps get what they learn."""

    def start(self, plan: "Plan", lesson: Lesson) -> None: ...

    def finish(self, plan: "Plan") -> None:
        """Complete every lesson that has been started, if there is data to learn from."""
        ...

    def change_rows(self, plan: "Plan", uses: Sequence[Use]) -> None: ...


class Plan:
    tables: "SideTables"  # Whoever adds the steps gives it.
    is_draft = False

    def __init__(
        self, inputs: Mapping[str, Meaning], roles: Roles, teacher: Teacher, table: str = "the data"
    ) -> None:
        self.inputs = [
            Column(name, meaning, slot, (slot,)) for slot, (name, meaning) in enumerate(inputs.items())
        ]
        self.graph = Graph(len(inputs))
        self.names = Names(self.inputs, table, self.settle)
        self.uses: list[Use] = []
        self.task: Task | None = None
        self.binary = False
        # By the recipe's word for each, as `prepare` left it.
        self.roles: dict[tuple[Role, str], Column] = {}
        self.target: Column | None = None  # As it stands.
        self.prepared: dict[str, Column] | None = None  # The columns as `prepare` left them.
        self.absent_roles = roles.pairs()
        self.adding: list[Use] = []  # Those of the step that is being added.
        self._teacher = teacher
        self.unnamed: list[Use] = []  # Those whose outputs wait for what they learn.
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
    ) -> list[Use]:
        if section != "prepare":
            self.end_prepare()
        groups = [list(columns)] if step.joint else [[column] for column in columns]
        pooled = isinstance(step, ColumnStep) and step.pooled and len(columns) > 1
        shared = self._use(step, columns, section, alias, at, using).lesson if pooled else None
        uses = self.adding = []
        for group in groups:
            use = self._use(step, group, section, alias, at, using)
            use.lesson = shared or use.lesson
            outputs = step.outputs(use.context) if isinstance(step, ColumnStep) else None
            if not (shared and uses):
                self._teacher.start(self, use.lesson)
            self.uses.append(use)
            uses.append(use)
            if outputs is not None:
                self.graph.nodes.append(use)
                self._make(use, outputs)
            elif isinstance(step, ShapeStep):
                self._reshape(use, step)
            elif isinstance(step, RowMaker):
                self._renew(use)
        if isinstance(step, RowStep):
            self._teacher.change_rows(self, uses)
        self._give_roles()
        self.adding = []
        return uses

    def checked(self) -> list[Column]:
        """The results of steps that look for bad values, and that no output is made from."""
        found = [
            c for use in self.uses if isinstance(use.step, ColumnStep) and use.step.checks for c in use.made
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
        if self.unnamed and all(use.lesson.done for use in self.unnamed):
            waiting, self.unnamed = self.unnamed, []
            self.names.stems.clear()
            for use in waiting:
                assert isinstance(use.step, ColumnStep)
                try:
                    self.place(use, use.step.learned_outputs(use.context, use.lesson.learned))
                except RecipeError as error:
                    raise RecipeError(
                        f"{use.step.name}: {error.message}", at=use.lesson.at, hint=error.hint
                    ) from None

    def _use(
        self,
        step: Step,
        columns: Sequence[Column],
        section: Section,
        alias: str | None,
        at: str | None,
        using: Sequence[Column],
    ) -> Use:
        names = [alias.replace("$column", column.name) if alias else column.name for column in columns]
        alias = alias if alias is None or len(names) != 1 else names[0]
        # A step on the target may have made more classes of two.
        binary = self.binary and step.uses_target and self.target in self.role("target")
        context = Context(step.name, columns, names, alias, using, task=self.task, binary=binary)
        if step.uses_target and not self.target and all(role != "target" for role, _ in self.absent_roles):
            raise RecipeError("it needs a `target`", hint="name one at the top of the recipe")
        guard_target(step, columns)
        refuse_target(using)
        context.is_sure = not (self.is_draft and self.names.stems)
        context.time = self._time() if step.uses_time else None
        if isinstance(step, TableStep):
            context.table = self.tables.meanings(step, context, self.graph, self.inputs)
        context.prepared = step.prepared(context)
        wanted = [] if isinstance(step, ShapeStep) and not step.learns else step.inputs(context)
        for column, form in wanted:
            if form == "number" and column.kind == "date":
                hint = "make numbers of it with `date_parts` or `elapsed`"
                raise RecipeError(f"it needs numbers, and {quoted(column.name)} holds dates", hint=hint)
        inputs = [self.graph.view(column, form, step.name) for column, form in wanted]
        by, by_slot, target = self._by(step), None, None
        if by:
            by_slot = self.graph.view(by, "code", step.name)
        if step.uses_target and self.target:
            context.target = self.target
            target = self.graph.view(self.target, "number" if self.task == "number" else "code", step.name)
        lesson = Lesson(step, context, inputs, by_slot, target, section, at)
        needs = inputs if by_slot is None else [*inputs, by_slot]
        return Use(
            len(self.uses), lesson, context, [column.name for column, _ in wanted], inputs, by, step, needs
        )

    def _time(self) -> Column:
        if not (times := self.role("time")):
            raise RecipeError(
                "it needs a `time`", hint="name one at the top of the recipe, and make it first"
            )
        refuse_target(times)
        return times[0]

    def _by(self, step: Step) -> Column | None:
        if (name := step.grouped_by) is None:
            return None
        columns = self.prepared or self.names.columns
        if name not in columns:
            hint = did_you_mean(name, columns) or "make it in `prepare`"
            raise RecipeError(
                f"`by` names {quoted(name)}, which is not a column as `prepare` leaves them", hint=hint
            )
        refuse_target([columns[name]])
        return columns[name]

    def _make(self, use: Use, outputs: list[Made] | Unknown) -> None:
        step, context = use.step, use.context
        assert isinstance(step, ColumnStep)
        made = [] if isinstance(outputs, Unknown) else outputs
        if context.alias is None and not (made and all(each.side for each in made)):
            names = {each.name for each in made}
            for column in context.columns:
                in_place = column.name in names
                if self._stays(use, column, in_place) or (step.keeps_sources and not in_place):
                    continue
                if in_place and column.role != "target":
                    refuse_target(context.columns)
                self.names.remove(column.name, f"{step.name} made other columns of it; `as` would keep it")
        # Noted now, as a later step may take a source away before the outputs have names.
        use.spared = self.names.columns.keys() & [column.name for column in context.columns]
        if not isinstance(outputs, Unknown):
            self.place(use, outputs)
            return
        self.names.touch(outputs.stem)
        self.unnamed.append(use)
        self.names.expect(outputs, loose=step.joint)
        if step.joint or use.lesson.done:
            self.settle()

    def _stays(self, use: Use, column: Column, in_place: bool) -> bool:
        """What is made from an id, group or time is a feature, and stands beside it."""
        if column.role in (None, "target"):
            return False
        assert isinstance(use.step, ColumnStep)
        return not (in_place and (use.step.keeps_role or use.lesson.section == "prepare"))

    def place(self, use: Use, made: list[Made]) -> None:
        """Give a use's outputs their names, slots and positions."""
        sources = use.context.columns
        from_target = any(column.role == "target" for column in sources)
        for index, each in enumerate(made):
            source = None if each.source is None else sources[each.source]
            if (
                source
                and source.role
                and each.name == source.name
                and use.context.alias is None
                and self._stays(use, source, True)
            ):
                made[index] = each._replace(name=f"{each.name}_{use.step.name}")
        names = use.lesson.names or self.names.free_names(made)
        if len(names) != len(made):
            raise RecipeError(f"it makes {len(made)} columns, not {len(names)}")
        standing = set(use.spared)
        for index, (each, name) in enumerate(zip(made, names, strict=True)):
            source = None if each.source is None else sources[each.source]
            role: Role | None = "target" if from_target else None
            position: tuple[int, ...]
            if source is None:
                position = (_AT_THE_END, use.number, index)
            elif name == source.name:
                position, role = source.position, source.role or role
            else:
                stays = each.side or source.name in standing
                position = (*source.position, use.number if stays else -1, index)
            meaning = each.meaning or meanings.made(each.kind)
            mended = isinstance(use.step, ColumnStep) and use.step.mends and not each.side
            cycle = each.cycle or (source.cycle if source and mended else None)
            column = Column(
                name,
                meaning,
                self.graph.new_slot(),
                position,
                role,
                each.meaning is None,
                each.numeric,
                cycle,
            )
            self.names.add(column)
            if use.lesson.section != "prepare":
                self.names.claimed.add(column.slot)
            standing.add(name)
            use.makes(column)
            use.chain += [] if each.side else [column]
            if source and name == source.name:
                self._follow(source, column)

    def _renew(self, use: Use) -> None:
        """Give a row maker's columns slots of their own. They are plain copies but for train's new rows."""
        if not use.context.columns and use.step.own_columns() is None and use.context.is_sure:
            raise RecipeError("it finds no number column to vary", hint="encode some first, or choose them")
        number = meanings.made("number")
        for column, view in zip(use.context.columns, use.inputs, strict=True):
            if column.role:
                raise RecipeError(f"it cannot vary the {column.role} {quoted(column.name)}")
            new = column._replace(meaning=number, slot=self.graph.new_slot(), typed=True, numeric=False)
            self.graph.nodes.append(Read(new._replace(slot=view), "number", new.slot, use.step.name))
            self.names.columns[column.name] = new
            if column.slot in self.names.claimed:
                self.names.claimed.add(new.slot)
            use.makes(new)
        use.chain = list(use.made)

    def _reshape(self, use: Use, step: ShapeStep) -> None:
        if step.learns:
            self.settle()
        if step.learns and not use.lesson.done:
            use.chain = list(use.context.columns)
            return
        changes = step.reshape(use.context, use.lesson.learned, self.names.every() if step.sees_all else [])
        changed = [self.names.columns[name] for name in changes]
        for name, new in changes.items():
            self.names.remove(name, f"{step.name} " + (f"made it {quoted(new)}" if new else "took it out"))
        for column in changed:
            if new := changes[column.name]:
                self.names.add(column._replace(name=new))
                self._follow(column, self.names.columns[new])
        kept = (changes.get(column.name, column.name) for column in use.context.columns)
        use.chain = [self.names.columns[name] for name in kept if name]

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
