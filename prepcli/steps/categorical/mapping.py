"""Map categories to other categories."""

from functools import cached_property

import numpy as np
import polars as pl

from prepcli.data.arrays import Mask, mask
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.categories import (
    UNSEEN,
    Categories,
    check_distinct,
    distinct_categories,
)
from prepcli.data.column_data import MISSING
from prepcli.data.schema import Column, output_schema
from prepcli.data.values.numbers import parse_numbers
from prepcli.data.values.read_as import READERS
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.counts import MostFrequent, category_counts, sort_type
from prepcli.steps.base import AtLeastOne, ColumnStep, Fraction, Syntax, TextList, Traits, Values, require
from prepcli.steps.categorical.encoding import CategoryList, CategoryStep

_STORED = {"number": "float64", "date": "time(us)", "flag": "boolean"}


class FrequentCategories(CategoryList, frozen=True):
    # The only rare categories saved: a target's, and those that differ from a frequent one by letter case.
    pooled: list[str] = []  # noqa: RUF012

    def __post_init__(self) -> None:
        check_distinct(self.levels + self.pooled)

    @staticmethod
    def pruning(
        context: Context, top: int | None, min_count: float, refuses: bool = False
    ) -> MostFrequent | None:
        is_target = context.column.role == "target"
        return None if is_target else MostFrequent(sort_type(context.column), top, min_count, refuses)

    @classmethod
    def of(cls, context: Context, categories: pl.Series, stays: Mask) -> "FrequentCategories":
        kept, pooled = categories.filter(stays), categories.filter(~stays)
        if context.column.role != "target":
            pooled = pooled.filter(pooled.str.to_lowercase().is_in(kept.str.to_lowercase().implode()))
        return cls(kept.to_list(), pooled.to_list())

    @cached_property
    def table(self) -> Categories:
        return Categories(self.levels + self.pooled)


class Rare(CategoryStep, frozen=True):
    """Group rare and unseen categories into one, named by `other`.

    A category stays if it meets every option given: it occurs in `min_count` training rows, in `min_share` of
    them, among the `top` most frequent, or in `levels`.
    """

    example = "columns:\n  country: [rare: 20, one_hot]"

    min_count: AtLeastOne | None = None
    min_share: Fraction | None = None
    top: AtLeastOne | None = None
    levels: TextList | None = None
    other: str = "other"

    def __post_init__(self) -> None:
        require(
            self.needs_fit or self.levels,
            "give `min_count`, `min_share`, `top` or `levels`",
            "try `rare: 10`",
        )
        require(self.other.strip(), "`other` is blank")

    @property
    def traits(self) -> Traits:
        return Traits(
            categories=self.levels or (),
            fixed=(self.min_count, self.min_share, self.top) == (None, None, None),
            preserves_units=True,
        )

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "text", numeric=sort_type(context.column) == "number")]

    def fit(self, context: Context) -> Fitting[FrequentCategories]:
        allowed = distinct_categories(self.levels or [], context.column)
        if not self.needs_fit:
            return FrequentCategories(allowed)
        min_count = max(self.min_count or 0, (self.min_share or 0) * context.rows - 1)
        prune = FrequentCategories.pruning(context, self.top, min_count)
        categories, counts, _ = yield from category_counts(context, prune)
        stays = (counts >= (self.min_count or 0)) & (counts / context.rows >= (self.min_share or 0))
        if self.top:
            stays[np.argsort(-counts, kind="stable")[self.top :]] = False
        if allowed:
            stays &= mask(categories.is_in(allowed))
        return FrequentCategories.of(context, categories, stays)

    def transform(self, params: FrequentCategories, batch: Batch) -> list[Values]:
        codes, other = params.table.codes(batch.column_data, batch), len(params.levels)
        if batch.on_target and self.needs_fit:
            batch.report_bad_values(codes == UNSEEN, "is not a known category")
            codes = np.maximum(codes, MISSING)
        pooled = (codes == UNSEEN) | (codes >= other)
        batch.count(Event.GROUPED_RARE, pooled)
        names = params.table.names[:other].extend_constant(self.other, 1).extend_constant(None, 1)
        return [names[np.where(pooled, other, codes)]]


class Replacements(Params, frozen=True):
    values: dict[str, str | None]


class Replace(ColumnStep, frozen=True):
    """Replace whole values, by a mapping from old to new; `null` sets a value to missing.

    Other values stay. Text stays text, even if all the new values are numbers: use `ordinal` to get numbers.
    A numeric column stays numeric if the new values are numbers. In `prepare` and `finish` it takes the text
    features, and the numeric ones too if a key is a number; `replace: {plan: {old: new}}` names the column.
    """

    example = "columns:\n  plan: [replace: {standard: paid, premium: paid}, one_hot]"
    reads = "category"
    takes = ("text", "number")
    syntax = Syntax.MAPPING | Syntax.BY_COLUMN

    mapping: dict[str, str | None]

    @property
    def traits(self) -> Traits:
        has_numbers = parse_numbers(pl.Series(list(self.mapping), dtype=pl.String), "point").count()
        return Traits(
            default_types=("text", "number") if has_numbers else ("text",),
            categories=list(self.mapping),
            fixed=True,
            keeps_role=True,
            preserves_units=True,
            names=[*self.mapping, *filter(None, self.mapping.values())],
        )

    def outputs(self, context: Context) -> list[OutputColumn]:
        if self._keeps_type(context.column):
            kind = context.column.kind
            return [OutputColumn(context.name, kind, schema=output_schema(kind, _STORED[kind]))]
        return [OutputColumn(context.name, "text", numeric=sort_type(context.column) == "number")]

    def fit(self, context: Context) -> Fitting[Replacements]:
        yield from ()
        old = distinct_categories(self.mapping, context.column)
        return Replacements(dict(zip(old, self.mapping.values(), strict=True)))

    def transform(self, params: Replacements, batch: Batch) -> list[Values]:
        old = pl.Series(list(params.values), dtype=pl.String)
        new = pl.Series(list(params.values.values()), dtype=pl.String)
        batch.count(Event.REPLACED, found := mask(batch.column.is_in(old.implode())))
        return [batch.column.replace(old, new) if found.any() else batch.column]

    def _keeps_type(self, column: Column) -> bool:
        if column.kind not in _STORED:
            return False
        new = pl.Series(list(self.mapping.values()), dtype=pl.String)
        return READERS[column.kind](new, output_schema(column.kind), "point").values.count() == new.count()  # type: ignore[index]
