"""`clean`: runs every step of a recipe on all rows, and writes them as one table, with no state."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from prepcli.data.errors import DataError, raise_mistakes
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.schema import ColumnSchema, match_names
from prepcli.data.settings import Output
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.dataset import Dataset
from prepcli.engine.draft import Draft
from prepcli.engine.expectations import InputChecks
from prepcli.engine.fitter import Fitter
from prepcli.engine.guard import Guard, RateAboveTrain, count_outcomes, raise_or_warn
from prepcli.engine.loading import Loaded, schemas_in_train, stores_every_cell
from prepcli.engine.names import DeclaredTypes
from prepcli.engine.output import OutputCounts, OutputTable, output_spec, transform_and_encode
from prepcli.engine.partitions import cut
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import EncodedRows, TableSink
from prepcli.engine.summary import Summary
from prepcli.engine.workspace import Workspace
from prepcli.io.absent_keys import with_shared_keys
from prepcli.io.source import Source
from prepcli.recipe.expect import Expect
from prepcli.recipe.model import Recipe
from prepcli.steps.base import task_rows


class CleanRun:
    """One run of `clean`. The rows of all of its tables are numbered in one count."""

    def __init__(
        self,
        recipe: Recipe,
        workspace: Workspace,
        bad_value_log: BadValueLog,
        allow: Collection[str] = (),
        now: datetime | None = None,
    ) -> None:
        self._checks, self._allow = InputChecks(recipe.expect, workspace, now), allow
        self._violations: list[RateAboveTrain] = []
        self._recipe, self._workspace, self._log = recipe, workspace, bad_value_log
        self.summary = Summary(rows={"output": 0})
        self.rejects_in_order = True  # Bad values were found only while writing.

    def write(self, sources: Sequence[Source], sink: TableSink, name: str) -> Plan:
        """Clean the sources as one table."""
        sources = with_shared_keys(sources)
        _refuse_other_columns(sources)
        summary, written = self.summary, OutputCounts()
        data = Dataset(self._recipe, sources, self._workspace, self._log, cleaning=sink.format)
        loaded, bad_before = data.loaded, len(self._log.rows())
        raise_mistakes(self._recipe.expect_mistakes(loaded.schemas, typed=loaded.rows > 0))
        loaded.blocks = [block._replace(first=block.first + summary.rows_read) for block in loaded.blocks]
        loaded.schemas = _lossless_schemas(self._recipe, loaded)
        summary.rows_read = loaded.rows
        plan, fitter = self._fit(data, sink.format)
        self.rejects_in_order &= len(self._log.rows()) == bad_before
        spec = output_spec(plan, sink.columns(plan.outputs), sink.format, training=True, ready=fitter.stored)
        table, expect = OutputTable(name, spec, fitter.partitions, written), self._recipe.expect
        if expect != Expect():
            kept = data.cut(data.split.splittable) if self._recipe.learning_items() else fitter.partitions
            self._checks.use(plan).add_table(loaded.blocks, kept)
        if sink.is_pipe:  # It can take nothing back, so the rows are counted first.
            trial = table._replace(written=OutputCounts())
            if expect.limits():
                ignored = BadValueLog(self._log.policy._replace(max_bad="100%"))
                deque(transform_and_encode([trial], None, self._workspace, ignored), maxlen=0)
            raise_or_warn(
                self._over_limits(plan, fitter, trial.written, loaded.table),
                self._checks.failures,
                self._allow,
            )
        sink.write(self._pieces(table, sink))
        self._violations += self._over_limits(
            plan, fitter, written, loaded.table if len(sources) == 1 else "the data"
        )
        written.tally.add(fitter.tally)
        fitter.close()
        for block in loaded.blocks:
            self._workspace.store.free(block.stored)

        summary.rows["output"] += written.rows
        summary.columns = list(dict.fromkeys([*summary.columns, *spec.names]))
        summary.describe_changes(plan, {"output": written.tally})
        step_notes = (note for node in plan.step_nodes for note in node.fit_task.context.notes)
        summary.note([*loaded.notes, *plan.notes, *plan.tables.notes, *step_notes, *_currency_notes(plan)])
        return plan

    def check_expectations(self) -> None:
        """Call it after the last table. Raises `DataError` if any fails."""
        self.summary.note(raise_or_warn(self._violations, self._checks.failures, self._allow))

    def _over_limits(
        self, plan: Plan, fitter: Fitter, written: OutputCounts, name: str
    ) -> list[RateAboveTrain]:
        if not self._recipe.expect.limits():
            return []
        guard = Guard(plan, None, self._allow, self._recipe.expect)
        for rows, tally in (written.rows, written.tally), (0, fitter.tally):
            guard.add(name, name, rows, count_outcomes(plan.feature_nodes, tally))
        return guard.violations()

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

    def _pieces(self, table: OutputTable, sink: TableSink) -> Iterator[EncodedRows]:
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
