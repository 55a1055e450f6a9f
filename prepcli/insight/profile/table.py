"""The profile of a whole table."""

from collections.abc import Sequence

from prepcli.core.words import quoted
from prepcli.insight.profile.copies import copied_columns, count_duplicates
from prepcli.insight.profile.doubts import settled
from prepcli.insight.profile.measuring import Measured, measure
from prepcli.insight.profile.result import ColumnProfile, Profile, Suspect
from prepcli.insight.profile.suspects import suspects_of
from prepcli.insight.profile.target import check_target, describe_target
from prepcli.insight.survey import Survey


def profile_table(survey: Survey, files: Sequence[str], target: str | None = None) -> Profile:
    check_target(target, survey)
    survey, doubts = settled(survey)
    columns, duplicates = examine(survey, target)
    profiles = [each.profile for each in columns.values()]
    for profile in profiles:
        profile.suspects[:0] = doubts[profile.name]
    but_ids = [each for each in columns.values() if not each.profile.suspect("id")]
    _share_variance([each.profile for each in but_ids if each.profile.name != target])
    notes = [*survey.loaded.notes, *survey.workspace.notes]
    return Profile(
        list(files),
        len(survey),
        duplicates,
        count_duplicates(survey, but_ids) if 0 < len(but_ids) < len(columns) else duplicates,
        profiles,
        None if target is None else describe_target(survey, columns[target], columns.values()),
        [note.text for note in notes if not note.warning],
        [note.text for note in notes if note.warning],
    )


def examine(survey: Survey, target: str | None) -> tuple[dict[str, Measured], int]:
    """Every column with its suspects, and the number of duplicate rows."""
    columns = measure(survey, survey.inputs)
    duplicates = count_duplicates(survey, list(columns.values()))
    for name, each in columns.items():
        found = suspects_of(each, survey.loaded.evidence[name], len(survey) - duplicates)
        each.profile.suspects = [one for one in found if name != target or one.kind not in ("id", "code")]
    for name, original in copied_columns(survey, columns, first=target).items():
        columns[name].profile.suspects.append(Suspect("copy", f"is a copy of {quoted(original)}", [original]))
    return columns, duplicates


def _share_variance(columns: Sequence[ColumnProfile]) -> None:
    every = [
        (c.numbers, c.numbers.deviation) for c in columns if c.numbers and c.numbers.deviation is not None
    ]
    if largest := max((deviation for _, deviation in every), default=0):
        total = sum((deviation / largest) ** 2 for _, deviation in every)
        for numbers, deviation in every:
            numbers.variance_share = (deviation / largest) ** 2 / total
