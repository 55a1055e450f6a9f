"""Impute missing values one column at a time, and set placeholder values to missing."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Meta
from msgspec.structs import replace

from prepcli.data.arrays import Floats, Mask, factorize, floats, mask, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.column_data import ColumnLike
from prepcli.data.errors import AmbiguousMarkers
from prepcli.data.schema import Column, ColumnSchema, output_schema
from prepcli.data.settings import Marker
from prepcli.data.values.dates import TIME
from prepcli.data.values.numbers import EXACT_INTEGERS, are_exact, parse_numbers, whole_numbers
from prepcli.data.values.parse import declared_missing
from prepcli.data.values.read_as import READERS, ReadAs, named_type, type_name
from prepcli.data.values.text import as_text, iso_text
from prepcli.stats.aggregation import Fitting
from prepcli.stats.counts import MostFrequent, row_counts, sort_type, value_order
from prepcli.stats.groups import Groups, PerGroup, groups
from prepcli.stats.moments import moments, numbers_of
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import EVERY_TYPE, ColumnStep, Traits, Values, require

Fills = PerGroup[float | str, list[float | str]]

_DAY = 86_400_000_000


class _FillMode(NamedTuple):
    in_days: bool = False
    exact: bool = False  # The column keeps its type.
    has_digits: bool = False  # It came as whole numbers or text, which may have more digits than floats.


class Impute(ColumnStep, frozen=True, dict=True):
    """Fill missing values with the training set's median, mean or mode, or with a constant.

    Numbers and dates default to the median. Text and booleans default to the mode, with ties going to the
    smallest value. `value` alone implies `constant`. `by` fits one value for each category of another column.
    `indicator` adds the missing-value indicator `c_missing`, even if the training set has no missing values.
    On the target, it changes the training set only. A column of numbers that are too long for floats, such as
    64-bit IDs, keeps its type and all its digits.
    """

    example = "columns:\n  income: [impute: {method: median, indicator: true, by: plan}]"
    takes = EVERY_TYPE
    hints = dict.fromkeys(
        ["ffill", "pad", "forward", "forward_fill", "fill_forward", "previous", "last", "locf"],
        "to fill from earlier rows, name a `time` and write `prepare: [fill_forward: {columns: ...}]`",
    ) | dict.fromkeys(
        ["bfill", "backfill", "backward", "interpolate", "linear", "nearest"],
        "that would take values from the future; `fill_forward` takes earlier ones",
    )

    method: Literal["median", "mean", "mode", "constant"] | None = None
    value: str | None = None
    indicator: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        require(self.method != "constant" or self.value is not None, "method constant needs a `value`")
        if self.value is not None:
            require(self.method in (None, "constant"), f"`value` has no use with method {self.method}")
            require(self.by is None, "`by` has no use with a constant")
            require(self.value.strip(), "`value` is blank, which is itself a missing value")

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            default_types=("number",) if self.method in ("median", "mean") else EVERY_TYPE,
            by=self.by,
            fixed=self.value is not None,
            vectorized=True,
            target_train_only=True,
            keeps_role=True,
            keeps_values=True,
            preserves_units=True,
            imputes=True,
        )

    def read_as(self, column: Column) -> ReadAs:
        if _is_exact(column.schema) and (self.value is None or not self._constant(column).has_nulls()):
            return "exact"
        if self.method in ("median", "mean"):
            return "date" if column.kind == "date" else "number"
        if column.kind in ("text", "other") or (
            self.value is not None and self._constant(column).has_nulls()
        ):
            return "category"
        return column.kind

    def prepared(self, context: Context) -> _FillMode:
        column = context.column
        has_digits = column.schema.is_integer or column.schema.stored == "text"
        return _FillMode(self._in_days(column), self.read_as(column) == "exact", has_digits)

    def outputs(self, context: Context) -> list[OutputColumn]:
        column, schema = context.column, None
        if context.prepared.exact:
            schema = replace(output_schema("number", column.schema.stored), exact=True)
        elif context.prepared.in_days:
            schema = output_schema("date", "date")
        kind: Any = {"category": "text", "exact": "number"}.get(read_as := self.read_as(column), read_as)
        filled = OutputColumn(context.name, kind, schema=schema, numeric=sort_type(column) == "number")
        indicator = OutputColumn(f"{context.name}_missing", "flag", leaves_chain=True)
        return [filled, indicator] if self.indicator else [filled]

    def fit(self, context: Context) -> Fitting[Fills]:
        column, read_as = context.column, self.read_as(context.column)
        if markers := column.schema.ambiguous_markers:
            raise AmbiguousMarkers(self.name, column.name, markers)  # The engine adds the other such columns.
        grouping = yield from groups(context, self.by)
        if self.value is not None:
            as_written = read_as in ("category", "exact")
            fills = pl.Series([self.value.strip()]) if as_written else self._constant(column)
        elif self.method == "mode" or read_as in ("category", "flag"):
            fills = yield from _modes(context, grouping)
        elif read_as == "number":
            *each, overall = (yield from self._center(context, grouping, numbers_of)).tolist()
            return grouping.params(overall, each)
        elif read_as == "exact":
            fills = yield from self._exact_center(context, grouping)
        else:
            center = yield from self._center(context, grouping, lambda b: floats(b.column.to_physical()))
            center = center // _DAY * _DAY if self._in_days(column) else center.round()
            fills = pl.Series(center.astype(np.int64)).cast(TIME)
        fills = _exact_text(context, fills) if read_as == "exact" else fills
        *each, overall = _to_json(fills)
        return grouping.params(overall, each)

    def check(self, context: Context, params: Fills) -> None:
        params.check()
        wanted = str if self.read_as(context.column) in ("category", "date") else float
        if self.read_as(context.column) == "exact":
            is_valid = not _in_saved_type(params.series, context.column.schema).has_nulls()
        else:
            is_valid = set(map(type, params.entries())) == {wanted}
        if not is_valid:
            raise ValueError("a value is not of the column's type")

    def transform(self, params: Fills, batch: Batch) -> list[Values]:
        mode: _FillMode = batch.prepared or _FillMode(has_digits=True)  # A block may hold any column.
        is_numeric = batch.column_data.dtype.is_numeric()
        filled: Values
        if is_numeric and batch.by is None and not mode.exact:
            values, (fill,) = batch.numbers(), params.numbers(batch)
            missing = np.isnan(values)
            filled = np.where(missing, fill, values) if np.count_nonzero(missing) else values
        else:
            column = batch.column
            missing = mask(column.is_null())
            fills = _typed_fills(params, column.dtype, mode.exact)
            fills = fills if batch.by is None else fills.gather(params.codes(batch, missing))
            filled = fills.zip_with(pl.Series(missing), column.cast(fills.dtype))
            if mode.in_days:
                filled = iso_text(filled)
        if is_numeric and not mode.exact:
            filled = _refuse_long_integers(filled, missing, batch, mode.has_digits)
        batch.count(Event.FILLED, missing)
        return [filled, missing][: 1 + self.indicator]

    def _center(self, context: Context, grouping: Groups, pick: Callable[[Batch], Floats]) -> Fitting[Floats]:
        if self.method == "mean":
            return (yield from moments(context, grouping, pick)).mean
        found: Floats = (yield from quantiles(context, [0.5], grouping, pick))[0]
        return found

    def _exact_center(self, context: Context, grouping: Groups) -> Fitting[pl.Series]:
        """Refine the center from the distances to an approximate one, which floats hold exactly."""
        schema, approximate = context.column.schema, (yield from self._center(context, grouping, numbers_of))
        if not schema.is_integer:
            return pl.Series(approximate).cast(named_type(schema.stored or ""))
        if np.abs(approximate).min() < 1e9:  # Rounding would change these by more than a billionth.
            return pl.Series(np.where(np.abs(approximate) < 1e9, approximate, approximate.round()))
        origin = pl.Series(approximate[-1:].round()).cast(pl.Int128)

        def distances(batch: Batch) -> Floats:
            return floats((batch.column.cast(pl.Int128) - origin).cast(pl.Float64))

        distance = yield from self._center(context, grouping, distances)
        return pl.Series(distance.round()).cast(pl.Int128) + origin

    def _in_days(self, column: Column) -> bool:
        """Whether to write the dates without a time of day, as they came."""
        if self.read_as(column) != "date" or column.schema.stored != "date":
            return False
        return self.value is None or self._constant(column).to_physical()[0] % _DAY == 0

    def _constant(self, column: Column) -> pl.Series:
        own = column.schema
        schema = ColumnSchema(
            column.kind,
            dates=own.dates,
            years_from=own.years_from,
            timezone=own.timezone,
            naive_times="local",
        )
        return READERS[column.kind](pl.Series([self.value]), schema, "point").values  # type: ignore[index]


class AsMissing(ColumnStep, frozen=True):
    """Set placeholder values, such as 0, -200 or 999, to missing.

    Numbers match by value. All other values stay as they are.
    """

    example = "columns:\n  age: [as_missing: 999, impute]"
    takes = EVERY_TYPE
    reads = "cells"
    traits = Traits(keeps_role=True, keeps_values=True, preserves_units=True)

    values: Annotated[list[Marker], Meta(min_length=1)]

    def outputs(self, context: Context) -> list[OutputColumn]:
        column = context.column
        if column.typed:
            return [OutputColumn(context.name, column.kind, numeric=column.numeric)]
        categories = tuple(value for value in column.schema.levels if value not in self.values)
        missing = None if column.schema.missing is None else ()
        # A long number that stands for a missing value is no reason to keep the others from being floats.
        exact = column.schema.exact and are_exact(floats(parse_numbers(pl.Series(self.values), "point")))
        schema = replace(column.schema, levels=categories, missing=missing, exact=exact)
        return [OutputColumn(context.name, column.kind, schema=schema)]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        found = declared_missing(
            batch.column, replace(output_schema("number"), missing=tuple(self.values)), "point"
        )
        batch.count(Event.SET_MISSING, found)
        return [set_missing(batch.column, found)]


def _modes(context: Context, grouping: Groups) -> Fitting[pl.Series]:
    kind = sort_type(context.column)

    def pick(batch: Batch) -> dict[str, ColumnLike]:
        return {"value": batch.column, **({"group": pl.Series(grouping.codes(batch))} if grouping else {})}

    def modes(found: pl.DataFrame) -> pl.Series:
        """The most frequent value of each group, and last that of all rows."""
        order, count = value_order(kind), pl.col("count")
        totals = found.group_by("value").agg(count.sum()) if grouping else found
        overall = totals.filter(count == count.max()).bottom_k(1, by=order)["value"]
        if not grouping:
            return overall
        groups, counts = found["group"].to_numpy(), found["count"].to_numpy()
        most = np.zeros(len(grouping) + 2, np.int64)  # Two more, for the negative codes.
        np.maximum.at(most, groups, counts)
        each = found.filter((groups >= 0) & (counts == most[groups]))
        values, codes = factorize(each["value"])
        by_rank = values.to_frame("value").select(pl.arg_sort_by(order, nulls_last=True)).to_series()
        least = np.full(len(grouping), len(values))  # The rank of each group's smallest.
        np.minimum.at(least, each["group"].to_numpy(), by_rank.to_numpy().argsort().take(codes))
        return pl.concat([values[by_rank][least[least < len(values)]], overall])

    def prune(found: pl.DataFrame) -> pl.DataFrame:
        return found.filter(pl.col("value").is_in(modes(found.drop_nulls()).implode()))

    found = (yield from row_counts(pick, prune if grouping else MostFrequent(kind, 1))).drop_nulls()
    if found.is_empty():
        raise context.empty()
    return modes(found)


def _to_json(values: pl.Series) -> list[Any]:
    if values.dtype == TIME:
        return iso_text(values).to_list()
    return (values.cast(pl.Float64) if values.dtype.is_numeric() else values).to_list()


def _is_exact(schema: ColumnSchema) -> bool:
    return schema.exact and (schema.is_integer or (schema.stored or "").startswith("decimal"))


def _in_saved_type(values: pl.Series, schema: ColumnSchema) -> pl.Series:
    """Convert values to the column's stored type, with null for those that do not fit."""
    if values.dtype.is_float() and schema.is_integer:
        values = whole_numbers(values, pl.Series([0.0]), pl.Int128)
    return READERS["exact"](as_text(values), output_schema("number", schema.stored), "point").values


