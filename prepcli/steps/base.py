"""The step contract: what a step declares, and the methods that the engine calls.

A step never holds the table. It requests statistics of the training set, and transforms one batch at a time.
It is a frozen struct of its options, from which come the YAML checks, the JSON Schema and the manual. Its
docstring is its manual entry.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Flag, auto
from functools import lru_cache
from types import NoneType
from typing import Annotated, Any, ClassVar, NamedTuple, final, get_args

import numpy as np
import polars as pl
from msgspec import Meta, Struct
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, mask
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
from prepcli.data.matrix import MatrixData
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType, FileLayout
from prepcli.data.values.dates import parse_dates
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting

Values = pl.Series | NDArray[Any]  # In a float array, NaN is a missing value.
Results = Sequence[Values | MatrixData]


def is_explicit_path(text: str) -> bool:
    """Whether the text is an absolute path, or starts with `./` or `../`."""
    return text.partition("/")[0] in ("", ".", "..")


class Syntax(Flag):
    """How a recipe writes a step, where that is not `name: {option: value, columns: ...}`."""

    USUAL = 0
    MAPPING = auto()  # The item's whole value is its one option.
    OWN_COLUMNS = auto()  # Its options name its columns, so it takes no `columns`.
    STEP_PER_KEY = auto()  # Each key of the mapping is a step of its own.
    BY_COLUMN = auto()  # Outside `columns`, the value may map columns to their mappings.


class Traits(Struct, frozen=True, kw_only=True):
    """What a step declares to the engine. The engine does not decide by a step's name or options."""

    # The columns that it reads.
    multivariate: bool = False  # It takes its columns together, not one by one.
    default_types: tuple[ColumnType, ...] | None = None  # In place of `takes`, given its options.
    own_columns: list[str] | None = None  # The columns that its options name, in place of a selector.
    needs_columns: bool = False  # It has no default selection.
    takes_roles: bool = False  # By default it also takes the columns that have a role.
    changes_other_columns: bool = False  # It changes columns that it was not given.
    using: list[str] | None = None  # A selection that it only reads. These follow its own in a batch.
    by: str | None = None  # The column whose categories each get their own parameters.
    uses_target: bool = False
    uses_time: bool = False
    keys: Sequence[str] = ()  # The columns whose values an earlier row must share to count.
    needs_times: bool = False  # A row with no time is a bad value.
    categories: Sequence[str] = ()  # Those that its options name, even if they look like missing values.
    paths: tuple[str, ...] = ()  # The options that are paths, which a state holds relative to itself.
    paths_or_names: tuple[str, ...] = ()  # The options that are paths if a file is there, and else names.

    # How it is fitted and run.
    fixed: bool = False  # Its parameters come from its options, so it may run before the split.
    fixed_by: str | None = None  # The option that makes it `fixed`, for a hint.
    shared_params: bool = False  # It is fitted once on all of its columns, and transforms them one by one.
    cross_fit: CrossFit | None = None
    # On numbers, `transform` is only NumPy arithmetic on `batch.numbers()` and on `params.numbers(batch)`
    # of a `PerGroup`, so it can be given several columns at once. A column's name only names its outputs.
    vectorized: bool = False
    task_rows: int | None = None  # Rows per task, if each row is so slow that tasks must be small.
    target_train_only: bool = False  # On the target, it changes the training set only.
    validates: bool = False  # It looks for bad values, so it runs even if its column is dropped.

    # What its outputs are.
    keeps_sources: bool = False  # They are added beside its columns, and do not replace them.
    keeps_role: bool = False  # An id, group or time column is still that afterwards.
    keeps_values: bool = False  # It only fills or removes values, so later steps decide the column's type.
    preserves_units: bool = False  # It has no inverse, but `invert` can undo earlier steps through it.
    names: Sequence[str] = ()  # Column names that its options give, for messages about later steps.
    prefix: str | None = None  # What its outputs' names start with, if not with their source's name.
    unseen_result: str = "the overall fit is used"  # Ends the warning about unseen categories.

    # What `lint`, `audit` and the checks of `apply` need to know.
    imputes: bool = False
    scales: bool = False  # It puts numbers on a common scale, whatever their units were.
    encodes_categories: bool = False  # Each category gets a code or a column, with no regard to any order.
    adds_information: bool = False  # Its outputs can predict the target better than its inputs.
    clips_to_missing: bool = False  # The values that it sets to missing are those out of bounds.


