"""Regular expressions on text."""

import re

import polars as pl
from msgspec import field

from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made
from prepcli.core.contract import Values
from prepcli.steps.options import pattern_groups, require
from prepcli.steps.text.rewriting import Rewrite, TextStep

_REFERENCE = re.compile(r"\$(?:\$|\{([^}]*)\}|([0-9]+|[A-Za-z_]\w*))|\\([0-9]+)|\\\\|\$", re.ASCII)


class Extract(TextStep, frozen=True):
    """The first group of a regular expression's first match, or a column for each named group.

    A pattern without groups gives the whole match, and no match gives a gap. Named groups give their names to
    the columns, after `as` and `_` if there is an `as`. The syntax is that of Rust's regex library: it has no
    look-around or back-references, and so it takes linear time.
    """

    name = "extract"
    example = "columns:\n  last_ticket: [extract: {pattern: '^(\\w+)', as: topic}]"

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


class RegexReplace(Rewrite, frozen=True):
    r"""Replace every match of a regular expression, by default with nothing.

    In `with`, `$1` or `\1` is the first group, `${name}` a named one, `$0` the whole match, `$$` a dollar
    sign and `\\` a backslash. The syntax of the pattern is that of `extract`. The result is trimmed, and a
    cell with nothing left becomes a gap.
    """

    name = "regex_replace"
    example = "columns:\n  last_ticket: [regex_replace: {pattern: '[0-9]+', with: NUMBER}]"

    pattern: str
    replacement: str = field(default="", name="with")

    def __post_init__(self) -> None:
        self._template()

    def rewritten(self, learned: None, text: pl.Series) -> pl.Series:
        # The group keeps Polars from taking a plain pattern, and with it the template, literally.
        return text.str.replace_all(f"(?:){self.pattern}", self._template())

    def _template(self) -> str:
        """Rust would read `$1x` as the group "1x", and put nothing for a group that is not there."""
        names = pattern_groups(self.pattern)
        groups = {*names, *map(str, range(len(names) + 1))}

        def spelt(found: re.Match[str]) -> str:
            if found.lastindex is None:
                return "\\" if found[0] == "\\\\" else "$$"
            require(
                found[found.lastindex] in groups,
                f"`with` has {found[0]}, but the pattern has no such group",
                "write $$ for a dollar sign",
            )
            return f"${{{found[found.lastindex]}}}"

        return _REFERENCE.sub(spelt, self.replacement)
