"""One fold, fitted in memory for `compare`. Its matrices stay whole."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers
from prepcli.data.matrix import DenseData, MatrixData
from prepcli.data.settings import WriteOptions
from prepcli.engine.dataset import Dataset
from prepcli.engine.fit import FitRun
from prepcli.engine.output import FrameAndMatrices, WholeMatrices, refuse_too_dense
from prepcli.engine.plan import Plan
from prepcli.engine.saving import restore
from prepcli.engine.sinks import ROW_NUMBER, TableSink
from prepcli.engine.splitter import Assignment
from prepcli.io.formats import downcast_floats
from prepcli.recipe.state_file import STATE_NAME, decode_state
from prepcli.split.methods import SPLITS


class FoldTable(NamedTuple):
    frame: pl.DataFrame  # The single columns.
    matrices: Mapping[str, Any]  # Each a `MatrixData`.
    rows: Integers  # The number of each row among those that were read.

    def gather(self, places: Integers) -> "FoldTable":
        matrices = {name: matrix.gather(places) for name, matrix in self.matrices.items()}
        return FoldTable(self.frame[places], matrices, self.rows[places])


def fit_fold(data: Dataset, prefix: str, assignment: Assignment) -> tuple[Plan, FoldTable, FoldTable]:
    """Returns the plan that the fold's state gives, and its train and validation tables."""
    sink = _FoldSink(data.recipe.write)
    content = FitRun(data, sink).fit(data.job(prefix, assignment), SPLITS[:2])
    plan = restore(decode_state(content, STATE_NAME), STATE_NAME, ".", data.recipe.opened)
    return plan, sink.tables[f"{prefix}train"], sink.tables[f"{prefix}validation"]


class _FoldSink(TableSink):
    def __init__(self, options: WriteOptions) -> None:
        super().__init__("frame", WholeMatrices(partial(_as_written, options)))
        self.tables: dict[str, FoldTable] = {}

    def _write_table(self, name: str, columns: Sequence[str], encoded: Iterable[Any]) -> None:
        pieces, rows = [], 0
        for piece in encoded:
            pieces.append(piece)
            rows += piece.frame.height
            dense = sum(each.width for each in piece.matrices.values() if isinstance(each, DenseData))
            refuse_too_dense(dense, rows, self.format)
        frame = pl.concat([piece.frame for piece in pieces], how="vertical_relaxed")
        matrices = {
            key: first.concat([piece.matrices[key] for piece in pieces])
            for key, first in pieces[0].matrices.items()
        }
        self.tables[name] = FoldTable(frame, matrices, frame.drop_in_place(ROW_NUMBER).to_numpy())


def _as_written(options: WriteOptions, rows: FrameAndMatrices) -> FrameAndMatrices:
    """With the precision that `fit` would write."""

    def rounded(matrix: MatrixData) -> MatrixData:
        if options.float == 64 or matrix.values.dtype != np.float64:
            return matrix
        with np.errstate(over="ignore"):
            return matrix.with_values(matrix.values.astype(np.float32).astype(np.float64))

    matrices = {name: rounded(matrix) for name, matrix in rows.matrices.items()}
    return FrameAndMatrices(downcast_floats(options, rows.frame), matrices)
