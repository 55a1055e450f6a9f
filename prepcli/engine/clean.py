"""`clean`: runs every step of a recipe on all rows, and writes them as one table, with no state."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from prepcli.data.errors import DataError
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.schema import ColumnSchema, match_names
from prepcli.data.settings import Output
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.dataset import Dataset
from prepcli.engine.draft import Draft
from prepcli.engine.fitter import Fitter
from prepcli.engine.loading import Loaded, schemas_in_train, stores_every_cell
from prepcli.engine.names import DeclaredTypes
from prepcli.engine.output import OutputCounts, OutputTable, output_spec, transform_and_encode
from prepcli.engine.partitions import cut
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import Piece, TableSink
from prepcli.engine.summary import Summary
from prepcli.engine.workspace import Workspace
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.steps.base import task_rows


class CleanRun:
    """One run of `clean`. The rows of all of its tables are numbered in one count."""

    def __init__(self, recipe: Recipe, workspace: Workspace, bad_value_log: BadValueLog) -> None:
        self._recipe, self._workspace, self._log = recipe, workspace, bad_value_log
        self.summary = Summary(rows={"output": 0})
        self.rejects_in_order = True  # Bad values were found only while writing.

    def write(self, sources: Sequence[Source], sink: TableSink, name: str) -> Plan:
        """Clean the sources as one table."""
        _refuse_other_columns(sources)
        summary, written = self.summary, OutputCounts()
        data = Dataset(self._recipe, sources, self._workspace, self._log, cleaning=sink.format)
        loaded, bad_before = data.loaded, len(self._log.rows())
        loaded.blocks = [block._replace(first=block.first + summary.rows_read) for block in loaded.blocks]
        loaded.schemas = _lossless_schemas(self._recipe, loaded)
        summary.rows_read = loaded.rows
        plan, fitter = self._fit(data, sink.format)
        self.rejects_in_order &= len(self._log.rows()) == bad_before
        spec = output_spec(plan, sink.columns(plan.outputs), sink.format, training=True, ready=fitter.stored)
        sink.write(self._pieces(OutputTable(name, spec, fitter.partitions, written), sink))
        written.tally.add(fitter.tally)
        fitter.close()
        for block in loaded.blocks:
            self._workspace.store.forget(block.stored)

        summary.rows["output"] += written.rows
        summary.columns = list(dict.fromkeys([*summary.columns, *spec.names]))
        summary.describe_changes(plan, {"output": written.tally})
        step_notes = (note for node in plan.step_nodes for note in node.fit_task.context.notes)
        summary.note([*loaded.notes, *plan.notes, *plan.tables.notes, *step_notes, *_currency_notes(plan)])
        return plan

    def _fit(self, data: Dataset, format: Output) -> tuple[Plan, Fitter]:
        """The plan, and a fitter whose partitions are the rows that the row steps have left."""
        recipe, workspace, loaded = self._recipe, self._workspace, data.loaded
        if recipe.learning_items():  # As `fit` with no split, so that rejected rows are not learned from.
            if not any(block.size for block in loaded.blocks):
                raise DataError(f"{loaded.table} has a header but no rows")
            plan, fitter, _ = data.fit(data.make_jobs()[0], format)
            fitter.tally.add(data.dropped_before_split(plan))
            return plan, fitter
        # Nothing is kept for each row here, so that memory stays flat.
        size = task_rows(recipe.steps(), workspace.partition_rows(loaded.width))
        partitions = cut(loaded.blocks, None, size)
        schemas = schemas_in_train(loaded, None, workspace)
        fitter = Fitter(recipe, schemas, partitions, workspace, self._log, before_split=True)
        return fitter.fit(), fitter

    def _pieces(self, table: OutputTable, sink: TableSink) -> Iterator[Piece]:
        rows = max(sum(map(len, table.partitions)), 1)
        for each in transform_and_encode([table], sink.encode, self._workspace, self._log):
            self._workspace.progress("writing", table.written.rows / rows)
            yield table.name, table.spec.names, each.data


def _refuse_other_columns(sources: Sequence[Source]) -> None:
    """A later file's extra columns would be lost."""
    first, *others = sources
    for source in others:
        known = {*match_names(first.columns, source.columns).values(), *source.unnamed}
        if extra := [quoted(name) for name in source.columns if name not in known]:
            raise DataError(
                f"{source.name} has {listed(extra)}, which {first.name} lacks",
                hint="clean the files one by one, or into a folder with -o DIR/",
            )


def _currency_notes(plan: Plan) -> Iterator[Note]:
    for column in plan.outputs:
        if column.kind == "number" and (sign := column.schema.currency):
            yield Note(f"{quoted(column.name)} has amounts in {sign}, which are written as plain numbers")


def _lossless_schemas(recipe: Recipe, loaded: Loaded) -> dict[str, ColumnSchema]:
    """A column whose inferred type cannot store every cell is written as text. A declared type holds."""
    kinds = {name: schema.type for name, schema in loaded.schemas.items()}
    declared, schemas = DeclaredTypes(recipe, kinds, loaded.table).kinds, dict(loaded.schemas)
    mixed = {name for name, counts in loaded.type_counts.items() if len(counts.currencies or ()) > 1}
    reads = Draft(recipe, schemas, loaded.table).direct_reads() if mixed else {}
    for name, schema in loaded.schemas.items():
        if name in declared:
            schemas[name] = replace(schema, words=False)
        elif name in mixed and reads[name] <= {"csv", "key"}:  # As numbers, they would lose their currencies.
            schemas[name] = ColumnSchema("text", "text", schema.missing)
        elif not stores_every_cell(schema, loaded.type_counts[name]):
            schemas[name] = replace(schema, stored="text")
    return schemas