_NO_TRAITS = Traits()


class Step(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of all steps. Fields are options, and the first is the one that `name: value` sets."""

    name: ClassVar[str]
    example: ClassVar[str] = ""  # A recipe, for the manual.
    syntax: ClassVar[Syntax] = Syntax.USUAL
    takes: ClassVar[tuple[ColumnType, ...]] = ("number",)  # The types that it takes when no column is named.
    reads: ClassVar[ReadAs] = "number"  # How its columns are parsed.
    hints: ClassVar[Mapping[str, str]] = {}  # For wrong option values that another step stands for.
    params_type: ClassVar[Any] = None  # The type of what `fit` returns.

    def __init_subclass__(cls) -> None:
        """A step with an `example` is named after its class, and an annotated `fit` gives `params_type`."""
        if cls.example and not hasattr(cls, "name"):
            cls.name = re.sub("(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
        returned = get_args(getattr(vars(cls).get("fit"), "__annotations__", {}).get("return"))
        if returned and returned[-1] not in (Any, None, NoneType) and "params_type" not in vars(cls):
            cls.params_type = returned[-1]

    @classmethod
    def appendix(cls) -> str | None:
        """Preformatted text to end its manual entry."""
        return None

    @property
    def traits(self) -> Traits:
        """What the step declares. Use a class attribute if that does not depend on the options."""
        return _NO_TRAITS

    @final
    @property
    def needs_fit(self) -> bool:
        return self.params_type is not None and not self.traits.fixed

    def variant(self) -> "Step":
        """Return the step that does the work, where an option selects the kind of step."""
        return self

    def for_matrix(self) -> "Step | None":
        """The step that takes a matrix as it is. With None, the step gets the matrix's single columns."""
        return None

    def member_params(self, params: Any, index: int) -> Any:
        """From what it fitted on one matrix, the parameters that one column alone would have got."""
        return params

    def expanded(self) -> Sequence["Step"]:
        """The steps that it stands for, such as one for each of its windows. All take the same columns."""
        return [self]

    def prepared(self, context: Context) -> Any:
        """Compute whatever depends on the options and the columns alone. Contexts and batches carry it."""

    def read_as(self, column: Column) -> ReadAs:
        return self.reads

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        """The columns of its batches, and how each is read."""
        return [(column, self.read_as(column)) for column in (*context.columns, *context.using)]

    def fit(self, context: Context) -> Fitting[Any]:
        """Yield aggregations of the training set, in as many passes as needed; return a `params_type`."""
        yield from ()

    def refit(self, context: Context, earlier: Any) -> Fitting[Any]:
        """Fit again, but keep the names and codes of the `earlier` parameters, which are a layout."""
        yield from ()
        return earlier

    def check(self, context: Context, params: Any) -> None:
        """Raise ValueError if the parameters in a state do not match the options or the columns."""

    def value_labels(self, params: Any) -> Mapping[str, str]:
        """What the codes in its output stand for, for the `params_table` of the next step."""
        return {}

    def params_table(self, params: Any, labels: Mapping[str, str]) -> list[dict[str, Any]]:
        """Rows for `explain` to print in place of lists and mappings. Each starts with a label."""
        return []


def task_rows(steps: Sequence[Step], usual: int) -> int:
    """The number of rows in one task that runs these steps."""
    return min([usual, *(rows for step in steps if (rows := step.traits.task_rows))])


class ColumnStep(Step, frozen=True):
    """A step that computes output columns from input columns, row by row."""

    def outputs(self, context: Context) -> list[OutputColumn] | PendingOutputs:
        """Declare the output columns. By default, a number column replaces each input."""
        return [OutputColumn(name, "number", index) for index, name in enumerate(context.names)]

    def fitted_outputs(self, context: Context, params: Any) -> list[OutputColumn]:
        """Name the outputs once fitted, if `outputs` returned `PendingOutputs`."""
        raise NotImplementedError

    def transform(self, params: Any, batch: Batch) -> Results:
        """Return the values of each output. A row's values must not depend on the other rows."""
        raise NotImplementedError

    def transform_train(self, params: Any, batch: Batch, scratch: Any) -> Results:
        """Transform training rows. A cross-fitted step returns out-of-fold values here."""
        return self.transform(params, batch)


class Invertible(ColumnStep, frozen=True):
    def inverse_transform(self, params: Any, batch: Batch) -> Sequence[Values]:
        """Compute the inputs from the outputs, which are read as numbers."""
        raise NotImplementedError


class TableStep(ColumnStep, frozen=True):
    """A step that looks values up in a side table, which the engine reads for it.

    `Context.table` has the schemas of the columns that it uses. They are inferred at fit and saved, so
    loading a state does not need the file.
    """

    file: str

    @property
    def layout(self) -> FileLayout | None:
        """The layout options for its table."""
        return None

    def side_columns(self, context: Context, names: Sequence[str]) -> list[SideColumn]:
        """Choose among the table's columns. Given only the chosen names, it must choose the same."""
        raise NotImplementedError

    def index(self, context: Context, table: SideTable) -> Any:
        """Build what its batches carry as `index`, from all the rows of some keys.

        Its own columns are those keys. They come first in a batch, and their counterparts first in the table.
        """
        raise NotImplementedError

    def indexed_alike(self) -> "TableStep":
        """The step without the options that `index` does not use, so that steps can share one."""
        return self


class Reach(NamedTuple):
    """How far back a step looks: a span of time, in microseconds for dates, and then a number of rows."""

    span: float
    rows: int


class HistoryStep(ColumnStep, frozen=True):
    """A step that looks at earlier rows of the same table, which the engine sorts by key and time for it.

    Its `inputs` begin with the keys and the time. A batch's `index` has the `timeline` of those rows, and the
    step's `column` in that order. What it makes of the target is a feature.
    """

    @property
    def statistics(self) -> Sequence[str]:
        """Those that it computes on windows of its column."""
        return ["last"]

    @property
    def uses_order(self) -> bool:
        """Whether the order of earlier rows that share a time can matter."""
        return True

    def reach(self, horizon: str | None) -> Reach:
        raise NotImplementedError

    def respects_horizon(self, horizon: str) -> bool:
        """Whether its options alone ensure that it reads no row more recent than a horizon."""
        return False

    @final
    def history_inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        """What is read of the earlier rows: the keys, the time, its column, and the ids that order ties."""
        column = context.column
        return [
            *self.inputs(context)[: len(context.keys) + 1],
            (column, self.read_as(column)),
            *((each, "key") for each in context.ids if self.uses_order),
        ]


class RowStep(Step, frozen=True):
    """A step that drops rows: before the split in `prepare`, else from the training set only.

    It never runs in `apply`.
    """

    def keep(self, params: Any, batch: Batch, scratch: Any) -> Mask:
        raise NotImplementedError


class Oversampler(RowStep, frozen=True):
    """A step that adds synthetic training rows. The columns that it varies become floats in every split."""

    def copies_of(self, params: Any, batch: Batch, scratch: Any) -> Integers:
        """The number of synthetic rows to make from each row."""
        raise NotImplementedError

    def vary(self, batch: Batch, copies: SyntheticRows, scratch: Any) -> Floats:
        """Return new `copies.values`. Each may depend on its source row and its own row number only."""
        raise NotImplementedError


class ShapeStep(Step, frozen=True):
    """Drops or renames columns, and changes no value."""

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True)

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
    """Raise a recipe error unless the condition holds."""
    if not condition:
        raise RecipeError(message, hint=hint)


def numbered_names(prefix: str, count: int) -> list[str]:
    """The names `c_0`, `c_1` ..."""
    return (f"{prefix}_" + pl.int_range(count, eager=True).cast(pl.String)).to_list()


def complete_rows(columns: Sequence[pl.Series]) -> Mask:
    """Whether each row has a value in every column."""
    complete = np.ones(len(columns[0]), bool)
    for column in filter(pl.Series.has_nulls, columns):
        complete &= mask(column.is_not_null())
    return complete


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


@lru_cache(maxsize=1024)
def declared_date(text: str) -> int | None:
    """Parse a date in a recipe to microseconds. Returns None if the text is not a date."""
    found = parse_dates(pl.Series([text.strip()]))
    require(
        not found.ambiguous()[0], f"{quoted(text)} may be day-first or month-first", "write it as 2024-01-31"
    )
    require(found.offset[0] is None, f"{quoted(text)} has an offset", "give it in the data's time zone")
    moment: int | None = found.day_first.fill_null(found.month_first).to_physical()[0]
    return moment
