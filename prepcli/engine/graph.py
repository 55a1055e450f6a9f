"""The graph of a plan. Each version of a column has a slot, and nodes fill slots from other slots."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import Any

from msgspec import Struct, field

from prepcli.data.arrays import Integers
from prepcli.data.batch import Context
from prepcli.data.categories import Categories
from prepcli.data.schema import Column, Slot
from prepcli.data.values.read_as import ReadAs
from prepcli.recipe.model import Section
from prepcli.stats.aggregation import Params
from prepcli.steps.base import HistoryStep, Step, TableStep

_AS_IT_IS = ("cells", "csv", "parquet", "frame")


class ParseNode(Struct, eq=False):
    """Parses a column in one way, such as into numbers."""

    column: Column
    read_as: ReadAs
    slot: Slot
    step: str | None  # The first step that asked, for messages.
    needs: Sequence[Slot] = ()
    output_slots: Sequence[Slot] = ()
    vectorized: bool = False

    def __post_init__(self) -> None:
        self.needs, self.output_slots, self.vectorized = (
            (self.column.slot,),
            (self.slot,),
            self.read_as == "number",
        )


class FitTask(Struct, eq=False):
    """The fit of a step on some columns, and its result."""

    step: Step
    context: Context
    inputs: list[Slot]
    by: Slot | None
    target: Slot | None
    section: Section
    at: str | None
    params: Any = None
    earlier: Any = None  # The parameters whose layout it is to keep.
    done: bool = False
    names: list[str] | None = None  # Those of its outputs, if a state gives them.
    members: Sequence[str] = ()  # Likewise, those in its matrix.

    @property
    def needs(self) -> Sequence[Slot]:
        if self.by is None and self.target is None:
            return self.inputs
        return [slot for slot in (*self.inputs, self.by, self.target) if slot is not None]


class StepNode(Struct, eq=False):
    """A step applied to one column, or to several together."""

    number: int  # The same in every plan of one recipe, and in the state.
    fit_task: FitTask
    context: Context
    sources: list[str]  # The name of the column behind each input.
    inputs: list[Slot]
    by: Column | None
    step: Step
    needs: Sequence[Slot]
    vectorized: bool  # It can run in a `ColumnBlock`.
    outputs: list[Column] = field(default_factory=list)
    output_slots: list[Slot] = field(default_factory=list)  # Their slots.
    chain: list[Column] = field(default_factory=list)  # The outputs that the next step of a chain takes.
    kept_sources: Collection[str] = ()  # The sources that it left in the table.

    def add_output(self, column: Column) -> None:
        self.outputs.append(column)
        self.output_slots.append(column.slot)

    @property
    def reads(self) -> Sequence[Slot]:
        """Its `needs`, and what it reads of earlier rows."""
        return [*self.needs, *self.fit_task.inputs] if isinstance(self.step, HistoryStep) else self.needs

    def known_categories(self) -> Categories | None:
        """The categories that the step was fitted on, if it looks its column up among any."""
        params = self.fit_task.params
        return params.categories() if isinstance(params, Params) and self.inputs else None


class MatrixNode(Struct, eq=False):
    """Takes a matrix apart into its single columns or, with `chosen`, makes a narrower matrix."""

    source: Column
    outputs: list[Column]
    chosen: Integers | None = None
    vectorized: bool = False
    needs: Sequence[Slot] = ()
    output_slots: Sequence[Slot] = ()

    def __post_init__(self) -> None:
        self.needs, self.output_slots = (self.source.slot,), [column.slot for column in self.outputs]


Node = ParseNode | StepNode | MatrixNode


class Graph:
    def __init__(self, inputs: int) -> None:
        self.inputs = inputs  # The input columns have the first slots.
        self.nodes: list[Node] = []
        self._slots = count(inputs)
        self._reads: dict[tuple[Slot, ReadAs], Slot] = {}

    def new_slot(self) -> Slot:
        return next(self._slots)

    def parsed_slot(self, column: Column, read_as: ReadAs, step: str | None = None) -> Slot:
        """The slot of a column parsed as `read_as`. It is parsed once, however many steps ask."""
        if column.members or (
            column.typed
            and (read_as in (column.kind, *_AS_IT_IS) or (column.kind, read_as) == ("flag", "number"))
        ):
            return column.slot
        if read_as == "csv" and column.role:  # Only a feature has to be a number if train's were.
            read_as = "cells"
        if (column.slot, read_as) not in self._reads:
            self._reads[column.slot, read_as] = slot = self.new_slot()
            self.nodes.append(ParseNode(column, read_as, slot, step))
        return self._reads[column.slot, read_as]

    def upstream(self, wanted: Iterable[Slot], ready: Collection[Slot] = ()) -> tuple[list[Node], set[Slot]]:
        """The nodes that lead to some slots, in order, and the slots that they start from."""
        open_slots, nodes = set(wanted), []
        is_made = any(slot >= self.inputs and slot not in ready for slot in open_slots)
        for node in reversed(self.nodes) if is_made else ():
            fills = node.output_slots
            for slot in fills:
                if slot in open_slots and slot not in ready:
                    nodes.append(node)
                    open_slots.difference_update(fills)
                    open_slots.update(node.needs)
                    break
        return nodes[::-1], open_slots

    def own_row_sources(self, slot: Slot) -> set[Slot]:
        """The slots whose values in the same row a slot is computed from, lookup keys aside."""
        reached = {slot}
        for node in reversed(self.nodes):
            if reached.isdisjoint(node.output_slots):
                continue
            if isinstance(node, StepNode) and isinstance(node.step, HistoryStep):
                reached.difference_update(node.output_slots)
                reached.update(node.inputs[len(node.context.keys) + 1 :])
            elif not isinstance(node, StepNode) or not isinstance(node.step, TableStep):
                reached.update(node.needs)
        return reached

    def downstream(self, slots: Iterable[Slot]) -> set[Slot]:
        """These slots, and all that are made from them."""
        reached = set(slots)
        for node in self.nodes:
            if not reached.isdisjoint(node.needs):
                reached.update(node.output_slots)
        return reached
