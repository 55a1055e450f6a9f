"""Reads the tables that steps look values up in. Steps open no files, so they are given the columns."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import replace

from prepcli.data.batch import Context, SideColumn, SideTable
from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError, RecipeError, UsageError
from prepcli.data.messages import Note, did_you_mean, listed, quoted
from prepcli.data.schema import Column, ColumnSchema, match_names
from prepcli.data.settings import ColumnType, FileLayout, ReadOptions
from prepcli.data.values.decimal_mark import FileMarks, Inferred, infer_marks, marks_after_fit
from prepcli.data.values.numbers import Mark
from prepcli.data.values.read_as import read_column
from prepcli.data.values.text import as_text
from prepcli.data.values.type_inference import (
    TypeCounts,
    count_native_types,
    count_text_types,
    infer_schema,
    with_offsets,
)
from prepcli.engine.graph import Graph, Node, StepNode
from prepcli.engine.indexes import Index, IndexBuilder
from prepcli.engine.names import DeclaredTypes
from prepcli.engine.partitions import LINE
from prepcli.engine.store import Stored
from prepcli.engine.workspace import Workspace
from prepcli.io.formats import open_table
from prepcli.io.inputs import FileSnapshot
from prepcli.io.reshape import reshaped
from prepcli.io.source import Block, Source
from prepcli.recipe.model import Recipe
from prepcli.recipe.paths import stem_of
from prepcli.steps.base import HistoryStep, TableStep


class _SideColumns(NamedTuple):
    """Some columns of a file, as they came. Each block holds them under their positions in `names`."""

    file: str
    is_csv: bool
    names: Mapping[str, str]  # The file's own name for each column.
    blocks: list[Stored]
    rows: int
    marks: FileMarks
    notes: list[Note]

    def data(self, block: Stored) -> dict[str, ColumnData]:
        return dict(zip(self.names, block.data(range(len(self.names))).values(), strict=True))


class SideTables:
    """Each file is read once, however many plans share `opened`."""

    def __init__(self, options: FileLayout, opened: dict[Any, Any] | None = None) -> None:
        self._elsewhere: Mapping[str, str] = {}
        self.notes: list[Note] = []
        self._options = options
        self._opened = {} if opened is None else opened
        # The indexes of the earlier rows that the recipe's plans share, by the number of their step.
        self.history: dict[int, Index] = self._opened.setdefault("history", {})

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker needs only the indexes, which the steps' contexts carry."""
        return SideTables, (self._options,)

    def use(self, workspace: Workspace) -> None:
        """Keep the tables within this run's memory budget. Otherwise they stay in memory, for later runs."""
        if not workspace.in_memory:
            self._opened["workspace"] = workspace

    def schemas(
        self,
        step: TableStep,
        context: Context,
        graph: Graph,
        inputs: Sequence[Column],
        saved: Mapping[str, ColumnSchema] | None,
    ) -> Mapping[str, ColumnSchema]:
        """The schemas of the columns that a step wants: those `saved` in a state, or else inferred ones.

        A column that is compared with one of the data is read like that one.
        """
        if saved is not None:
            if {column.name for column in step.side_columns(context, list(saved))} != saved.keys():
                raise ValueError(f"{step.name} has the types of other columns than it reads")
            return saved
        try:
            source = self._source(step.file, step.layout)
        except UsageError as error:
            raise RecipeError(error.message, hint=error.hint or "a path is relative to the recipe") from None
        named = [name for name in source.columns if name not in source.unnamed]
        wanted = step.side_columns(context, named)
        if absent := [column.name for column in wanted if column.name not in source.columns]:
            hint = did_you_mean(absent[0], named) or f"its columns are {listed(map(quoted, named))}"
            raise RecipeError(f"{source.name} has no column {listed(map(quoted, absent))}", hint=hint)
        cells, schemas = self._cells(step.file, step.layout, wanted), {}
        likes = {column.name: column.like for column in wanted if column.like}
        marks = self._infer_marks(cells, likes)
        # A column that is only compared with text is never read as dates or numbers.
        parsed = frozenset(each.name for each in wanted if not (each.like and each.like.kind == "text"))
        type_counts = self._once(
            ("types", step.file, repr(step.layout), parsed, *marks.items()),
            partial(self._count_types, cells, marks, parsed),
        )
        declared = self._declared(
            {n: infer_schema(found, ColumnSchema("text"), None).type for n, found in type_counts.items()}
        )
        for name, found in type_counts.items():
            like = likes.get(name)
            schema = infer_schema(
                found, declared.schemas[name], like.kind if like else declared.kinds.get(name)
            )
            # Times are compared on the clock that the data is read by.
            sources = graph.upstream([like.slot])[1] if like else ()
            zones = {zone for slot in sources if (zone := inputs[slot].schema.timezone)}
            schema = with_offsets(schema, zones or found.offsets)
            schema = replace(schema, same_offset=schema.same_offset and not zones)
            if schema.type == "number":
                mark, decimal = marks[name]
                for block in cells.blocks if mark == "undecided" else ():
                    _read(cells.file, block, cells.data(block)[name], SideColumn(name, "cells"), schema, mark)
                schema = replace(schema, decimal=decimal, separator=decimal and cells.marks.separator)
            schemas[name] = schema
        return schemas

    def load(self, step: TableStep, context: Context, file: str | None = None) -> None:
        """Reads the table, or `file` in its place, and leaves the step's index of it in the context."""
        file, wanted = file or step.file, step.side_columns(context, list(context.table))
        cells = self._cells(file, step.layout, wanted)

        def index() -> Index:
            marks = marks_after_fit(cells.marks, {cells.names[n]: each for n, each in context.table.items()})

            def gather(block: Stored) -> Stored:
                raw = cells.data(block)
                columns = [
                    _read(
                        cells.file,
                        block,
                        raw[c.name],
                        c,
                        context.table[c.name],
                        marks.get(cells.names[c.name], "point"),
                    )
                    for c in wanted
                ]
                return builder.gather([*columns, block.data([LINE])[LINE]])

            with self._workspace() as workspace:
                builder = IndexBuilder(len(context.columns), cells.rows, len(wanted), workspace)
                pieces = list(workspace.threads.map(gather, cells.blocks))
                return builder.finish(pieces, partial(_index, step, context, cells.file), workspace)

        reads = [(column.name, column.read_as, context.table[column.name]) for column in wanted]
        context.index = self._once(
            ("index", file, repr(step.indexed_alike()), context.prepared, *reads), index
        )
        context.notes[:] = cells.notes
        self.notes += [note for note in cells.notes if note not in self.notes]

    def load_all(self, nodes: Iterable[Node]) -> None:
        """A plan from a state reads its tables only now, so one that is explained or inverted needs none."""
        for node in nodes:
            if isinstance(node, StepNode) and isinstance(node.step, HistoryStep):
                node.context.index = node.context.index or self.history[node.number]
            elif isinstance(node, StepNode) and isinstance(node.step, TableStep):
                stem = stem_of(node.step.file)
                try:
                    with self._opened.setdefault("lock", Lock()):  # Threads may share a state's tables.
                        self.load(node.step, node.context, self._elsewhere.get(stem))
                except UsageError as error:
                    hint = (
                        error.hint if stem in self._elsewhere else f"say where it is now: --table {stem}=FILE"
                    )
                    raise UsageError(f"{node.step.name}: {error.message}", hint=hint) from None

    def redirect(self, step_nodes: Iterable[StepNode], elsewhere: Mapping[str, str]) -> None:
        """Have other files read in place of some, by the stems of their names."""
        known = sorted(
            map(stem_of, {node.step.file for node in step_nodes if isinstance(node.step, TableStep)})
        )
        for stem in elsewhere:
            if stem not in known:
                hint = f"its tables are {listed(known)}" if known else "it has no step that reads one"
                raise UsageError(f"--table: the state has no table {quoted(stem)}", hint=hint)
            if known.count(stem) > 1:
                hint = "rename one, and fit again"
                raise UsageError(f"--table: several tables are called {quoted(stem)}", hint=hint)
        self._elsewhere = elsewhere

    def _workspace(self) -> AbstractContextManager[Workspace]:
        return (
            nullcontext(self._opened["workspace"])
            if "workspace" in self._opened
            else Workspace(in_memory=True)
        )

    def _source(self, file: str, layout: FileLayout | None) -> Source:
        # How lines are laid out is a matter of one file, but one program tends to have written them all.
        own = replace(layout or FileLayout(), encoding=(layout and layout.encoding) or self._options.encoding)
        with _own_options():
            source: Source = self._once(
                ("source", file, repr(layout)), lambda: reshaped(open_table(file, own), own)
            )
        if Path(file).is_file():  # Steps that take other columns open it again, and must find it the same.
            self._once(("snapshot", file), partial(FileSnapshot, file, source.name)).check()
        return source

    def _cells(self, file: str, layout: FileLayout | None, wanted: Sequence[SideColumn]) -> _SideColumns:
        names = tuple(dict.fromkeys(column.name for column in wanted))
        with _own_options():
            cells: _SideColumns = self._once(
                ("cells", file, repr(layout), names), partial(self._load, file, layout, names)
            )
        return cells

    def _load(self, file: str, layout: FileLayout | None, names: Sequence[str]) -> _SideColumns:
        source = self._source(file, layout)
        del self._opened["source", file, repr(layout)]  # It can be read only once.
        theirs = match_names(names, source.columns)
        if absent := [name for name in names if name not in theirs]:
            raise DataError(f"{source.name} has no column {listed(map(quoted, absent))}")
        marks = source.marks
        marks.counts()  # While the first rows of a pipe are still there.
        with self._workspace() as workspace:

            def store(block: Block) -> tuple[Stored, int]:
                columns = dict(enumerate(block.cells[theirs[name]] for name in names))
                return workspace.store.put({LINE: pl.Series(block.lines), **columns}), len(block.lines)

            workspace.budget_for_source(source, len(theirs))
            blocks, sizes = zip(
                *source.read(store, workspace.threads.map, list(theirs.values())), strict=True
            )
        in_order = {name: theirs[name] for name in names}
        return _SideColumns(
            source.name, not source.typed, in_order, list(blocks), sum(sizes), marks, source.notes
        )

    def _infer_marks(self, cells: _SideColumns, likes: Mapping[str, Column]) -> dict[str, Inferred]:
        """The recipe's `decimal` is that of the data, so here it decides only what the table leaves open."""
        kinds = self._declared(dict.fromkeys(cells.names, "other")).kinds
        kinds |= {name: like.kind for name, like in likes.items()}
        numbers = {cells.names[name] for name, kind in kinds.items() if kind == "number"}
        ignored = {cells.names[name] for name in kinds} - numbers
        found = infer_marks(cells.marks, cells.names.values(), numbers, ignored)
        marks = {name: found[theirs] for name, theirs in cells.names.items()}
        if decimal := self._options.decimal:
            marks |= {
                n: Inferred(decimal, decimal)
                for n, each in marks.items()
                if each.mark in ("either", "undecided")
            }
        return marks

    def _declared(self, kinds: Mapping[str, ColumnType]) -> DeclaredTypes:
        """Names that match nothing here may be the data's, so they are no mistake."""
        read = self._options if isinstance(self._options, ReadOptions) else ReadOptions()
        return DeclaredTypes(Recipe("the recipe", read=read), kinds, "the side table")

    def _count_types(
        self, cells: _SideColumns, marks: Mapping[str, Inferred], parsed: Collection[str]
    ) -> dict[str, TypeCounts]:
        declared = self._declared(dict.fromkeys(cells.names, "other")).schemas

        def count(block: Stored) -> list[TypeCounts]:
            return [
                count_text_types(column.series(), declared[name], marks[name].mark)[0]
                if cells.is_csv
                else count_native_types(column, declared[name], is_parsed=name in parsed)
                for name, column in cells.data(block).items()
            ]

        totals = {name: TypeCounts() for name in cells.names}
        with self._workspace() as workspace:
            for counts in workspace.threads.map(count, cells.blocks):
                for total, each in zip(totals.values(), counts, strict=True):
                    total.add(each)
        return totals

    def _once(self, key: object, make: Any) -> Any:
        if key not in self._opened:
            self._opened[key] = make()
        return self._opened[key]


