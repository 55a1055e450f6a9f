"""Statistics of a table, or of some of its rows, in the engine's own passes and bounded memory.

survey = Survey.open(sources, workspace, recipe).train()
found = survey.ask({name: Question(moments, [(name, "number")]) for name in names})
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from prepcli.core.arrays import Mask
from prepcli.core.asking import Learning
from prepcli.core.choice import Choice
from prepcli.core.columns import Column
from prepcli.core.context import Context
from prepcli.core.contract import Step
from prepcli.core.recipe import Item, Recipe
from prepcli.core.values.forms import Form
from prepcli.engine.fitting.dividing import Divider, Division
from prepcli.engine.fitting.loading import Loaded, load, meanings_before_split, meanings_in_train, refuse
from prepcli.engine.fitting.training import Trainer
from prepcli.engine.planning.graph import Lesson
from prepcli.engine.planning.meanings import settle
from prepcli.engine.planning.plan import Plan
from prepcli.engine.planning.planner import Planner
from prepcli.engine.resources.budget import SPLIT_BYTES_PER_ROW
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger, Policy, Trouble
from prepcli.engine.running.partitions import cut
from prepcli.engine.splitting.parts import TRAIN
from prepcli.files.source import Source
from prepcli.steps.registry import step_type

K = TypeVar("K")


class Question(NamedTuple):
    learn: Callable[[Context], Learning[Any]]
    columns: Sequence[tuple[str, Form]]  # What `Batch.columns` holds. A bad value is a gap there.
    target: tuple[str, Form] | None = None  # `Batch.target`.
    by: str | None = None  # `Batch.by`.


class Survey:
    """Rows of a table that has been read once, with their columns as the recipe's `prepare` leaves them.

    Row steps act only through `division`, so a survey of the whole table has every row that was read.
    """

    def __init__(
        self, recipe: Recipe, loaded: Loaded, workspace: Workspace, chosen: Mask | None = None
    ) -> None:
        """`loaded` may be that of a `Dataset`. `chosen` has an entry for every row that was read."""
        self.recipe, self.loaded, self.workspace = recipe, loaded, workspace
        self.ledger: Ledger = _Counting()  # The bad and doubtful values that questions have met.
        partitions = cut(loaded.blocks, chosen, workspace.partition_rows(len(loaded.meanings)))
        seed = recipe.split.seed if recipe.split else 0
        self._trainer = Trainer(partitions, workspace, self.ledger, seed)
        meanings = (
            meanings_before_split(loaded)
            if chosen is None
            else meanings_in_train(loaded, partitions, workspace)
        )
        self._plan = Plan(meanings, recipe.roles, self._trainer, loaded.table)
        Planner(recipe, self._plan).prepare()
        self.inputs: dict[str, Column] = {column.name: column for column in self._plan.inputs}
        self.columns: dict[str, Column] = {column.name: column for column in self._plan.names.every()}

    @classmethod
    def open(cls, sources: Sequence[Source], workspace: Workspace, recipe: Recipe) -> "Survey":
        """For a table with no recipe, give `Recipe(name, read=...)`."""
        reading = recipe
        if not (recipe.columns or recipe.finish):
            # No column will be written as it came, so clean numbers can be parsed once and kept as floats.
            drop = Item(step_type("drop")(), recipe.name, Choice(("$all",), recipe.name))
            reading = replace(recipe, finish=[drop])
        return cls(recipe, load(reading, sources, workspace, as_it_came=False), workspace)

    def __len__(self) -> int:
        return len(self._trainer)

    def under(self, recipe: Recipe) -> "Survey":
        """The whole table again, with another recipe's roles, split and meanings. No file is read, so a
        column that new gap markers would give another type must have that type declared.
        """
        draft = settle(recipe, self.loaded.evidence, self.loaded.table)
        refuse(draft.mistakes)
        meanings = {column.name: column.meaning for column in draft.plan.inputs}
        loaded = replace(self.loaded, meanings=meanings, named_markers=draft.named_markers())
        return Survey(recipe, loaded, self.workspace)

    @cached_property
    def division(self) -> Division:
        """The split that `fit` would make."""
        self.workspace.store.make_room(self.loaded.rows * SPLIT_BYTES_PER_ROW)
        found = Divider(self.recipe, self.loaded, self.workspace, _Counting()).divide((), needs_folds=False)
        self.workspace.store.make_room(0)
        return found

    def only(self, chosen: Mask) -> "Survey":
        """As with train, these rows alone say which markers are levels and which offset is the clock."""
        return Survey(self.recipe, self.loaded, self.workspace, chosen)

    def train(self) -> "Survey":
        return self.only(self.division.parts == TRAIN)

    def ask(self, questions: Mapping[K, Question]) -> dict[K, Any]:
        """Every question's answer. They share their passes, and a column is read once in each form."""
        width = len({name for question in questions.values() for name, _ in question.columns})
        room = self.workspace.room // max(width, 1)
        lessons = {key: self._lesson(question, room) for key, question in questions.items()}
        for lesson in lessons.values():
            self._trainer.start(self._plan, lesson)
        self._trainer.finish(self._plan)
        return {key: lesson.learned for key, lesson in lessons.items()}

    def close(self) -> None:
        """Free the columns that were kept between passes. Ask nothing after it."""
        self._trainer.close()

    def _lesson(self, question: Question, room: int) -> Lesson:
        def slot(name: str, form: Form) -> int:
            return self._plan.graph.view(self._column(name), form)

        columns = [self._column(name) for name, _ in question.columns]
        context = Context("survey", columns, [column.name for column in columns])
        context.target = self._column(question.target[0]) if question.target else None
        inputs = [slot(*pair) for pair in question.columns]
        by = None if question.by is None else slot(question.by, "code")
        target = slot(*question.target) if question.target else None
        return Lesson(_Asking(question.learn, room), context, inputs, by, target, "finish", None)

    def _column(self, name: str) -> Column:
        return self.columns.get(name) or self.inputs[name]


class _Asking(Step, frozen=True):
    name = "survey"

    question: Callable[[Context], Learning[Any]]
    room: int  # For each column. Only those that are asked about share it, so few at a time get more.

    def learn(self, context: Context) -> Learning[Any]:
        context.room = self.room * len(context.columns)
        return self.question(context)


class _Counting(Ledger):
    """Stops for nothing, not even for a date that can be read in two ways."""

    def __init__(self) -> None:
        super().__init__(Policy("missing", "100%"))

    def add(self, found: Trouble | None) -> None:
        super().add(found and found._replace(stops=False))
