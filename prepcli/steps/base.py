"""The step contract. A step never holds the table: it asks for statistics, and changes one batch at a time.

A step is a frozen struct of its options, from which come the YAML checks, the JSON Schema and the manual.
Its docstring is its manual entry.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import polars as pl
from msgspec import Meta, Struct
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask
from prepcli.data.batch import (
    Batch,
    Context,
    CrossFit,
    OutputColumn,
    PendingOutputs,
    SideColumn,
    SideTable,
    SyntheticRows,
)
from prepcli.data.errors import RecipeError
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType, Layout
from prepcli.data.values.dates import parse_dates
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting

Values = pl.Series | NDArray[Any]  # In a float array, NaN is a gap.


def is_explicit_path(text: str) -> bool:
    return text.partition("/")[0] in ("", ".", "..")


class Step(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What all steps share. The first field is the option that `name: value` sets."""

    name: ClassVar[str]
    example: ClassVar[str]  # A recipe, for the manual; a test runs it.
    params_type: ClassVar[Any] = None
    reads: ClassVar[ReadAs] = "number"
    takes: ClassVar[tuple[ColumnType, ...]] = ("number",)  # The features that it takes when none are named.
    is_mapping: ClassVar[bool] = False  # The item's whole value is its one option.
    names_own_columns: ClassVar[bool] = False  # Its options name its columns; see `own_columns`.
    uses_target: ClassVar[bool] = False
    explains_each: ClassVar[tuple[str, ...]] = ()  # Learned mappings that `explain` lists in full.
    task_rows: ClassVar[int | None] = None  # Given if rows are costly, so that few keep every core busy.
    # Options that are paths. The engine keeps them such that they can be opened; see
    # engine/planning/paths.py.
    paths: ClassVar[tuple[str, ...]] = ()
    # Options that are paths if something is there, and else names. `is_explicit_path` tells a step which.
    paths_or_names: ClassVar[tuple[str, ...]] = ()

    @property
    def needs_fit(self) -> bool:
        return self.params_type is not None

    @property
    def multivariate(self) -> bool:
        """It takes its columns together, not one by one."""
        return False

    @property
    def grouped_by(self) -> str | None:
        return getattr(self, "by", None)

    @property
    def uses_time(self) -> bool:
        """It needs the recipe's `time`, which its context then has."""
        return False

    @property
    def cross_folds(self) -> CrossFit | None:
        """The folds that its batches carry, if it cross-fits."""
        return None

    def variant(self) -> "Step":
        """The step that does the work, where an option decides what sort of step this is."""
        return self

    def prepared(self, context: Context) -> Any:
        """Whatever follows from the options and the columns alone. Contexts and batches carry it."""

    def default_kinds(self) -> tuple[ColumnType, ...]:
        return self.takes

    def own_columns(self) -> list[str] | None:
        """The columns that its options name, if it takes those and not a choice."""
        return None

    def also_reads(self) -> list[str] | None:
        """A choice of columns that it reads and leaves as they are. They follow its own in a batch."""
        return getattr(self, "using", None)

    def named_categories(self) -> Sequence[str]:
        """The levels that its options name. They are levels even if they look like gap markers."""
        return getattr(self, "levels", None) or ()

    def read_as(self, column: Column) -> ReadAs:
        return self.reads

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        """What `Batch.columns` holds."""
        return [(column, self.read_as(column)) for column in (*context.columns, *context.using)]

    def check(self, context: Context, params: Any) -> None:
        """Raise ValueError if what a state says it learned does not fit its columns."""

    def fit(self, context: Context) -> Fitting[Any]:
        """Ask for statistics of train, in as many rounds as needed, and return a `params_type`."""
        yield from ()


def task_rows(steps: Sequence[Step], usual: int) -> int:
    """How many rows one task takes through some steps."""
    return min([usual, *(step.task_rows for step in steps if step.task_rows)])


