"""Categorical encoders that do not use the target."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Floats, Integers, Mask, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn, PendingOutputs
from prepcli.data.categories import UNSEEN, Categories, check_distinct, distinct_categories
from prepcli.data.column_data import MISSING
from prepcli.data.limits import MAX_MATRIX_COLUMNS
from prepcli.data.matrix import SparseData
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import CATEGORICAL
from prepcli.data.settings import ColumnType
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, Params, total
from prepcli.stats.counts import MostFrequent, amounts_as_text, category_counts
from prepcli.steps.base import (
    AtLeastOne,
    ColumnStep,
    Invertible,
    Results,
    TextList,
    Traits,
    Values,
    numbered_names,
)

_REFUSED_IN_NAMES = re.compile(r'[\[\]<>{}",:\x00-\x1f\x7f]')  # By XGBoost or LightGBM.
_UNSEEN_RESULTS = {"code": "encoded as -1", "missing": "set to missing"}


class CategoryList(Params, frozen=True):
    is_layout = True

    levels: list[str]

    def __post_init__(self) -> None:
        check_distinct(self.levels)

    def categories(self) -> Categories:
        return self.table

    @cached_property
    def table(self) -> Categories:
        return Categories(self.levels)

    def codes(self, batch: Batch, stop: bool = False) -> Integers:
        """Look up the values. Unseen categories are counted, or are bad if `stop` or on the target."""
        codes = self.table.codes(batch.column_data, batch)
        unseen = codes == UNSEEN
        if not (stop or batch.on_target):
            batch.count(Event.UNSEEN, unseen)
        elif unseen.any():
            batch.report_bad_values(
                unseen,
                "is not a known category",
                hint=f"the categories are {listed(map(quoted, self.levels))}",
            )
            codes[unseen] = MISSING
        return codes


class CategoryCodes(CategoryList, frozen=True):
    def integer_codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.levels)}


class OneHotParams(CategoryList, frozen=True):
    gaps: bool = False


def category_column(prefix: str, category: str, kind: ColumnType) -> OutputColumn:
    return OutputColumn(safe_name(f"{prefix}_{category}"), kind, from_category=True)


def category_matrix(prefix: str, categories: Sequence[str], kind: ColumnType) -> OutputColumn:
    """A column for each category."""
    names = (f"{prefix}_" + pl.Series(categories, dtype=pl.String)).str.replace_all(
        _REFUSED_IN_NAMES.pattern, "_"
    )
    return OutputColumn(safe_name(prefix), kind, from_category=True, members=names.to_list())


def indicator_matrix(codes: Integers, width: int, missing: Mask | None = None) -> SparseData:
    """A one in each row's column, unless its code is negative."""
    rows = np.flatnonzero(codes >= 0)
    return SparseData.of_entries(rows, codes[rows], np.ones(len(rows), np.int8), len(codes), width, missing)


def safe_name(name: str) -> str:
    return _REFUSED_IN_NAMES.sub("_", name)


class CategoryStep(ColumnStep, frozen=True):
    """A step on a categorical column. Its pending outputs are a column for each of the fitted `levels`."""

    reads: ClassVar[ReadAs] = "code"
    takes = ("text",)

    def fitted_outputs(self, context: Context, params: Any) -> list[OutputColumn]:
        pending = self.outputs(context)
        assert isinstance(pending, PendingOutputs)
        return [category_matrix(context.name, params.levels, pending.kind)]


