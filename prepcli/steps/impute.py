"""Gaps: filling them, and finding those in disguise."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Meta
from msgspec.structs import replace

from prepcli.data.arrays import Floats, Mask, floats, mask, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.column_data import (
    ColumnLike,
)
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column, ColumnSchema, output_schema
from prepcli.data.settings import Marker
from prepcli.data.values.dates import TIME, iso_text
from prepcli.data.values.numbers import EXACT_INTEGERS, parse_numbers, whole_numbers
from prepcli.data.values.parse import are_exact, as_text, declared_missing
from prepcli.data.values.read_as import READERS, ReadAs, named_type, type_name
from prepcli.stats.aggregation import Fitting
from prepcli.stats.counts import row_counts, sorts_as, value_order
from prepcli.stats.groups import Groups, PerGroup, groups
from prepcli.stats.moments import moments, numbers_of
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import EVERY_TYPE, ColumnStep, Traits, Values, require

Fills = PerGroup[float | str]

_DAY = 86_400_000_000


class _Handling(NamedTuple):
    in_days: bool = False
    exact: bool = False  # The column keeps its type.
    has_digits: bool = False  # It came as whole numbers or text, which may have more digits than floats.


class Impute(ColumnStep, frozen=True):
    """Fill gaps with a value learned from train, or with a constant.

    Numbers and dates default to the median; text and flags to the mode, with ties going to the smallest
    value. `value` alone means `constant`. `indicator` also makes the flag `c_missing`, even if train has no
    gaps. On the target, it changes train only. A column of numbers that are too long for floats, such as
    64-bit IDs, keeps its type and all its digits.
    """

    name = "impute"
    example = "columns:\n  income: [impute: {method: median, indicator: true, by: plan}]"
    params_type = Fills

    method: Literal["median", "mean", "mode", "constant"] | None = None
    value: str | None = None
    indicator: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        require(self.method != "constant" or self.value is not None, "method constant needs a `value`")
        if self.value is not None:
            require(self.method in (None, "constant"), f"`value` has no use with method {self.method}")
            require(self.by is None, "`by` has no use with a constant")
            require(self.value.strip(), "`value` is blank, which is a gap itself")

    @property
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
            return "level"
        return column.kind

    def prepared(self, context: Context) -> _Handling:
        column = context.column
        has_digits = column.schema.is_integer or column.schema.stored == "text"
        return _Handling(self._in_days(column), self.read_as(column) == "exact", has_digits)

    def outputs(self, context: Context) -> list[OutputColumn]:
        read_as, numeric = self.read_as(context.column), sorts_as(context.column) == "number"
        filled = OutputColumn(context.name, "text" if read_as == "level" else read_as, numeric=numeric)  # type: ignore[arg-type]
        if read_as == "exact":
            schema = replace(output_schema("number", context.column.schema.stored), exact=True)
            filled = OutputColumn(context.name, "number", schema=schema)
        if self._in_days(context.column):
            filled = filled._replace(schema=output_schema("date", "date"))
        return [filled, OutputColumn(f"{context.name}_missing", "flag", side=True)][: 1 + self.indicator]

    def fit(self, context: Context) -> Fitting[Fills]:
        column, read_as = context.column, self.read_as(context.column)
        _check_markers(context)
        if self.value is not None and read_as == "exact":
            return _exact_fills(context, Groups(), pl.Series([self.value.strip()]))
        if self.value is not None:
            return PerGroup(self.value.strip() if read_as == "level" else _saved(self._constant(column))[0])
        levels = yield from groups(self.by)
        if self.method == "mode" or read_as in ("level", "flag"):
            fills = yield from _modes(context, levels)
            if read_as == "exact":
                return _exact_fills(context, levels, fills)
        else:
            middle = yield from self._middle(context, levels, _ticks if read_as == "date" else numbers_of)
            if read_as == "number":
                return levels.params(float, middle)
            if read_as == "exact":
                return _exact_fills(context, levels, (yield from self._exact_middle(context, levels, middle)))
            if self._in_days(column):
                middle = middle // _DAY * _DAY
            fills = pl.Series(middle.round().astype(np.int64)).cast(TIME)
        return levels.params(lambda fill: fill, _saved(fills))

    def check(self, context: Context, params: Fills) -> None:
        wanted = str if self.read_as(context.column) in ("level", "date") else float
        if self.read_as(context.column) == "exact":
            is_valid = not _in_saved_type(params.series, context.column.schema).has_nulls()
        else:
            is_valid = all(isinstance(fill, wanted) for fill in params.entries())
        if not is_valid:
            raise ValueError("a value is not of the column's type")

    def transform(self, params: Fills, batch: Batch) -> list[Values]:
        handling: _Handling = batch.prepared or _Handling(has_digits=True)  # A band may hold any column.
        is_numeric = batch.cells.dtype.is_numeric()
        filled: Values
        if is_numeric and batch.by is None and not handling.exact:
            values, (fill,) = batch.numbers(), params.numbers(batch)
            gaps = np.isnan(values)
            filled = np.where(gaps, fill, values) if gaps.any() else values
        else:
            column = batch.column
            gaps = mask(column.is_null())
            fills = _fills(params, column.dtype, handling.exact)
            fills = fills if batch.by is None else fills.gather(params.codes(batch, gaps))
            filled = fills.zip_with(pl.Series(gaps), column.cast(fills.dtype))
            if handling.in_days:
                filled = iso_text(filled)
        if is_numeric and not handling.exact:
            filled = _without_rounded(filled, gaps, batch, handling.has_digits)
        batch.count(Event.FILLED, gaps)
        return [filled, gaps][: 1 + self.indicator]

    def _middle(self, context: Context, levels: Groups, pick: Callable[[Batch], Floats]) -> Fitting[Floats]:
        if self.method == "mean":
            return (yield from moments(context, levels, pick)).mean
        found: Floats = (yield from quantiles(context, [0.5], levels, pick))[0]
        return found

    def _exact_middle(self, context: Context, levels: Groups, rough: Floats) -> Fitting[pl.Series]:
        """Floats hold the distances from the `rough` middle exactly, where those are small."""
        schema = context.column.schema
        if not schema.is_integer:
            return pl.Series(rough).cast(named_type(schema.stored or ""))
        if np.abs(rough).min() < 1e9:  # Rounding would change these by more than a billionth.
            return pl.Series(np.where(np.abs(rough) < 1e9, rough, rough.round()))
        origin = pl.Series(rough[-1:].round()).cast(pl.Int128)

        def distances(batch: Batch) -> Floats:
            return floats((batch.column.cast(pl.Int128) - origin).cast(pl.Float64))

        return (
            pl.Series((yield from self._middle(context, levels, distances)).round()).cast(pl.Int128) + origin
        )

    def _in_days(self, column: Column) -> bool:
        """Dates that came without a time of day go out without one."""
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
    """Blank the values that are gaps in disguise, such as 0, -200 or 999.

    Numbers match by value. Every other cell stays as it was.
    """

    name = "as_missing"
    example = "columns:\n  age: [as_missing: 999, impute]"
    takes = EVERY_TYPE
    reads = "cells"
    traits = Traits(keeps_role=True, keeps_values=True, preserves_units=True)

    values: Annotated[list[Marker], Meta(min_length=1)]

    def outputs(self, context: Context) -> list[OutputColumn]:
        column = context.column
        if column.typed:
            return [OutputColumn(context.name, column.kind, numeric=column.numeric)]
        levels = tuple(level for level in column.schema.levels if level not in self.values)
        missing = None if column.schema.missing is None else ()
        # A long number that stands for a missing value is no reason to keep the others from being floats.
        exact = column.schema.exact and are_exact(floats(parse_numbers(pl.Series(self.values), "point")))
        schema = replace(column.schema, levels=levels, missing=missing, exact=exact)
        return [OutputColumn(context.name, column.kind, schema=schema)]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        found = declared_missing(
            batch.column, replace(output_schema("number"), missing=tuple(self.values)), "point"
        )
        batch.count(Event.BLANKED, found)
        return [set_missing(batch.column, found)]


def _check_markers(context: Context) -> None:
    column = context.column
    if column.kind == "text" and column.schema.missing is None and (held := column.schema.levels):
        name = quoted(column.name)
        raise context.error(
            f"train holds {listed(map(quoted, held))}, which may be a level or a gap",
            f"for a gap, add `read: {{missing: {{{name}: [{', '.join(map(quoted, held))}]}}}}`; "
            f"for a level, `read: {{missing: {{{name}: []}}}}`",
        )


def _modes(context: Context, levels: Groups) -> Fitting[pl.Series]:
    def pick(batch: Batch) -> dict[str, ColumnLike]:
        return {"value": batch.column, **({"group": pl.Series(levels.codes(batch))} if levels else {})}

    def commonest(found: pl.DataFrame) -> pl.DataFrame:
        """The rows of the values that lead, overall or in a group."""
        found = found.drop_nulls()
        return found.filter(pl.col("value").is_in(_leaders(found, order, len(levels) > 0).implode()))

    order = [-pl.col("count"), *value_order(sorts_as(context.column))]
    found = (yield from row_counts(pick, commonest)).drop_nulls()
    if found.is_empty():
        raise context.empty()
    return _leaders(found, order, len(levels) > 0)


def _leaders(found: pl.DataFrame, order: list[pl.Expr], grouped: bool) -> pl.Series:
    overall = found.group_by("value").agg(pl.col("count").sum()).sort(order, nulls_last=True)["value"].head(1)
    if not grouped:
        return overall
    each = found.filter(pl.col("group") >= 0).sort("group", *order, nulls_last=True)
    return pl.concat([each.filter(pl.col("group").is_first_distinct())["value"], overall])


def _ticks(batch: Batch) -> Floats:
    return floats(batch.column.to_physical())


def _saved(values: pl.Series) -> list[Any]:
    return (
        iso_text(values)
        if values.dtype == TIME
        else values.cast(pl.Float64)
        if values.dtype.is_numeric()
        else values
    ).to_list()


def _is_exact(schema: ColumnSchema) -> bool:
    return schema.exact and (schema.is_integer or (schema.stored or "").startswith("decimal"))


def _in_saved_type(values: pl.Series, schema: ColumnSchema) -> pl.Series:
    """Null where a value does not fit it."""
    if values.dtype.is_float() and schema.is_integer:
        values = whole_numbers(values, pl.Series([0.0]), pl.Int128)
    return READERS["exact"](as_text(values), output_schema("number", schema.stored), "point").values


def _exact_fills(context: Context, levels: Groups, values: pl.Series) -> Fills:
    """They are saved as text, as JSON's readers round long numbers."""
    fills = _in_saved_type(values, context.column.schema)
    if fills.has_nulls():
        raise context.error(
            f"{as_text(values.filter(fills.is_null()))[0]} does not fit the column's type, "
            f"{context.column.schema.stored}, and some of its numbers are too long for floats",
            "fill it with the mode or a whole number, or put `cast: number` first to round those",
        )
    return levels.params(lambda fill: fill, as_text(fills).to_list())


def _without_rounded(filled: Values, gaps: Mask, batch: Batch, has_digits: bool) -> Values:
    """Long whole numbers are bad values in a column that had none in train, as floats would round them."""
    if not (has_digits or batch.cells.dtype.is_integer()):
        return filled
    values = floats(filled) if isinstance(filled, pl.Series) else filled
    if are_exact(values):
        return filled
    long = (np.abs(values) >= EXACT_INTEGERS) & ~gaps
    hint = "fit on data that has such numbers, or put `cast: number` first to round them"
    batch.refuse(long, "has more digits than a float holds, and train had no such number", hint=hint)
    return np.where(long, np.nan, values)


def _fills(params: Fills, dtype: pl.DataType, exact: bool) -> pl.Series:
    fills = params.series
    if exact:
        return _in_saved_type(fills, output_schema("number", type_name(dtype)))
    if dtype == TIME:
        return READERS["date"](fills, output_schema("date"), "point").values
    return fills.cast(pl.Float64 if dtype.is_numeric() else pl.String)
