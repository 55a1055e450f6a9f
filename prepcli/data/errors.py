"""The errors that prepcli raises. Each says what happened, where, and what to do about it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar


class RecipeLocation(str):
    """A location such as "recipe.yaml:3" that also knows its source line, so that an error can show it."""

    line: str
    span: tuple[int, int]  # Where the YAML node starts and ends in that line.


class PrepcliError(Exception):
    """A problem that the user can fix. `status` is the command line's exit status."""

    status: ClassVar[int]

    def __init__(self, message: str, *, at: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message, self.at and f"  at {self.at}", self.hint and f"  hint: {self.hint}"]
        return "\n".join(filter(None, lines))


class DataError(PrepcliError):
    """The data cannot be read, or fails a check."""

    status = 1


class AmbiguousMarkers(DataError):
    """A step must know whether text such as NA is a category or a missing value."""

    def __init__(self, step: str, column: str, markers: tuple[str, ...]) -> None:
        super().__init__(f"{column} has {', '.join(markers)}, which may be a category or a missing value")
        self.step, self.column, self.markers = step, column, markers


class UsageError(PrepcliError):
    """An argument is wrong."""

    status = 2


class RecipeError(UsageError):
    """The recipe has a mistake."""


class RecipeErrors(RecipeError):
    """Every mistake found in a recipe, so that one edit can fix them all."""

    def __init__(self, errors: Sequence[RecipeError]) -> None:
        super().__init__(errors[0].message, at=errors[0].at, hint=errors[0].hint)
        self.errors = errors

    def __reduce__(self) -> tuple[type["RecipeErrors"], tuple[Sequence[RecipeError]]]:
        return RecipeErrors, (self.errors,)  # So that it can come back from a parallel grid search.

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


class StateError(UsageError):
    """The state file is damaged, or is not a state."""


class MachineError(PrepcliError):
    """The machine failed: a full disk, a permission, memory."""

    status = 3

    @classmethod
    def of(cls, error: OSError) -> "MachineError":
        return cls(error.strerror or str(error), at=None if error.filename is None else str(error.filename))


def raise_mistakes(mistakes: Sequence[RecipeError]) -> None:
    """Raise all the mistakes as one error, if there are any."""
    if mistakes:
        raise RecipeErrors(in_line_order(mistakes))


def in_line_order(mistakes: Sequence[RecipeError]) -> list[RecipeError]:
    return sorted({str(error): error for error in mistakes}.values(), key=lambda error: line_of(error.at))


def line_of(place: str | None) -> int:
    number = (place or "").rpartition(":")[2]
    return int(number) if number.isdecimal() else 0


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{feature} needs the extra `{extra}`, and {error.name or 'its library'} is not installed",
            hint=f'in a checkout of prepcli, run: pip install ".[{extra}]"',
        ) from None
