"""Which steps a column has been through, and which columns reach the features."""

from collections.abc import Iterator

from prepcli.core.columns import Column, Slot
from prepcli.core.contract import ColumnStep, Invertible, RowMaker
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan


class Lineage:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._makers = {column.slot: use for use in plan.uses for column in use.made}

    def back(self, column: Column) -> Iterator[tuple[Use, Column | None]]:
        """The steps that led to a column, latest first, each with the one column that it carried on.

        That is None, and the way ends, at a step that mixed several or made a side column.
        """
        while use := self._makers.get(column.slot):
            source = _source(use, column)
            yield use, source
            if source is None:
                return
            column = source

    def history(self, column: Column) -> list[Use]:
        return [use for use, _ in self.back(column)]

    def feeding_features(self) -> set[Slot]:
        """The slots of the features, and of all that they are made from."""
        features = [column.slot for column in self._plan.names.columns.values() if column.role is None]
        nodes, starts = self._plan.graph.upstream(features)
        return {*starts, *features, *(slot for node in nodes for slot in node.needs)}


def keeps_units(use: Use) -> bool:
    """It changes some values or rows, and leaves the others as they were."""
    return isinstance(use.step, RowMaker) or (isinstance(use.step, ColumnStep) and use.step.mends)


def can_be_undone(use: Use) -> bool:
    return isinstance(use.step, Invertible) or keeps_units(use)


def _source(use: Use, made: Column) -> Column | None:
    sources = use.context.columns
    if all(column.slot != made.slot for column in use.chain):
        return None
    if not use.step.joint:
        return sources[0]
    return (
        next((column for column in sources if column.name == made.name), None) if keeps_units(use) else None
    )