@contextmanager
def _own_options() -> Iterator[None]:
    """The reader's hints name the recipe's layout options, which are not those of a side table."""
    try:
        yield
    except DataError as error:
        if error.hint and "under `read:`" in error.hint:
            error.hint = re.sub(r" \(--[^)]*\)", "", error.hint.replace("`read:`", "this step's `read`"))
        raise


def _index(step: TableStep, context: Context, file: str, columns: list[ColumnData]) -> dict[Hashable, Any]:
    return {None: step.index(context, SideTable(file, columns[:-1], columns[-1].series()))}


def _read(
    file: str, block: Stored, raw: ColumnData, column: SideColumn, schema: ColumnSchema, mark: Mark
) -> ColumnData:
    """A bad value always stops the run: it belongs to no row of the data that could be set aside."""
    try:
        values, bad_values, _ = read_column(raw, column.read_as, schema, mark)
    except DataError as cause:
        raise DataError(f"column {quoted(column.name)} {cause.message}", at=file) from None
    if bad_values:
        bad = min(bad_values, key=lambda each: (not each.ambiguity, int(each.rows.argmax())))
        row = int(bad.rows.argmax())
        message = (
            f"column {quoted(column.name)}: {quoted(as_text(raw.series()[row : row + 1])[0])} {bad.reason}"
        )
        raise DataError(message, at=f"{file}:{block.load([LINE])[LINE][row]}", hint=bad.hint)
    return values