def _exact_text(context: Context, values: pl.Series) -> pl.Series:
    """Fill values as text, because JSON readers round long numbers."""
    fills = _in_saved_type(values, context.column.schema)
    if fills.has_nulls():
        raise context.error(
            f"{as_text(values.filter(fills.is_null()))[0]} does not fit the column's type, "
            f"{context.column.schema.stored}, and some of its numbers are too long for floats",
            "fill it with the mode or a whole number, or put `cast: number` first to round those",
        )
    return as_text(fills)


def _refuse_long_integers(filled: Values, missing: Mask, batch: Batch, has_digits: bool) -> Values:
    """Report integers that floats would round as bad values, if the column had none at fit."""
    if not (has_digits or batch.column_data.dtype.is_integer()):
        return filled
    values = floats(filled) if isinstance(filled, pl.Series) else filled
    if are_exact(values):
        return filled
    long = (np.abs(values) >= EXACT_INTEGERS) & ~missing
    hint = "fit on data that has such numbers, or put `cast: number` first to round them"
    batch.report_bad_values(
        long, "has more digits than a float holds, and the training set had no such number", hint=hint
    )
    return np.where(long, np.nan, values)


def _typed_fills(params: Fills, dtype: pl.DataType, exact: bool) -> pl.Series:
    fills = params.series
    if exact:
        return _in_saved_type(fills, output_schema("number", type_name(dtype)))
    if dtype == TIME:
        return READERS["date"](fills, output_schema("date"), "point").values
    return fills.cast(pl.Float64 if dtype.is_numeric() else pl.String)
