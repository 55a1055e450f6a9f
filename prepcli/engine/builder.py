"""Builds a plan step by step, and keeps track of the columns' names, order and roles.

It reads no data. Its methods are generators that yield what must be fitted before they can go on, and three
plain loops consume those requests: `Fitter` fits on train, `restore` copies from a state, `Draft` skips them.
"""

from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from prepcli.data.batch import Context, OutputColumn, PendingOutputs
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import Note, did_you_mean, quoted
from prepcli.data.schema import MATRIX_SUFFIX, Column, ColumnSchema, Role, output_schema
from prepcli.data.settings import Task
from prepcli.data.values.dates import microseconds
from prepcli.engine.graph import FitTask, Graph, ParseNode, StepNode
from prepcli.engine.names import ColumnsByName
from prepcli.engine.plan import Plan
from prepcli.engine.side_tables import SideTables
from prepcli.engine.target_use import check_use_of_target, refuse_target
from prepcli.engine.unpacking import Matrices, with_few_members_apart
from prepcli.recipe.model import Roles, Section
from prepcli.recipe.paths import stem_of
from prepcli.steps.base import ColumnStep, HistoryStep, Oversampler, RowStep, ShapeStep, Step, TableStep


class FinishFitting:
    """A request to complete every `FitTask` that has been yielded so far."""


class ChangeRows(NamedTuple):
    """A request to drop or add train rows, as a row step says."""

    nodes: Sequence[StepNode]


T = TypeVar("T")
# A `FitTask` may wait until the next `FinishFitting`, so that many share one pass over the data.
Planning = Generator[FitTask | FinishFitting | ChangeRows, None, T]


class Placement(NamedTuple):
    """Where a step stands in its recipe, and what the recipe gives it besides its columns."""

    section: Section
    alias: str | None = None  # The recipe's `as`.
    at: str | None = None  # The file and line, for messages.
    using: Sequence[Column] = ()
    table: Mapping[str, ColumnSchema] | None = None  # The schemas of its side table, if a state gives them.


class _Template(NamedTuple):
    """A vectorized node that changes a feature in place. Columns that differ only in name get copies."""

    node: StepNode
    context: Context  # As it was before the fit.
    output: Column

    def node_for(self, column: Column, number: int, graph: Graph) -> StepNode:
        step, task = self.node.step, self.node.fit_task
        context = replace(self.context, columns=[column], names=[column.name], notes=[])
        inputs = [graph.parsed_slot(column, "number", context.step)]
        task = FitTask(step, context, inputs, None, task.target, task.section, task.at)
        return StepNode(number, task, context, [column.name], inputs, None, step, inputs, True)


ASSUMED_TIME = "\0time"  # Stands in for the time, of unknown type, where a recipe is checked without data.
_AT_THE_END = MAX_COLUMNS + 1


