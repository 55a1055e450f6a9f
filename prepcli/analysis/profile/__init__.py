"""`profile`: statistics of a table's columns, its duplicates and its target."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from prepcli.analysis.profile.measure import READ_AS, ColumnStats, measure_columns
from prepcli.analysis.profile.relation import set_relations
from prepcli.analysis.profile.result import ColumnProfile, Profile, Suspect, Target, TargetByMissing
from prepcli.analysis.profile.suspects import suspects_of
from prepcli.data.arrays import Integers, floats
from prepcli.data.batch import Batch, Context
from prepcli.data.errors import UsageError
from prepcli.data.messages import counted, did_you_mean, listed, quoted
from prepcli.data.schema import ColumnSchema, Slot
from prepcli.data.settings import Task
from prepcli.data.values.dates import ORDERS, UNKNOWN_ORDER, parse_dates
from prepcli.data.values.decimal_mark import count_point_thousands
from prepcli.data.values.numbers import Mark, fits_a_mark
from prepcli.data.values.type_inference import with_offsets
from prepcli.engine import Query, Survey
from prepcli.stats.aggregation import Fitting, aggregate, sample, total
from prepcli.stats.duplicate_rows import find_duplicate_rows
from prepcli.stats.moments import Moments, merge_moments, moments_per_code


def profile_table(survey: Survey, files: Sequence[str], target: str | None = None) -> Profile:
    """Profile a table. An ambiguous value does not stop it: the guess is reported as a suspect."""
    check_target(target, survey)
    survey, ambiguities = resolve_ambiguities(survey)
    columns, duplicates = profile_columns(survey, target)
    for name, each in columns.items():
        each.profile.suspects[:0] = ambiguities[name]
    without_ids = [each for each in columns.values() if not each.profile.suspect("id")]
    features = [each.profile for each in without_ids if each.name != target]
    _set_variance_shares(features)
    found = Profile(
        list(files),
        len(survey),
        duplicates,
        _count_duplicates(survey, without_ids) if 0 < len(without_ids) < len(columns) else duplicates,
        [each.profile for each in columns.values()],
        None if target is None else _describe_target(survey, columns[target], columns.values()),
    )
    if found.target:
        set_relations(survey, found.target, features)
    found.add_notes([*survey.loaded.notes, *survey.workspace.notes])
    return found


def profile_columns(survey: Survey, target: str | None) -> tuple[dict[str, ColumnStats], int]:
    """The statistics and suspects of every column, and the number of duplicate rows."""
    columns = measure_columns(survey)
    duplicates = _count_duplicates(survey, list(columns.values()))
    for name, each in columns.items():
        found = suspects_of(each, survey.loaded.type_counts[name], len(survey) - duplicates)
        each.profile.suspects = [one for one in found if name != target or one.kind not in ("id", "code")]
    for name, original in _duplicate_columns(survey, columns, first=target).items():
        suspect = Suspect("copy", f"is a duplicate of {quoted(original)}", [original])
        columns[name].profile.suspects.append(suspect)
    return columns, duplicates


def _count_duplicates(survey: Survey, columns: Sequence[ColumnStats]) -> int:
    if not columns or any(each.distinct == len(survey) for each in columns):
        return 0
    query = Query(lambda context: find_duplicate_rows(), [(each.name, "key") for each in columns])
    return len(survey.ask({0: query})[0])


def _duplicate_columns(
    survey: Survey, columns: Mapping[str, ColumnStats], first: str | None
) -> dict[str, str]:
    """Map each duplicate column to its original, which is `first` or else the earliest.

    Only columns with equal statistics are compared value by value.
    """
    originals: dict[object, ColumnStats] = {}
    pairs = {}
    for name, each in sorted(columns.items(), key=lambda pair: pair[0] != first):
        original = originals.setdefault((each.profile.type, each.size, each.distinct, *each.top.counts), each)
        if original is not each and each.distinct > 1:
            pairs[name, original.name] = Query(_differences, [(name, "key"), (original.name, "key")])
    return dict(pair for pair, differences in survey.ask(pairs).items() if not differences)


def _differences(context: Context) -> Fitting[int]:
    return total(lambda batch: int(batch.columns[0].ne_missing(batch.columns[1]).sum()))


_MOST_CLASSES = 20  # That are listed.


def check_target(name: str | None, survey: Survey) -> None:
    """Raise a usage error if `--target` names a column that is absent or cannot be a target."""
    if name is not None and name not in survey.inputs:
        hint = did_you_mean(name, survey.inputs) or f"its columns are {listed(map(quoted, survey.inputs))}"
        raise UsageError(f"--target: column {quoted(name)} is not in {survey.loaded.table}", hint=hint)
    if name is not None and survey.inputs[name].kind in ("date", "other"):
        raise UsageError(f"--target: column {quoted(name)} must contain numbers or classes")


def task_of(target: ColumnStats) -> Task:
    """Infer the task as `fit` does, except that a few consecutive codes from 0 or 1 are classes too."""
    numbers, distinct = target.profile.numbers, target.distinct
    if target.profile.type != "number":
        return "classes"
    if not (numbers and numbers.whole):
        return "number"
    are_codes = numbers.min in (0, 1) and numbers.max - numbers.min + 1 == distinct
    are_few = 2 < distinct <= min(10, target.size / 10)
    return "classes" if distinct == 2 or (are_codes and are_few) else "number"


def _describe_target(survey: Survey, target: ColumnStats, others: Iterable[ColumnStats]) -> Target:
    """Describe the target, and set `target` in the profile of each column that has missing values."""
    found = Target(target.name, task_of(target), target.profile.gaps)
    if found.task == "classes" and target.categories:
        found.classes = target.categories[:_MOST_CLASSES]
        found.rate_of = target.categories[target.distinct == 2].value
    wanted = found.name, READ_AS["number" if found.task == "number" else "text"]
    incomplete = [each.profile for each in others if each.profile.gaps and each is not target]
    fit = partial(_target_by_missing, found.rate_of)
    rates = survey.ask({c.name: Query(fit, [(c.name, READ_AS[c.type]), wanted]) for c in incomplete})
    for profile in incomplete:
        profile.target = rates[profile.name]
    return found


def _target_by_missing(category: str | None, context: Context) -> Fitting[TargetByMissing | None]:
    def measure(batch: Batch) -> Moments:
        target, missing = batch.columns[1], batch.data[0].null_mask()
        values = floats(target if target.dtype.is_numeric() else (target == (category or "")).cast(pl.Int8))
        known = ~np.isnan(values)
        return moments_per_code(values[known], missing[known].astype(np.int64), 2, ranges=False)

    found = yield from aggregate(measure, merge_moments)
    if not (found.size.all() and np.isfinite(found.mean).all()):
        return None
    return TargetByMissing(float(found.mean[1]), float(found.mean[0]), rows=int(found.size[1]))


_SAMPLE = 2000
_YEARS_FROM = 1940


def resolve_ambiguities(survey: Survey) -> tuple[Survey, dict[str, list[Suspect]]]:
    """Guess how to read ambiguous dates and numbers.

    Returns a survey that reads the table with those guesses, and a suspect for each guess, by column.
    """
    suspects = {name: list[Suspect]() for name in survey.inputs}
    schemas, marks = _resolve_dates(survey, suspects), _resolve_decimal_marks(survey, suspects)
    return survey.reread(schemas, marks) if any(suspects.values()) else survey, suspects


def _resolve_dates(survey: Survey, suspects: Mapping[str, list[Suspect]]) -> dict[str, ColumnSchema]:
    schemas = dict(survey.loaded.schemas)
    for name in (name for name, column in survey.inputs.items() if column.kind == "date"):
        found, schema = survey.loaded.type_counts[name], schemas[name]
        if (found.ambiguous and not schema.dates) or schema.dates == UNKNOWN_ORDER:
            order = survey.ask({name: Query(_likeliest_order, [(name, "text")])})[name]
            schema = structs.replace(schema, dates=order)
            cause = "mixes" if found.day_first and found.month_first else "fits both"
            other = "year-first" if found.year_first == found.dates else "month-first"
            message = f"{cause} day-first and {other} dates; read as {order}, which --dates can change"
            suspects[name].append(Suspect("day_order", message, [order], found.ambiguous))
        if found.no_century and not schema.years_from:
            schema = structs.replace(schema, years_from=_YEARS_FROM)
            message = f"has two-digit years; read as {_YEARS_FROM} or later, which --years-from can change"
            suspects[name].append(Suspect("century", message, [str(_YEARS_FROM)], found.no_century))
        has_naive = 0 < found.zoned < found.dates and not schema.naive_times
        if has_naive or (found.offsets and not with_offsets(schema, found.offsets).timezone):
            schema = structs.replace(
                schema, timezone=schema.timezone or "UTC", naive_times=schema.naive_times or "local"
            )
            offsets = [*sorted(found.offsets - {"UTC"}), *["none"] * has_naive]
            message = f"has several offsets ({listed(offsets, 4)}); converted to {schema.timezone}"
            message += ", which --timezone" + " and --naive-times" * has_naive + " can change"
            suspects[name].append(Suspect("offsets", message, offsets, found.zoned))
        schemas[name] = schema
    return schemas


def _resolve_decimal_marks(survey: Survey, suspects: Mapping[str, list[Suspect]]) -> dict[Slot, Mark]:
    marks = [block.origin.marks for block in survey.loaded.blocks]
    numbers = {c.slot: name for name, c in survey.inputs.items() if c.kind == "number"}
    mark: Mark = "comma" if "comma" in map(marks[0].get, numbers) else "point"
    unsure = {slot for each in marks for slot in each.keys() & numbers.keys() if each[slot] != "comma"}
    queries = {s: Query(_count_ambiguous, [(numbers[s], "text"), (numbers[s], "number")]) for s in unsure}
    ambiguous = {slot: rows for slot, rows in survey.ask(queries).items() if rows}
    if ambiguous and mark == "point":
        found = survey.ask({s: Query(_count_thousands, [(numbers[s], "text")]) for s in ambiguous}).values()
        if any(own[1] for own in found) and all(own[0] and not own[2] for own in found):
            mark = "comma"  # 1.613 beside 983.
    for slot, rows in ambiguous.items():
        message = (
            f"has {counted(rows, 'number')} whose separator may be a decimal or a thousands mark; "
            f"the {mark} is read as the decimal mark, which --decimal can change"
        )
        suspects[numbers[slot]].append(Suspect("decimal_mark", message, [mark], rows))
    return dict.fromkeys(ambiguous, mark)


def _likeliest_order(context: Context) -> Fitting[str]:
    """The date order that parses most values. Ties go to monthly dates, then to the shorter span."""
    (text,) = yield from sample(context, _SAMPLE, lambda batch: [batch.column.cast(pl.String)])
    read = parse_dates(text)

    def rank(dates: pl.Series) -> tuple[int, bool, int]:
        times = dates.drop_nulls().to_physical().to_numpy()
        span = int(np.ptp(times)) if len(times) else 0
        return len(times), bool((dates.dt.day() == 1).all()), -span

    return max(zip(ORDERS, read, strict=False), key=lambda pair: rank(pair[1]))[0]


def _count_ambiguous(context: Context) -> Fitting[int]:
    """Count the texts in the first column that are missing in the second for want of a decimal mark."""
    return total(lambda batch: int(fits_a_mark(batch.columns[0].filter(batch.columns[1].is_null())).sum()))


def _count_thousands(context: Context) -> Fitting[Integers]:
    return total(lambda batch: count_point_thousands(batch.columns[0]))


def _set_variance_shares(columns: Sequence[ColumnProfile]) -> None:
    every = [(c.numbers, d) for c in columns if c.numbers and (d := c.numbers.deviation) is not None]
    if whole := math.hypot(*(deviation for _, deviation in every)):
        for numbers, deviation in every:
            numbers.variance_share = (deviation / whole) ** 2
