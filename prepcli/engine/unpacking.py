"""While a plan is built, decides which outputs stay together as a matrix, and takes matrices apart."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from prepcli.data.batch import OutputColumn
from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import quoted
from prepcli.data.schema import MATRIX_SUFFIX, Column, Members, Slot
from prepcli.engine.graph import FitTask, Graph, MatrixNode, StepNode
from prepcli.engine.names import ColumnsByName

MOST_SINGLE_OUTPUTS = 256  # A step that makes more keeps them together as a matrix.


class Matrices:
    """The matrices among a table's columns."""

    def __init__(self, graph: Graph, names: ColumnsByName) -> None:
        self._graph, self._names = graph, names
        self._singles: dict[Slot, list[Column]] = {}  # Of each matrix that has been taken apart.

    def __bool__(self) -> bool:
        """Whether the table has one, or had one that was taken apart."""
        return bool(self._names.matrices or self._singles)

    def members(self, output: OutputColumn, source: Column | None, task: FitTask) -> Members:
        """The names of the columns in a step's output matrix."""
        if source and source.members:
            return source.members
        if task.members and len(task.members) != len(output.members or ()):
            raise RecipeError(f"it makes {len(output.members or ())} columns, not {len(task.members)}")
        return Members(task.members) if task.members else self._names.unique_members(output)

    def unpacked(self, columns: Sequence[Column], keep_matrices: bool = False) -> list[Column]:
        """With the single columns of each matrix in its place, in the table too."""
        for matrix in columns:
            if matrix.members is None or matrix.slot in self._singles or keep_matrices:
                continue
            if len(self._names.columns) + len(matrix.members) > MAX_COLUMNS:
                raise RecipeError(
                    f"it needs single columns of {quoted(matrix.name)}, which has {len(matrix.members):,}, "
                    f"and the limit for a table is {MAX_COLUMNS:,}",
                    hint="leave them out of the step, or put `select` first; `select`, `drop_constant`, "
                    "`scale: maxabs`, `scale_rows`, `drop` and `keep` take a matrix whole",
                )
            singles = self._singles[matrix.slot] = [
                matrix._replace(
                    name=name, slot=self._graph.new_slot(), position=(*matrix.position, n), members=None
                )
                for n, name in enumerate(matrix.names)
            ]
            self._replace_matrix(MatrixNode(matrix, singles))
        return [each for column in columns for each in self._singles.get(column.slot, [column])]

    def _replace_matrix(self, node: MatrixNode) -> None:
        self._graph.nodes.append(node)
        self._names.remove(node.source.name, "a step took its single columns")
        for column in node.outputs:
            self._names.add(column)
        if node.source.slot in self._names.selected:
            self._names.selected.update(node.output_slots)

    def drop_members(self, names: Collection[str]) -> None:
        """Narrow the matrices that hold any of these columns."""
        for matrix in list(self._names.matrices.values()):
            stays = ~pl.Series(matrix.names).is_in(pl.Series(list(names), dtype=pl.String).implode())
            if not stays.all():
                kept = Members(pl.Series(matrix.names).filter(stays).to_list())
                narrower = [matrix._replace(slot=self._graph.new_slot(), members=kept)] * bool(kept.names)
                self._replace_matrix(MatrixNode(matrix, narrower, np.flatnonzero(stays.to_numpy())))


def with_few_members_apart(
    outputs: list[OutputColumn], node: StepNode, from_target: bool
) -> list[OutputColumn]:
    """A step's new matrix gets its name or, if it is narrow or is the target, becomes single columns."""
    if len(outputs) != 1 or (output := outputs[0]).members is None or node.context.column.members:
        return outputs
    saved, name = node.fit_task.names, output.name + MATRIX_SUFFIX
    is_wide = len(output.members) > MOST_SINGLE_OUTPUTS and not from_target
    if is_wide if saved is None else len(saved) == 1 and MATRIX_SUFFIX in saved[0]:
        return [output._replace(name=name)]
    return [output._replace(name=each, members=None) for each in output.members]
