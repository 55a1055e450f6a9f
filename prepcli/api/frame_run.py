"""A run whose tables stay in memory, and come out in the library that the caller wants."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from prepcli import engine
from prepcli.api.options import Options
from prepcli.api.run import Run
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.data.settings import WriteOptions
from prepcli.io.frames import FrameSource
from prepcli.io.source import Source

Library: TypeAlias = Literal["pandas", "polars", "arrow"]


@dataclass
class FrameRun(Run):
    to: Library | None
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)  # Such as "test" or "fold-1/train".
    rejects: Any = None

    def sink(self, name: str, write: WriteOptions) -> engine.TableSink:
        sink = engine.FrameSink(write)
        self.frames = sink.frames
        return sink

    def keep_rejects(self, frames: Iterable[pl.DataFrame], write: WriteOptions) -> str:
        self.rejects = _converted(pl.concat(frames, how="vertical_relaxed"), self.to)
        return "the rejects"

    def take(self, name: str, source: Source, untouched: Mapping[str, str], first_row: int | None) -> Any:
        """A table in the wanted library. In the source's own, it keeps the index and `untouched` types.

        `first_row` is the number that the run gave the source's first row, or None if the table has them all.
        """
        table = self.frames.pop(name)
        numbers = table.drop_in_place(engine.ROW_NUMBER)
        rows = None if first_row is None else numbers.to_numpy() - first_row
        if isinstance(source, FrameSource) and self.to in (None, source.library):
            present = set(table.columns)
            return source.result(
                table, rows, {ours: own for ours, own in untouched.items() if ours in present}
            )
        result = _converted(table, self.to)
        if self.to == "pandas" and rows is not None:
            result.index = rows  # As `pandas.read_csv` would have numbered them.
        return result


@contextmanager
def frame_run(options: Options, to: Library | None) -> Iterator[FrameRun]:
    if to not in (None, *get_args(Library)):
        raise UsageError(f"`to` must be pandas, polars or arrow, not {quoted(to)}")
    with engine.Workspace(in_memory=True) as workspace:
        yield FrameRun(options, options.bad_value_log(), workspace, to)


def _converted(table: pl.DataFrame, to: Library | None) -> Any:
    if to in (None, "polars"):
        return table
    arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
    if to == "arrow":
        return arrow
    frame = arrow.to_pandas()
    for column in table:
        # As floats, long ids would be rounded.
        if column.dtype in (pl.Int64, pl.UInt64) and column.has_nulls():
            import pandas as pd

            nullable = pd.api.types.pandas_dtype(str(column.dtype))
            frame[column.name] = arrow[column.name].to_pandas(types_mapper=lambda _, to=nullable: to)
    return frame