class PlanBuilder:
    def __init__(
        self,
        inputs: Mapping[str, ColumnSchema],
        roles: Roles,
        tables: SideTables,
        name: str,
        task: Task | None = None,
        binary: bool = False,
        is_draft: bool = False,
    ) -> None:
        """`name` is the data's, for messages. `binary` says that the target has at most two classes."""
        self.inputs = [Column(n, schema, slot, (slot,)) for slot, (n, schema) in enumerate(inputs.items())]
        self.graph = Graph(len(inputs))
        self.names = ColumnsByName(self.inputs, name)
        self.tables = tables
        self.step_nodes: list[StepNode] = []
        self.node_count = 0  # How many nodes there would be with no matrices. It seeds the next step.
        self.notes: list[Note] = []
        self.absent_roles = roles.pairs()  # Those whose column has not appeared yet.
        self.horizon = roles.horizon if microseconds(roles.horizon or "0", bare=1) else None
        self._task, self._binary, self._is_draft = task, binary, is_draft
        self._roles: dict[tuple[Role, str], Column] = {}
        self._target: Column | None = None
        self._prepared: dict[str, Column] | None = None  # None until `prepare` has ended.
        self._adding: list[StepNode] = []  # The nodes of the step that is being added.
        self._unnamed: list[StepNode] = []  # Those whose outputs are pending.
        self._matrices = Matrices(self.graph, self.names)
        self._give_roles()

    def build(self) -> Plan:
        """The plan of the steps that have been added so far."""
        self.end_prepare()
        return Plan(
            inputs=self.inputs,
            outputs=self.names.every(),
            graph=self.graph,
            step_nodes=tuple(self.step_nodes),
            prepared=self._prepared or {},
            roles=self._roles,
            target=self._target,
            task=self._task,
            tables=self.tables,
            notes=tuple(self.notes),
        )

    def add(self, step: Step, columns: Sequence[Column], placement: Placement) -> Planning[list[StepNode]]:
        """Add a node for each column or, if the step is multivariate, one for all of them."""
        if placement.section != "prepare":
            self.end_prepare()
        traits, on_matrix = step.traits, None
        if self._matrices:
            if placement.alias is None and any(column.members for column in columns):
                on_matrix = step.for_matrix()
            columns = self._matrices.unpacked(columns, keep_matrices=on_matrix is not None)
            placement = placement._replace(using=self._matrices.unpacked(placement.using))
        groups = [list(columns)] if traits.multivariate else [[column] for column in columns]
        is_shared = traits.shared_params and len(columns) > 1
        shared = self._node(step, columns, placement).fit_task if is_shared else None
        nodes = self._adding = []
        templates: dict[Hashable, _Template] = {}
        for part, group in product(step.expanded(), groups):
            part = on_matrix if on_matrix and any(column.members for column in group) else part
            alike = (id(part), group[0].schema, group[0][4:]) if traits.vectorized else None
            in_place: Column | None
            if template := templates.get(alike):
                node, in_place = (
                    template.node_for(group[0], len(self.step_nodes), self.graph),
                    template.output,
                )
            else:
                node = self._node(part, group, placement)
                outputs = part.outputs(node.context) if isinstance(part, ColumnStep) else None
                in_place = self._in_place(node, outputs) if outputs else None
                if in_place and node.vectorized and len(groups) > 1:
                    templates[alike] = _Template(node, replace(node.context), in_place)
            node.fit_task = shared or node.fit_task
            if not (shared and nodes):
                if self._is_draft and not template:
                    _check_options(node.fit_task)
                yield node.fit_task
            self.step_nodes.append(node)
            nodes.append(node)
            self.node_count += 1 if traits.multivariate else len(group[0].names)
            if isinstance(part, ColumnStep):
                self.graph.nodes.append(node)
                if not (in_place and self._replace_feature(node, in_place)):
                    made = part.outputs(node.context) if template or outputs is None else outputs
                    yield from self._add_outputs(node, made)
            elif isinstance(part, ShapeStep):
                yield from self._reshape(node, part)
            elif isinstance(step, Oversampler):
                self._replace_oversampled(node)
        if isinstance(step, RowStep):
            if placement.section != "prepare":  # The steps above are fitted on the rows as they are now.
                yield from self.finish_fitting()
            yield ChangeRows(nodes)
        self._give_roles()
        self._adding = []
        return nodes

    def end_prepare(self) -> None:
        if self._prepared is None:
            self._prepared = dict(self.names.columns)

    def finish_fitting(self) -> Planning[None]:
        """Have every step so far fitted, and name the pending outputs."""
        yield FinishFitting()
        if not self._unnamed or not all(node.fit_task.done for node in self._unnamed):
            return
        fitted, self._unnamed = self._unnamed, []
        self.names.pending.clear()
        for node in fitted:
            assert isinstance(node.step, ColumnStep)
            try:
                self.place(node, node.step.fitted_outputs(node.context, node.fit_task.params))
            except RecipeError as error:
                raise step_error(node.step, error, node.fit_task.at) from None

    def look_up(self, lookup: Callable[[], T]) -> Planning[T]:
        """The result of a lookup in `names`. If it could match pending outputs, those are named first."""
        self.names.missed_pending = False
        found = lookup()
        if self.names.missed_pending and not self._is_draft:
            yield from self.finish_fitting()
            found = lookup()
        while self.names.to_unpack:
            matrices, self.names.to_unpack = self.names.to_unpack, []
            self._matrices.unpacked(matrices)
            found = lookup()
        return found

    def named(self, name: str) -> Column | None:
        """The column of this name, which may have to be taken out of a matrix."""
        if matrix := name not in self.names.columns and self.names.matrix_of(name):
            self._matrices.unpacked([matrix])
        return self.names.columns.get(name)

    def selectable_slots(self, by: Iterable[str]) -> set[int]:
        """The slots of the columns that a later step can select, or name in `by`."""
        grouping = ((self._prepared or {}).get(name) for name in by)
        columns = [*self.names.columns.values(), *self._roles.values(), self._target, *grouping]
        return {column.slot for column in columns if column}

    def unplaced_inputs(self) -> set[int]:
        """The slots that steps read which have no outputs yet, and so cannot be found from any column."""
        return {slot for node in (*self._unnamed, *self._adding) for slot in node.needs}

    def shows_target(self, column: Column) -> bool:
        """Whether a column is the target, or is computed from what the target is, the time aside."""
        if self._target is None or column.role == "target":
            return column.role == "target"
        sources = self.graph.own_row_sources
        shared = sources(column.slot) & sources(self._target.slot)
        return bool(shared.difference(*(sources(time.slot) for time in self._role("time"))))

    def place(self, node: StepNode, outputs: list[OutputColumn]) -> None:
        """Give a node's outputs their names, slots and positions."""
        sources = node.context.columns
        from_target = any(c.role == "target" for c in sources) and not isinstance(node.step, HistoryStep)
        outputs = with_few_members_apart(outputs, node, from_target)
        for index, each in enumerate(outputs):
            source = None if each.source is None else sources[each.source]
            if source and each.name == source.name and node.context.alias is None:  # noqa: SIM102
                if _keeps_role_column(node, source, in_place=True):
                    outputs[index] = each._replace(name=f"{each.name}_{node.step.name}")
        names = node.fit_task.names or self.names.unique_names(outputs)
        if len(names) != len(outputs):
            raise RecipeError(f"it makes {len(outputs)} columns, not {len(names)}")
        in_table = set(node.kept_sources)
        for index, (each, name) in enumerate(zip(outputs, names, strict=True)):
            source = None if each.source is None else sources[each.source]
            role: Role | None = "target" if from_target else None
            position: tuple[int, ...]
            if source is None:
                position = (_AT_THE_END, node.number, index)
            elif name == source.name:
                position, role = source.position, source.role or role
            else:  # -1 puts it where its removed source was, before earlier additions such as indicators.
                follows_source = each.leaves_chain or source.name in in_table
                position = (*source.position, node.number if follows_source else -1, index)
            same_units = node.step.traits.preserves_units and not each.leaves_chain
            cycle = each.cycle or (source.cycle if source and same_units else None)
            schema, slot = each.schema or output_schema(each.kind), self.graph.new_slot()
            column = Column(name, schema, slot, position, role, each.schema is None, each.numeric, cycle)
            if each.members is not None:
                column = column._replace(members=self._matrices.members(each, source, node.fit_task))
            self.names.add(column)
            if node.fit_task.section != "prepare":
                self.names.selected.add(slot)
            in_table.add(name)
            node.add_output(column)
            node.chain += [] if each.leaves_chain else [column]
            if source and name == source.name:
                self._move_role(source, column)

    def _node(self, step: Step, columns: Sequence[Column], placement: Placement) -> StepNode:
        traits, alias, using = step.traits, placement.alias, placement.using
        names = [alias.replace("$column", column.name) if alias else column.name for column in columns]
        alias = alias if alias is None or len(names) != 1 else names[0]
        # A step may have turned a binary target into one with more classes.
        binary = self._binary and traits.uses_target and self._target in self._role("target")
        context = Context(step.name, columns, names, alias, using, task=self._task, binary=binary)
        if traits.uses_target and not self._target and "target" not in dict(self.absent_roles):
            raise RecipeError("it needs a `target`", hint="name one at the top of the recipe")
        if len(columns) != 1 or columns[0].role or using:
            check_use_of_target(step, columns)
            refuse_target(using)
        context.columns_known = not (self._is_draft and self.names.pending)
        context.time = self._time() if traits.uses_time else None
        if isinstance(step, HistoryStep):
            context.keys, context.ids = list(map(self._key, traits.keys)), self._role("id")
            context.horizon = self.horizon if self.shows_target(context.column) else None
        if isinstance(step, TableStep):
            times = [name for role, name in (*self._roles, *self.absent_roles) if role == "time"]
            context.has_time, context.table_name = times not in ([], [ASSUMED_TIME]), stem_of(step.file)
            context.table = self.tables.schemas(step, context, self.graph, self.inputs, placement.table)
        context.prepared = step.prepared(context)
        wanted = [] if isinstance(step, ShapeStep) and not step.needs_fit else step.inputs(context)
        for column, read_as in step.history_inputs(context) if isinstance(step, HistoryStep) else wanted:
            if read_as == "number" and column.kind == "date":
                hint = "make numbers of it with `date_parts` or `elapsed`"
                raise RecipeError(f"it needs numbers, and {quoted(column.name)} holds dates", hint=hint)
        inputs = [self.graph.parsed_slot(column, read_as, step.name) for column, read_as in wanted]
        by, target = self._by(step), None
        by_slot = self.graph.parsed_slot(by, "code", step.name) if by else None
        if traits.uses_target and self._target:
            context.target = self._target
            target = self.graph.parsed_slot(
                self._target, "number" if self._task == "number" else "code", step.name
            )
        task = FitTask(step, context, inputs, by_slot, target, placement.section, placement.at)
        if isinstance(step, HistoryStep):
            task.inputs = [self.graph.parsed_slot(*read, step.name) for read in step.history_inputs(context)]
        needs = inputs if by_slot is None else [*inputs, by_slot]
        sources = [column.name for column, _ in wanted]
        is_vectorized = traits.vectorized and by is None and [read_as for _, read_as in wanted] == ["number"]
        is_vectorized = is_vectorized and context.column.role != "target" and not context.column.members
        return StepNode(len(self.step_nodes), task, context, sources, inputs, by, step, needs, is_vectorized)

    def _role(self, role: Role) -> list[Column]:
        return [column for (own, _), column in self._roles.items() if own == role]

    def _time(self) -> Column:
        if not (times := self._role("time")):
            if name := dict(self.absent_roles).get("time"):
                hint = self.names.unknown(name, None).hint
                raise RecipeError(f"the `time` column {quoted(name)} is not in the table here", hint=hint)
            hint = "name one at the top of the recipe, and make it first"
            raise RecipeError("it needs a `time`", hint=hint)
        refuse_target(times)
        return times[0]

    def _key(self, name: str) -> Column:
        if name not in self.names.columns:
            error = self.names.unknown(name, None)
            raise RecipeError(f"`by`: {error.message}", hint=error.hint)
        refuse_target([self.names.columns[name]])
        return self.names.columns[name]

    def _by(self, step: Step) -> Column | None:
        if (name := step.traits.by) is None:
            return None
        columns = self._prepared or self.names.columns
        if name not in columns:
            hint = did_you_mean(name, columns) or "make it in `prepare`"
            raise RecipeError(
                f"`by` names {quoted(name)}, which is not a column as `prepare` leaves them", hint=hint
            )
        refuse_target([columns[name]])
        return columns[name]

    def _name_pending(self, names: Iterable[str]) -> Planning[None]:
        """Before columns of these names come or go, name any pending outputs that might collide with them."""
        if any(map(self.names.pending_for, names)):
            yield from self.finish_fitting()

    def _in_place(self, node: StepNode, outputs: list[OutputColumn] | PendingOutputs) -> Column | None:
        """The output, but for its slot, if the node only changes one feature and keeps its name."""
        context = node.context
        if isinstance(outputs, PendingOutputs) or len(outputs) != 1 or len(context.columns) != 1:
            return None
        name, kind, index, leaves_chain, from_category, schema, numeric, cycle, members = outputs[0]
        source = context.columns[0]
        if (name, index, context.alias, source.role, members) != (source.name, 0, None, None, None) or (
            leaves_chain or from_category or source.members
        ):
            return None
        cycle = cycle or (source.cycle if node.step.traits.preserves_units else None)
        return Column(name, schema or output_schema(kind), -1, (), None, schema is None, numeric, cycle)

    def _replace_feature(self, node: StepNode, like: Column) -> bool:
        """A quick `_add_outputs` for a node that is `_in_place`, unless its name may have to change."""
        source, names, task = node.context.columns[0], self.names, node.fit_task
        name = source.name
        if task.names not in (None, [name]) or (names.pending and names.pending_for(name)):
            return False
        slot = self.graph.new_slot()
        del names.columns[name]
        names.columns[name] = column = Column._make((name, like.schema, slot, source.position, *like[4:]))
        if task.section != "prepare":
            names.selected.add(slot)
        node.add_output(column)
        node.chain.append(column)
        return True

    def _add_outputs(self, node: StepNode, outputs: list[OutputColumn] | PendingOutputs) -> Planning[None]:
        step, sources = node.step, node.context.columns
        known = [] if isinstance(outputs, PendingOutputs) else outputs
        # The prefix of a new matrix is no column's name.
        is_new_matrix = len(known) == 1 and known[0].members is not None and not sources[0].members
        names = {each.name + MATRIX_SUFFIX * is_new_matrix for each in known}
        if node.context.alias is None and not (known and all(each.leaves_chain for each in known)):
            for column in sources:
                in_place = column.name in names
                if _keeps_role_column(node, column, in_place) or (step.traits.keeps_sources and not in_place):
                    continue
                if in_place and column.role != "target":
                    refuse_target(sources)
                yield from self._name_pending([column.name])
                self.names.remove(column.name, f"{step.name} made other columns of it; `as` would keep it")
        # Noted now, as a later step may take a source away before the outputs have names.
        node.kept_sources = self.names.columns.keys() & [column.name for column in sources]
        if not isinstance(outputs, PendingOutputs):
            yield from self._name_pending(names)
            self.place(node, outputs)
            return
        yield from self._name_pending([outputs.prefix])
        self._unnamed.append(node)
        self.names.expect(outputs, any_suffix=step.traits.multivariate)
        if step.traits.multivariate or node.fit_task.done:
            yield from self.finish_fitting()

    def _replace_oversampled(self, node: StepNode) -> None:
        """Give an oversampler's columns new slots. Only in train's new rows do their values differ."""
        if not node.context.columns and node.step.traits.own_columns is None and node.context.columns_known:
            raise RecipeError("it finds no number column to vary", hint="encode some first, or choose them")
        number = output_schema("number")
        for column, view in zip(node.context.columns, node.inputs, strict=True):
            if column.role:
                raise RecipeError(f"it cannot vary the {column.role} {quoted(column.name)}")
            new = column._replace(schema=number, slot=self.graph.new_slot(), typed=True, numeric=False)
            self.graph.nodes.append(ParseNode(new._replace(slot=view), "number", new.slot, node.step.name))
            self.names.columns[column.name] = new
            if column.slot in self.names.selected:
                self.names.selected.add(new.slot)
            node.add_output(new)
        node.chain = list(node.outputs)

    def _reshape(self, node: StepNode, step: ShapeStep) -> Planning[None]:
        if step.needs_fit:
            yield from self.finish_fitting()
            if not node.fit_task.done:  # A draft fits nothing, so it cannot know which are dropped.
                node.chain = list(node.context.columns)
                return
        every = (yield from self.look_up(self.names.every)) if step.traits.changes_other_columns else []
        changes = step.reshape(node.context, node.fit_task.params, every)
        if members := changes.keys() - self.names.columns.keys():
            self._matrices.drop_members(members)
            changes = {name: new for name, new in changes.items() if name not in members}
        yield from self._name_pending([*changes, *filter(None, changes.values())])
        changed = [self.names.columns[name] for name in changes]
        for name, new in changes.items():
            self.names.remove(name, f"{step.name} " + (f"made it {quoted(new)}" if new else "took it out"))
        for column in changed:
            if new := changes[column.name]:
                self.names.add(column._replace(name=new))
                self._move_role(column, self.names.columns[new])
        kept = (changes.get(column.name, column.name) for column in node.context.columns)
        node.chain = [self.names.columns[name] for name in kept if name in self.names.columns]

    def _move_role(self, old: Column, new: Column) -> None:
        if old.role is None:
            return
        if self._target and self._target.slot == old.slot:
            self._target = new
        if self._prepared is None:
            self._roles = {key: new if own.slot == old.slot else own for key, own in self._roles.items()}

    def _give_roles(self) -> None:
        """A role goes to the first column that has its name, up to the end of `prepare`."""
        if self._prepared is not None:
            return
        columns = self.names.columns
        for role, name in [pair for pair in self.absent_roles if pair[1] in columns]:
            self.absent_roles.remove((role, name))
            columns[name] = self._roles[role, name] = columns[name]._replace(role=columns[name].role or role)
            if role == "target":
                self._target = columns[name]
                made = self.graph.downstream([self._target.slot])
                columns |= {c.name: c._replace(role="target") for c in columns.values() if c.slot in made}


def _check_options(task: FitTask) -> None:
    """A step that needs no data, such as `ordinal`, finds the mistakes in its options when it is fitted."""
    if not task.step.needs_fit and not isinstance(task.step, RowStep):
        with suppress(DataError, StopIteration):
            next(task.step.fit(task.context))


def step_error(step: Step, error: RecipeError, at: str | None) -> RecipeError:
    """The same error, with the name of the step and its place in the recipe."""
    return RecipeError(f"{step.name}: {error.message}", at=at, hint=error.hint)


def _keeps_role_column(node: StepNode, column: Column, in_place: bool) -> bool:
    """Whether a column is an id, group or time that stays. What is made from it is a feature beside it."""
    if column.role in (None, "target"):
        return False
    return not (in_place and (node.step.traits.keeps_role or node.fit_task.section == "prepare"))
