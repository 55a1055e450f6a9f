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
        may_share = node.form == "number" if isinstance(node, Read) else _broadcasts(node)
        if not may_share or (uses and not (_goes_with(node, uses[0]) and filled.isdisjoint(node.needs))):
            yield from filter(None, [reads, uses])
            reads, uses, filled = [], [], set()
        if not may_share:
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


def _goes_with(node: Node, first: Use) -> bool:
    """Whether it is a use of the same step, or reads a column for one."""
    if isinstance(node, Read):
        return node.step == first.step.name
    return node.step is first.step or node.step == first.step
