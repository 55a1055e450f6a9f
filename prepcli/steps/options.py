"""Option types and checks that several families share."""

from typing import Annotated

import polars as pl
from msgspec import Meta

from prepcli.core.errors import RecipeError
from prepcli.core.settings import Kind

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
