"""Regular expressions on text."""

import polars as pl

from prepcli.core.batch import Batch, Event
from prepcli.core.contract import ColumnStep, Context, Made, Values
from prepcli.steps.options import pattern_groups


class Extract(ColumnStep, frozen=True):
    """The first group of a regular expression's first match, or a column for each named group.

    A pattern without groups gives the whole match, and no match gives a gap. Named groups give their names to
    the columns, after `as` and `_` if there is an `as`. The syntax is that of Rust's regex library: it has no
    look-around or back-references, and so it takes linear time.
    """

    name = "extract"
    example = "columns:\n  last_ticket: [extract: {pattern: '^(\\w+)', as: topic}]"
    reads = "text"
    takes = ("text",)

    pattern: str

    def __post_init__(self) -> None:
        pattern_groups(self.pattern)

    def outputs(self, context: Context) -> list[Made]:
        named = [group for group in pattern_groups(self.pattern) if not group.isdigit()]
        if not named:
            return [Made(context.name, "text")]
        return [Made(f"{context.name}_{group}" if context.alias else group, "text") for group in named]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        groups = pattern_groups(self.pattern)
        indexes = [index for index, group in enumerate(groups, 1) if not group.isdigit()] or [
            min(len(groups), 1)
        ]
        found = batch.column.to_frame().select(
            pl.first().str.extract(self.pattern, index).str.strip_chars().replace("", None).alias(str(index))
            for index in indexes
        )
        matched = found.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
        batch.count(Event.UNMATCHED, batch.column.count() - matched)
        return list(found)
