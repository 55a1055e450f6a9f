"""Statistics of a table, or of some of its rows, in the engine's own passes and bounded memory.

survey = Survey.open(sources, workspace, recipe).train()
found = survey.ask({name: Query(moments, [(name, "number")]) for name in names})
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from prepcli.data.arrays import Mask
from prepcli.data.batch import Context
from prepcli.data.errors import raise_mistakes
from prepcli.data.schema import Column, ColumnSchema, Slot
from prepcli.data.values.numbers import Mark
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy, BadValueReport, place_of
from prepcli.engine.fitter import Fitter
from prepcli.engine.graph import FitTask
from prepcli.engine.loading import Loaded, load, schemas_before_split, schemas_in_train
from prepcli.engine.partitions import cut
from prepcli.engine.schemas import infer_schemas
from prepcli.engine.splitter import Splitter
from prepcli.engine.workspace import Workspace
from prepcli.io.source import Source
from prepcli.recipe.model import Item, Recipe, Selector
from prepcli.split.methods import TRAIN
from prepcli.stats.aggregation import Fitting
from prepcli.steps.base import Step
from prepcli.steps.registry import step_type

K = TypeVar("K")


class Query(NamedTuple):
    fit: Callable[[Context], Fitting[Any]]
    columns: Sequence[tuple[str, ReadAs]]  # What `Batch.columns` holds. A bad value is missing there.


class Survey:
    """Rows of a table that has been read once, with their columns as the recipe's `prepare` leaves them.

    Row steps act only through `train`, so a survey of the whole table has every row that was read.
    """

    def __init__(
        self, recipe: Recipe, loaded: Loaded, workspace: Workspace, chosen: Mask | None = None
    ) -> None:
        """`loaded` may be that of a `Dataset`. `chosen` has an entry for every row that was read."""
        self.recipe, self.loaded, self.workspace = recipe, loaded, workspace
        self._chosen = chosen
        self.bad_value_log: BadValueLog = _Counting()  # The bad and ambiguous values that queries have met.
        partitions = cut(loaded.blocks, chosen, workspace.partition_rows(len(loaded.schemas)))
        schemas = (
            schemas_before_split(loaded)
            if chosen is None
            else schemas_in_train(loaded, partitions, workspace)
        )
        self._fitter = Fitter(recipe, schemas, partitions, workspace, self.bad_value_log)
        self._plan = self._fitter.prepare()
        self.inputs: dict[str, Column] = {column.name: column for column in self._plan.inputs}
        self._columns = self.inputs | self._plan.columns

    @classmethod
    def open(cls, sources: Sequence[Source], workspace: Workspace, recipe: Recipe) -> "Survey":
        """For a table with no recipe, give `Recipe(name, read=...)`."""
        # No column will be written as it came, so clean numbers can be parsed once and kept as floats.
        drop = Item(step_type("drop")(), recipe.name, Selector(("$all",), recipe.name))
        reading = replace(recipe, finish=[drop])
        return cls(recipe, load(reading, sources, workspace, keep_text=False), workspace)

    def __len__(self) -> int:
        return len(self._fitter)

    def under(self, recipe: Recipe) -> "Survey":
        """The whole table again, with another recipe's roles, split and schemas. No file is read, so a
        column that new missing-value markers would give another type must have that type declared.
        """
        draft = infer_schemas(recipe, self.loaded.type_counts, self.loaded.table)
        raise_mistakes(draft.mistakes)
        schemas = {column.name: column.schema for column in draft.plan.inputs}
        loaded = replace(
            self.loaded, schemas=schemas, named_markers=draft.named_markers(), unused=draft.unused()
        )
        return Survey(recipe, loaded, self.workspace)

    def reread(self, schemas: dict[str, ColumnSchema], marks: Mapping[Slot, Mark]) -> "Survey":
        """The whole table again, with other schemas, and with these decimal marks where a file shows none."""
        self.close()
        blocks = []
        for block in self.loaded.blocks:
            own = {at: m if m == "comma" else marks.get(at, m) for at, m in block.origin.marks.items()}
            origin = block.origin._replace(marks={at: mark for at, mark in own.items() if mark != "point"})
            blocks.append(block._replace(origin=origin))
        return Survey(self.recipe, replace(self.loaded, schemas=schemas, blocks=blocks), self.workspace)

    def train(self) -> "Survey":
        """The train rows of the split that `fit` would make."""
        return Survey(self.recipe, self.loaded, self.workspace, self._train_rows(self.loaded))

    def train_without(self, unused: Collection[str]) -> "Survey | None":
        """Of a survey of train: the train rows if the recipe drops some columns, unless they are the same."""
        rows = self._train_rows(loaded := replace(self.loaded, unused=unused))
        return None if (rows == self._chosen).all() else Survey(self.recipe, loaded, self.workspace, rows)

    def _train_rows(self, loaded: Loaded) -> Mask:
        split = Splitter(self.recipe, loaded, self.workspace, _Counting()).split((), needs_folds=False)
        self.workspace.store.reserve(0)
        is_train: Mask = split.assignment == TRAIN
        return is_train

    def ask(self, queries: Mapping[K, Query]) -> dict[K, Any]:
        """The result of each query. They share their passes, and their parsed columns."""
        width = len({name for query in queries.values() for name, _ in query.columns})
        room = self.workspace.max_values // max(width, 1)
        fit_tasks = {key: self._fit_task(query, room) for key, query in queries.items()}
        self._fitter.fit_tasks(fit_tasks.values())
        return {key: fit_task.params for key, fit_task in fit_tasks.items()}

    def location(self, row: int) -> str:
        """The file and line of a row, given its number among all that were read."""
        return place_of(cut(self.loaded.blocks, np.arange(self.loaded.rows) == row, 1)[0], 0)

    def close(self) -> None:
        """Free the columns that were kept between passes. Ask nothing after it."""
        self._fitter.close()

    def _fit_task(self, query: Query, room: int) -> FitTask:
        wanted = [(self._columns[name], read_as) for name, read_as in query.columns]
        context = Context("survey", [column for column, _ in wanted], [name for name, _ in query.columns])
        inputs = [self._plan.graph.parsed_slot(*pair) for pair in wanted]
        return FitTask(_QueryStep(query.fit, room), context, inputs, None, None, "finish", None)


class _QueryStep(Step, frozen=True):
    name = "survey"

    query: Callable[[Context], Fitting[Any]]
    room: int  # For each column. Only those that are asked about share it, so few at a time get more.

    def fit(self, context: Context) -> Fitting[Any]:
        context.max_values = self.room * len(context.columns)
        return self.query(context)


class _Counting(BadValueLog):
    """Stops for nothing, not even for a date that can be read in two ways."""

    def __init__(self) -> None:
        super().__init__(BadValuePolicy("missing", "100%"))

    def add(self, found: BadValueReport | None) -> None:
        super().add(found and found._replace(stops=False))
