"""Rows and columns that repeat earlier ones."""

from collections.abc import Mapping, Sequence

from prepcli.core.asking import Learning, total
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.statistics.copies import later_copies
from prepcli.core.values.forms import Form
from prepcli.insight.profile.measuring import Measured
from prepcli.insight.survey import Question, Survey


def count_duplicates(survey: Survey, columns: Sequence[Measured]) -> int:
    if not columns or any(each.profile.distinct == len(survey) for each in columns):
        return 0
    question = Question(lambda context: later_copies(), [_key(each) for each in columns])
    return len(survey.ask({0: question})[0])


def copied_columns(survey: Survey, columns: Mapping[str, Measured], first: str | None) -> dict[str, str]:
    """The original of each column that has one. Only those with equal figures are compared cell by cell."""
    originals: dict[object, Measured] = {}
    pairs = {}
    for name, each in sorted(columns.items(), key=lambda pair: pair[0] != first):
        profile = each.profile
        if (profile.distinct or 0) > 1:
            tops = tuple((level.value, level.count) for level in profile.top)
            figures = (
                profile.type,
                profile.gaps,
                profile.distinct,
                tops,
                profile.numbers and profile.numbers.mean,
            )
            if (original := originals.setdefault(figures, each)) is not each:
                pairs[name, original.profile.name] = Question(_differences, [_key(each), _key(original)])
    return dict(pair for pair, differences in survey.ask(pairs).items() if not differences)


def _key(each: Measured) -> tuple[str, Form]:
    """Dates have been parsed already, and will do where every cell could be."""
    return each.profile.name, "date" if each.profile.type == "date" and not each.profile.bad else "key"


def _differences(context: Context) -> Learning[int]:
    def count(batch: Batch) -> int:
        return int(batch.columns[0].ne_missing(batch.columns[1]).sum())

    return total(count)
