"""The recipe's `expect` section: what the data of every run must be like."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Literal, get_args

from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import Count, Settings
from prepcli.data.values.dates import microseconds

Outcome = Literal["unmatched", "unseen", "filled", "clipped"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
ON_INPUTS = ("rows", "unique", "newest", "missing")
ANY = "any"


def most_rows(limit: str, rows: int) -> int | None:
    """How many of some rows a limit such as "20" or "5%" allows. None if the text is no limit."""
    found = re.fullmatch(r"([0-9]{1,18})|([0-9]{1,3}(?:\.[0-9]+)?) ?%", limit)
    if not found or Decimal(found[2] or 0) > 100:
        return None
    return int(found[1]) if found[1] else int(Decimal(found[2]) * rows / 100)


class RowRange(Settings, frozen=True):
    """The fewest and the most rows that a run may read."""

    min: Count = 0
    max: Count | None = None


class Expect(Settings, frozen=True):
    """What the data must be like. A limit is a number of rows, a share such as 5%, or any."""

    rows: RowRange | None = None
    unique: list[str] = []  # noqa: RUF012  # msgspec copies an empty default.
    newest: dict[str, str] = {}  # noqa: RUF012
    missing: dict[str, str] = {}  # noqa: RUF012
    unmatched: str | None = None
    unseen: str | None = None
    filled: str | None = None
    clipped: str | None = None

    def limits(self) -> dict[Outcome, str]:
        """Those that replace the guard's own."""
        return {name: limit for name in OUTCOMES if (limit := getattr(self, name)) is not None}

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each option whose value is invalid, and what is wrong with it."""
        if self.rows and self.rows.max is not None and self.rows.min > self.rows.max:
            yield "rows", "has a `min` above its `max`"
        for span in self.newest.values():
            if microseconds(span) is None:
                yield "newest", f"takes a span such as 2d or 12h, not {quoted(span)}"
        for option, limit in [*(("missing", each) for each in self.missing.values()), *self.limits().items()]:
            if limit != ANY and most_rows(limit, 0) is None:
                yield option, f"takes a number of rows, a share such as 5%, or any, not {quoted(limit)}"

    def column_problems(
        self, inputs: Mapping[str, ColumnSchema], typed: bool = True
    ) -> Iterator[tuple[str, str]]:
        """The same for the columns that it names. Unless the inputs are `typed`, only their names count."""
        for option in ON_INPUTS[1:]:
            for name in getattr(self, option):
                if name not in inputs:
                    hint = did_you_mean(name, inputs) or "it takes columns as they are read, before any step"
                    yield option, f"names {quoted(name)}, which is not an input column; {hint}"
                elif option == "newest" and typed and inputs[name].type != "date":
                    yield option, f"needs dates, and {quoted(name)} has none; `read: types` can declare them"