class OneHot(CategoryStep, Invertible, frozen=True):
    """One-hot encode a categorical column: an indicator (dummy) column `c_category` for each category.

    `c_missing` is added if the training set has missing values. Characters that XGBoost or LightGBM reject in
    names become `_`. `levels` lists the categories in place of those of the training set. `drop: first`
    leaves the first category out, and `drop: binary` does so if there are two. An unseen category is encoded
    as all zeros. `invert` returns the category with the largest value.
    """

    example = "columns:\n  channel: [one_hot]"

    drop: Literal["none", "first", "binary"] = "none"
    levels: TextList | None = None
    unseen: Literal["zeros", "stop"] = "zeros"
    max_levels: AtLeastOne = 1000

    @property
    def traits(self) -> Traits:
        return Traits(
            categories=self.levels or (), encodes_categories=True, unseen_result="encoded as all zeros"
        )

    def outputs(self, context: Context) -> PendingOutputs:
        return PendingOutputs(safe_name(context.name), "flag")

    def fitted_outputs(self, context: Context, params: OneHotParams) -> list[OutputColumn]:
        categories = params.levels[self._dropped(params) :] + ["missing"] * params.gaps
        return [category_matrix(context.name, categories, "flag")]

    def fit(self, context: Context) -> Fitting[OneHotParams]:
        if self.levels:
            missing = yield from total(lambda batch: batch.column_data.null_count())
            return OneHotParams(distinct_categories(self.levels, context.column), missing > 0)
        found = yield from category_counts(context, MostFrequent("text", self.max_levels + 1, refuses=True))
        if len(found.values) > self.max_levels:
            raise context.error(
                f"the training set has more categories than the {self.max_levels:,} that `max_levels` allows",
                amounts_as_text(context.column, found.values)
                or "put `rare` first, use `target_encode`, or raise `max_levels`",
            )
        if self.drop == "first" and len(found.values) == 1 and not found.missing:
            context.notice("the training set has one category, so `drop: first` leaves no column")
        return OneHotParams(found.values.to_list(), found.missing > 0)

    def transform(self, params: OneHotParams, batch: Batch) -> Results:
        codes = params.codes(batch, self.unseen == "stop").astype(np.min_scalar_type(-len(params.levels) - 2))
        wanted = [*range(self._dropped(params), len(params.levels)), *[MISSING] * params.gaps]
        if batch.wants_matrix:
            columns = np.full(len(params.levels) + 2, -1)
            columns[wanted] = np.arange(len(wanted))
            batch.count(Event.MISSING_AS_ZEROS, 0 if params.gaps else batch.column_data.null_count())
            return [indicator_matrix(columns[codes], len(wanted))]
        indicators = (codes == np.array(wanted, codes.dtype)[:, None]).view(np.int8)
        if not params.gaps:
            if batch.on_target and (codes == MISSING).any():  # A row with no label is no class.
                return [np.where(codes == MISSING, np.nan, indicator) for indicator in indicators]
            batch.count(Event.MISSING_AS_ZEROS, batch.column_data.null_count())
        return list(indicators)

    def inverse_transform(self, params: OneHotParams, batch: Batch) -> list[Values]:
        scores = batch.matrix()
        if self._dropped(params):
            scores = np.vstack([1 - scores.sum(axis=0), scores])
        unknown = np.isnan(scores).any(axis=0) | ~scores.any(axis=0)
        return [params.table.decode(np.where(unknown, MISSING, scores.argmax(axis=0)))]

    def _dropped(self, params: CategoryList) -> bool:
        return self.drop == "first" or (self.drop == "binary" and len(params.levels) == 2)


class _IntegerEncoder(CategoryStep, Invertible, frozen=True):
    tolerance: ClassVar[float] = 1e-6  # How far from a code a value may be in `invert`.

    def transform(self, params: CategoryCodes, batch: Batch) -> list[Values]:
        unseen = self.unseen  # type: ignore[attr-defined]  # Each subclass has this option.
        codes = params.codes(batch, unseen == "stop")
        missing = codes == MISSING if unseen == "code" else codes < 0
        return [set_missing(pl.Series(np.maximum(codes, -1).astype(np.int32)), missing)]

    def inverse_transform(self, params: CategoryList, batch: Batch) -> list[Values]:
        values = batch.numbers()
        codes = np.rint(values)
        valid = (codes >= -1) & (codes < len(params.levels)) & (np.abs(values - codes) < self.tolerance)
        batch.report_bad_values(~valid & ~np.isnan(values), "is the code of no category")
        return [params.table.decode(np.where(valid, codes, MISSING).astype(np.int64))]


class Ordinal(_IntegerEncoder, frozen=True):
    """Ordinal-encode categories as integers from 0, in the order of `levels`.

    `unseen: code` encodes any other category as -1. `invert` rounds to the nearest code.
    """

    example = "columns:\n  plan: [ordinal: [basic, standard, premium]]"
    tolerance = 1.0

    levels: TextList
    unseen: Literal["stop", "missing", "code"] = "stop"

    @property
    def traits(self) -> Traits:
        return Traits(categories=self.levels, fixed=True, unseen_result=_UNSEEN_RESULTS.get(self.unseen, ""))

    def fit(self, context: Context) -> Fitting[CategoryCodes]:
        yield from ()
        return CategoryCodes(distinct_categories(self.levels, context.column))


