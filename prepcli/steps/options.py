"""Option types and checks that several families share."""

from typing import Annotated

import polars as pl
from msgspec import Meta

from prepcli.core.errors import RecipeError
from prepcli.core.settings import Kind
from prepcli.core.values.dates import parse_dates
from prepcli.core.words import quoted

EVERY_KIND: tuple[Kind, ...] = ("number", "text", "date", "flag")

Positive = Annotated[float, Meta(gt=0)]
AtLeastOne = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Values = Annotated[list[str], Meta(min_length=1)]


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
