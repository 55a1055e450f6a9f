"""The parts that nearly unique names, addresses and codes may share, such as a street or a house number."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from prepcli.analysis.suggest import train_sample as made
from prepcli.analysis.suggest.advice import Advice, Choice, Rank, SuggestionContext, is_listable
from prepcli.data.arrays import Floats

_FEWEST_DISTINCT, _MOST_WORDS = 40, 6
_MOST_DISTINCT = 0.9  # As a share of the rows. A part that hardly recurs only identifies its row.
_WORDS = {
    "first word": r"\d*\p{L}+",
    "second word": r"\p{L}\P{L}+(\p{L}+)",
    "last word": r"(\p{L}+)\P{L}*$",
}
_NUMBER = "[0-9]{1,9}"


class Part(NamedTuple):
    name: str  # Of the column that it becomes.
    steps: list[Advice]
    block: Floats  # What they make of the sample.
    is_number: bool


def has_parts(choice: Choice, context: SuggestionContext) -> bool:
    """Whether the choice is for short text that seldom recurs, and that no other rule takes apart."""
    each, text = choice.source, choice.source.profile.text
    return bool(
        text
        and text.words < _MOST_WORDS
        and each.distinct > max(_FEWEST_DISTINCT, each.size / 2)
        and choice.rank != Rank.COPIES
        and not any(step.name in ("extract", "multi_hot") for step in choice.steps)
        and not each.profile.suspect("copy")
        and each.name not in (*context.time_dependent, *context.units)
        and is_listable(each.name)
    )


def parts_of(name: str, column: pl.Series, target: Floats, context: SuggestionContext) -> Iterator[Part]:
    """The parts that recur. `target` is standardized."""
    seen = [column]
    for title, pattern in (_WORDS | {"number": _NUMBER}).items():
        values, ending = column.str.extract(pattern, int("(" in pattern)), title.replace(" ", "_")
        is_shared = 1 < values.drop_nulls().n_unique() <= _MOST_DISTINCT * values.count()
        if not is_shared or f"{name}_{ending}" in context.names or any(map(values.equals, seen)):
            continue
        seen.append(values)
        why = f"Measured: few values recur, but their {title} does, and helps to predict the target."
        if pattern == _NUMBER and context.model == "tree":
            why = "Measured: parts of this text help. Its number recurs, so it is no identifier."
        steps = [Advice("extract", {"pattern": pattern, "as": f"$column_{ending}"}, why)]
        if pattern == _NUMBER:
            block = made.scaled(made.ranks(made.filled(made.numbers_of(values))))
            steps.append(Advice("cast", "number", "Near numbers may be alike, as in a street."))
            if context.model != "tree":
                steps.append(Advice("impute", "median", "Some values may have no number."))
                steps.append(Advice("quantile", None, "Only their order counts."))
        else:
            block = made.scaled(made.target_means(made.codes_of(values), target))
            if not context.can_encode or target @ block[:, 0] <= 0:
                continue
            steps.append(Advice("impute", {"value": "(missing)"}, "Some values may have no such word."))
            steps.append(Advice("target_encode", None, "Train rows get out-of-fold means."))
        yield Part(f"{name}_{ending}", [*steps, *context.scaling()], block, pattern == _NUMBER)