class Label(_IntegerEncoder, frozen=True):
    """Label-encode categories as integers from 0, in sorted order.

    `unseen: code` encodes a category that was not seen in training as -1.
    """

    example = "columns:\n  country: [label]"

    unseen: Literal["code", "missing", "stop"] = "code"

    @property
    def traits(self) -> Traits:
        return Traits(encodes_categories=True, unseen_result=_UNSEEN_RESULTS.get(self.unseen, ""))

    def fit(self, context: Context) -> Fitting[CategoryCodes]:
        return CategoryCodes((yield from category_counts(context)).values.to_list())


class EnumCategories(CategoryCodes, frozen=True):
    @cached_property
    def by_code(self) -> pl.Series:
        return self.table.names.cast(pl.Enum(self.table.names)).extend_constant(None, 2)


class Category(CategoryStep, frozen=True):
    """Keep a column categorical, with the training set's categories, for LightGBM, XGBoost or CatBoost.

    It is a dictionary column in Parquet and Arrow, a pandas Categorical or a Polars Enum. Every split and
    every later file has all the categories, in sorted order, so their codes never change. CSV and JSON hold
    the text. An unseen category becomes missing. Put it last: a later step on the column gives plain text.
    """

    example = "columns:\n  country: [category]"
    traits = Traits(preserves_units=True, unseen_result="set to missing")

    def outputs(self, context: Context) -> list[OutputColumn]:
        # With a schema, later steps parse it, and so get text.
        numeric = context.column.numeric or context.column.kind == "number"
        return [OutputColumn(context.name, "text", schema=CATEGORICAL, numeric=numeric)]

    def fit(self, context: Context) -> Fitting[EnumCategories]:
        return EnumCategories((yield from category_counts(context)).values.to_list())

    def transform(self, params: EnumCategories, batch: Batch) -> list[Values]:
        return [params.by_code.gather(params.codes(batch))]


class Frequencies(CategoryList, frozen=True):
    is_layout = False

    shares: list[Annotated[float, Meta(gt=0, le=1)]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.shares) != len(self.levels):
            raise ValueError("`levels` and `shares` differ in length")

    @cached_property
    def by_code(self) -> Floats:
        return np.array([*self.shares, 0, np.nan])


class Frequency(CategoryStep, frozen=True):
    """Frequency-encode each category as its share of the training rows.

    An unseen category becomes 0, and a missing value stays missing.
    """

    example = "columns:\n  city: [frequency]"
    traits = Traits(unseen_result="encoded as 0")

    def fit(self, context: Context) -> Fitting[Frequencies]:
        categories, counts, _ = yield from category_counts(context)
        return Frequencies(categories.to_list(), (counts / context.rows).tolist())

    def transform(self, params: Frequencies, batch: Batch) -> list[Values]:
        return [params.by_code[params.codes(batch)]]


class Hash(CategoryStep, frozen=True):
    """Hash each category to one of the indicator columns `c_0`, `c_1` ... (feature hashing).

    No category is unseen, but some share a column. The column is the absolute value of the signed 32-bit
    MurmurHash3 of the category's UTF-8 text, with seed 0, modulo `buckets`, as in scikit-learn's
    FeatureHasher without alternating signs. A missing value stays missing, so put `impute` first if there may
    be any. In a sparse output, such as npz, its row is all zeros instead, and a warning counts those rows.
    """

    example = "columns:\n  city: [hash: 8]"
    traits = Traits(encodes_categories=True)

    buckets: Annotated[int, Meta(ge=1, le=MAX_MATRIX_COLUMNS)] = 32

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "flag", members=numbered_names(context.name, self.buckets))]

    def transform(self, params: None, batch: Batch) -> Results:
        import mmh3

        categories, codes = batch.column_data.codes()
        hashes = np.array([*map(mmh3.hash, categories.to_list()), 0], np.int64)
        return [indicator_matrix((np.abs(hashes) % self.buckets)[codes], self.buckets, codes == MISSING)]
