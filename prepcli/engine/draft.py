"""Plans a recipe without fitting it, to find all of its mistakes and what it needs of each input."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from prepcli.data.batch import OutputColumn, PendingOutputs
from prepcli.data.errors import RecipeError
from prepcli.data.schema import MARKERS, Column, ColumnSchema, Slot, output_schema
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.builder import ASSUMED_TIME, PlanBuilder, Planning
from prepcli.engine.graph import ParseNode
from prepcli.engine.planner import Planner
from prepcli.engine.side_tables import SideTables
from prepcli.recipe.model import Item, Recipe, Roles, Section
from prepcli.steps.base import ColumnStep, HistoryStep, ShapeStep, TableStep

_MOST_DENSE = 1_000  # Up to this many pending outputs count in full, whether or not they stay a matrix.
_SPARSE_WIDTH = 256  # What a sparse matrix counts as.


class Draft(Planner):
    """A name that could be one of some step's pending outputs is taken to exist."""

    def __init__(
        self,
        recipe: Recipe,
        inputs: Mapping[str, ColumnSchema] | None,
        name: str,
        sampled: bool = False,
        placeholders: bool = False,
    ) -> None:
        """With no `inputs`, every unknown name is taken for one, and is listed in `assumed_inputs`.

        If the types are `sampled`, a selection by type may yet take or leave any input. With `placeholders`,
        one column, such as `city_*`, stands for a step's pending outputs, so that its chain goes on.
        """
        self.assumed_inputs: list[str] | None = None
        if inputs is None:  # The real target and time may be made in `prepare`.
            recipe = replace(recipe, roles=Roles(target="\0target", time=ASSUMED_TIME))
            inputs = dict.fromkeys(["\0", "\0target"], ColumnSchema("number")) | {
                ASSUMED_TIME: ColumnSchema("other")
            }
            self.assumed_inputs = []
        tables = SideTables(recipe.read, recipe.opened)
        super().__init__(recipe, PlanBuilder(inputs, recipe.roles, tables, name, is_draft=True))
        self.scope, self.names = self, self.builder.names
        self.mistakes: list[RecipeError] = []
        self._sampled, self._placeholders, self._selected_by_type = sampled, placeholders, False
        deque(self.every_step(), maxlen=0)
        self.scope = self.names  # A reference to itself would keep a wide plan in memory.
        self.plan = self.builder.build()
        if self.assumed_inputs is None:
            self.mistakes += recipe.expect_mistakes(inputs, typed=False)

    def holds_for(self, inputs: Mapping[str, ColumnSchema]) -> bool:
        """Whether a draft that is sure of these inputs would be the same."""
        own = [(column.name, column.schema) for column in self.plan.inputs]
        return not self._selected_by_type and own == list(inputs.items())

    def width(self) -> int:
        """About how many columns are in memory at once."""
        expected = sum(
            outputs.expected_count for outputs in self.names.pending.values() if outputs.expected_count > 16
        )
        if expected > _MOST_DENSE and self._stays_sparse():
            expected = _SPARSE_WIDTH
        made = max((len(node.outputs) for node in self.plan.step_nodes), default=0)
        return max(len(self.plan.inputs), expected, made)

    def _stays_sparse(self) -> bool:
        """Whether no step needs single columns of any pending outputs."""
        inputs = {column.name: column.schema for column in self.plan.inputs}
        nodes = Draft(self.recipe, inputs, "", placeholders=True).plan.step_nodes
        return not any(
            column.position == (-1,)
            or (column.name.endswith("*") and (node.context.alias or not node.step.for_matrix()))
            for node in nodes
            for column in (*node.context.columns, *node.context.using)
        )

    def direct_reads(self) -> dict[str, set[ReadAs]]:
        """The ways in which each input itself is read. "csv" stands for being written as it came."""
        reads: dict[Slot, set[ReadAs]] = defaultdict(set)
        for node in self.plan.graph.nodes:
            if isinstance(node, ParseNode):
                reads[node.column.slot].add(node.read_as)
        for column in self.plan.outputs:
            reads[column.slot].add("csv")
        return {column.name: reads[column.slot] for column in self.plan.inputs}

    def unused(self) -> set[str]:
        """The columns that `prepare` leaves, and that are dropped before any step reads them."""
        later = [node for node in self.plan.step_nodes if node.fit_task.section != "prepare"]
        if not any(isinstance(node.step, ShapeStep) for node in later):
            return set()
        names = {column.slot: name for name, column in self.plan.prepared.items()}
        wanted = [*(column.slot for column in self.plan.outputs), *(s for node in later for s in node.needs)]
        return {names[slot] for slot in names.keys() - self.plan.graph.upstream(wanted, names)[1]}

    @cached_property
    def needs(self) -> dict[str, set[ReadAs]]:
        """What steps need each input as, looking through those that only fill or remove its values."""
        origin = self._origins()
        needs: dict[str, set[ReadAs]] = {column.name: set() for column in self.plan.inputs}
        either: dict[str, set[ReadAs]] = defaultdict(set)  # The median, say, takes numbers or dates.
        for node in self.plan.step_nodes:
            passes = node.step.traits.keeps_values
            inputs = node.step.history_inputs if isinstance(node.step, HistoryStep) else node.step.inputs
            for column, read_as in inputs(node.context) if node.inputs else []:
                read_as = "date" if read_as == "instant" else read_as
                if column.slot in origin and (not passes or read_as in ("number", "date")):
                    (either if passes and read_as == "number" else needs)[origin[column.slot]].add(read_as)
        for column in self.plan.role("time"):
            if column.slot in origin and column.kind == "text":
                needs[origin[column.slot]].add("date")
        return {name: own if "date" in own else own | either[name] for name, own in needs.items()}

    def named_markers(self) -> dict[str, set[str]]:
        """Each input's missing-value markers that a step names as categories: `ordinal: [None, Low]`."""
        origin = self._origins()
        found: dict[str, set[str]] = defaultdict(set)
        for node in self.plan.step_nodes:
            if named := set(MARKERS).intersection(node.step.traits.categories):
                for column in node.context.columns:
                    if column.slot in origin:
                        found[origin[column.slot]] |= named
        return found

    # The next five methods make a draft its own `Scope`.

    def find(self, name: str) -> Column | None:
        columns = self.names.columns
        if name in columns or set(name) & set(",*") or self.names.matrix_of(name):
            return self.names.find(name)
        pending = self.names.pending_for(name)
        if pending and not (pending.kind == "flag" and name == pending.prefix):  # An indicator has a suffix.
            slot = self.builder.graph.new_slot()
            columns[name] = Column(name, output_schema(pending.kind), slot, (-1,), typed=True)
        elif self.assumed_inputs is not None and not (
            name in self.names.removed or name.startswith(("-", "$")) or "?" in name
        ):
            self.assumed_inputs.append(name)
            columns[name] = self.builder.inputs[0]._replace(name=name)
        return columns.get(name)

    def features(self, kind: str | None = None, prefix: str = "") -> list[Column]:
        if kind and self._sampled and not self._selected_by_type:
            self._selected_by_type = True
            for column in self.builder.inputs:
                self._expect(column.name)
        return self.names.features(kind, prefix)

    def matching(self, fits: Callable[[str], object], prefix: str) -> list[Column]:
        return self.names.matching(fits, prefix)

    def remainder(self) -> list[Column]:
        return self.names.remainder()

    def unknown(self, name: str, at: str) -> RecipeError:
        return self.names.unknown(name, at)

    def _mistake(self, error: RecipeError) -> None:
        self.mistakes.append(error)

    def _skipped(self, item: Item, columns: Sequence[Column]) -> None:
        """Later items are not blamed for using what this one might have made."""
        if isinstance(item.step, TableStep):  # Its table might have had any column.
            self._expect("", any_suffix=True)
        own = item.step.traits.names if item.step else ()
        aliases = [(item.alias or "$column").replace("$column", column.name) for column in columns]
        for prefix in filter(None, [*aliases, *item.might_make, *own]):
            self._expect(prefix)
        self._expect_derived(item, columns)

    def _add(
        self, item: Item, columns: list[Column], section: Section, has_next: bool = False
    ) -> Planning[list[Column]]:
        had_pending, start = bool(self.names.pending), len(self.builder.step_nodes)
        chain = yield from super()._add(item, columns, section, has_next)
        if had_pending and item.step and item.step.traits.own_columns is None:
            self._expect_derived(item, columns)
        for node in self.builder.step_nodes[start:] if self._placeholders else []:
            step = node.step
            pending = (
                step.outputs(node.context) if isinstance(step, ColumnStep) and not node.outputs else None
            )
            if isinstance(pending, PendingOutputs):
                suffix, source = ("*", None) if step.traits.multivariate else ("_*", 0)
                output = OutputColumn(pending.prefix + suffix, pending.kind, source, from_category=True)
                self.builder.place(node, [output])
                chain = [*chain, *node.chain]
        return chain

    def _expect(self, prefix: str, any_suffix: bool = False) -> None:
        self.names.expect(PendingOutputs(prefix, "number"), any_suffix)

    def _expect_derived(self, item: Item, columns: Sequence[Column]) -> None:
        """The step may take pending outputs, and make columns of them that have another prefix."""
        alias = item.alias or ""
        if start := alias.partition("$column")[0] or (item.step and item.step.traits.prefix):
            self._expect(start, any_suffix=True)
        elif alias and not alias.startswith("$column_"):
            for prefix in list(self.names.pending):
                self._expect(alias.replace("$column", prefix))
        if item.step and item.step.traits.multivariate and item.step.traits.keeps_sources:
            for column in columns:  # A product's name starts with that of any factor.
                self._expect(column.name)

    def _origins(self) -> dict[Slot, str]:
        """The input behind each column that is one, or that only had values filled or removed."""
        origin = {column.slot: column.name for column in self.plan.inputs}
        for node in self.plan.step_nodes:
            if node.step.traits.keeps_values:
                sources = {column.name: column for column in node.context.columns}
                for column in node.chain:
                    if (source := sources.get(column.name, node.context.column)).slot in origin:
                        origin[column.slot] = origin[source.slot]
        return origin