class ColumnStep(Step, frozen=True):
    """Makes columns from columns, row by row."""

    target_train_only: ClassVar[bool] = False  # On the target, it changes train only.
    keeps_role: ClassVar[bool] = False  # It mends a column, so an id, group or time is still that.
    keeps_values: ClassVar[bool] = False  # It only fills or blanks, so later steps say what the type is.
    keeps_sources: ClassVar[bool] = False
    checks: ClassVar[bool] = False  # It looks for bad values, so it runs even if its column is dropped.
    preserves_units: ClassVar[bool] = (
        False  # It has no inverse but keeps the units, so `invert` can go on past it.
    )
    # On numbers, its `apply` is NumPy's arithmetic on `batch.numbers()` and, if it learns a `PerGroup`, on
    # `learned.numbers(batch)`, and nothing else. So it can be given a `ColumnBlock`.
    vectorized: ClassVar[bool] = False

    @property
    def pooled(self) -> bool:
        """It learns once from all of its columns, and then takes them one by one."""
        return False

    def outputs(self, context: Context) -> list[OutputColumn] | PendingOutputs:
        return [OutputColumn(context.name, "number")]

    def fitted_outputs(self, context: Context, params: Any) -> list[OutputColumn]:
        """The outputs that were `PendingOutputs`."""
        raise NotImplementedError

    def transform(self, params: Any, batch: Batch) -> Sequence[Values]:
        raise NotImplementedError

    def transform_train(self, params: Any, batch: Batch, scratch: Any) -> Sequence[Values]:
        return self.transform(params, batch)


class Invertible(ColumnStep, frozen=True):
    def inverse_transform(self, params: Any, batch: Batch) -> Sequence[Values]:
        """From the outputs, as numbers, back to the inputs."""
        raise NotImplementedError


class TableStep(ColumnStep, frozen=True):
    """Looks values up in another table, which the engine reads for it.

    `Context.table` has the meanings of the columns that it wants. They are judged at fit and saved, so only
    `apply` needs the file.
    """

    paths = ("file",)

    file: str

    @property
    def layout(self) -> Layout | None:
        """The layout options for its table."""
        return None

    def side_columns(self, context: Context, names: Sequence[str]) -> list[SideColumn]:
        """Which of the table's columns it wants. Given just those, it must want the same."""
        raise NotImplementedError

    def index(self, context: Context, table: SideTable) -> Any:
        """What its batches carry as `prepared`."""
        raise NotImplementedError


class RowStep(Step, frozen=True):
    """Chooses rows: before the split in `prepare`, else in train alone. It never runs in `apply`."""

    takes_roles: ClassVar[bool] = False  # When no columns are named, it takes those with a role too.

    def keep(self, params: Any, batch: Batch, scratch: Any) -> Mask:
        raise NotImplementedError


class Oversampler(RowStep, frozen=True):
    """Adds copies of train rows, and may vary them in its own columns. Those become floats in every part."""

    def copies_of(self, params: Any, batch: Batch, scratch: Any) -> Integers:
        """How many to make of each row."""
        raise NotImplementedError

    def vary(self, batch: Batch, copies: SyntheticRows, scratch: Any) -> Floats:
        """New `copies.values`. Each may depend on its source and its own number, but on no other row."""
        raise NotImplementedError


class ShapeStep(Step, frozen=True):
    """Drops or renames columns, and changes no value."""

    needs_columns: ClassVar[bool] = False  # It has no default choice.
    sees_all: ClassVar[bool] = False  # It changes columns that it was not given.

    @property
    def multivariate(self) -> bool:
        return True

    def reshape(self, context: Context, params: Any, every: Sequence[Column]) -> dict[str, str | None]:
        """The new name of each column that changes, or None to drop it."""
        raise NotImplementedError


EVERY_TYPE: tuple[ColumnType, ...] = ("number", "text", "date", "flag")

Positive = Annotated[float, Meta(gt=0)]
AtLeastOne = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Percent = Annotated[float, Meta(ge=0, le=100)]
TextList = Annotated[list[str], Meta(min_length=1)]


def require(condition: object, message: str, hint: str | None = None) -> None:
    if not condition:
        raise RecipeError(message, hint=hint)


def pattern_groups(pattern: str) -> list[str]:
    """The names of a pattern's groups; those without one are numbered."""
    try:
        pl.Series([""]).str.contains(pattern)
        return pl.Series([""]).str.extract_groups(pattern).struct.fields
    except pl.exceptions.PolarsError as error:
        cause = next(
            (line for line in str(error).splitlines() if line.startswith("error: ")), "it is too large"
        )
        raise RecipeError(f"the pattern cannot be read: {cause.removeprefix('error: ')}") from None


def declared_date(text: str) -> int | None:
    """A date in a recipe, in microseconds, or None if the text is no date."""
    found = parse_dates(pl.Series([text.strip()]))
    require(
        not found.ambiguous()[0], f"{quoted(text)} may be day-first or month-first", "write it as 2024-01-31"
    )
    require(
        found.offset[0] is None, f"{quoted(text)} has an offset", "give it on the data's clock, without one"
    )
    moment: int | None = found.day_first.fill_null(found.month_first).to_physical()[0]
    return moment
