"""Finds the nodes of a program that do the same to one column each, and so can take those side by side."""

from collections.abc import Iterator, Sequence

from prepcli.core.contract import ColumnStep
from prepcli.engine.planning.graph import Node, Read, Use

Stage = list[Read] | list[Use]


def stages(nodes: Sequence[Node]) -> Iterator[Stage]:
    """The same work in an order that is as good. No node of a stage needs another of it."""
    reads: list[Read] = []  # Of numbers. They go before the uses that they stood among.
    uses: list[Use] = []
    filled: set[int] = set()
    for node in nodes:
        if isinstance(node, Read):
            joins = node.form == "number"
            goes_on = node.column.slot not in filled and (not uses or node.step == uses[0].step.name)
        else:
            joins = _broadcasts(node)
            goes_on = not uses or (_is_like(node, uses[0]) and filled.isdisjoint(node.inputs))
        if not (joins and goes_on):
            yield from filter(None, [reads, uses])
            reads, uses, filled = [], [], set()
        if not joins:
            yield [node]  # type: ignore[misc]
        elif isinstance(node, Read):
            reads.append(node)
        else:
            uses.append(node)
            filled.update(node.fills)
    yield from filter(None, [reads, uses])


def _broadcasts(use: Use) -> bool:
    step = use.step
    if not (isinstance(step, ColumnStep) and step.broadcasts and use.by is None):
        return False
    column = use.context.column
    return column.role != "target" and step.form(column) == "number"


def _is_like(use: Use, other: Use) -> bool:
    return use.step is other.step or use.step == other.step
