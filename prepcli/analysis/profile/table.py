"""The profile of a whole table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from prepcli.analysis.profile.measure import FORMS, Measured, measure
from prepcli.analysis.profile.result import ColumnProfile, Profile, Suspect, Target, TargetByGap
from prepcli.analysis.profile.suspects import suspects_of
from prepcli.data.arrays import Floats, floats, mask
from prepcli.data.batch import Batch, Context
from prepcli.data.errors import UsageError
from prepcli.data.messages import counted, did_you_mean, listed, quoted
from prepcli.data.settings import Task
from prepcli.data.values.dates import ORDERS, UNKNOWN_ORDER, parse_dates
from prepcli.data.values.numbers import Mark, fits_a_mark
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.type_inference import with_offsets
from prepcli.engine.partitions import StoredBlock
from prepcli.engine.survey import Query, Survey
from prepcli.stats.aggregation import Fitting, aggregate, sample, total
from prepcli.stats.counts import later_duplicates
from prepcli.stats.moments import Moments, merge_moments, moments_per_code


def count_duplicates(survey: Survey, columns: Sequence[Measured]) -> int:
    if not columns or any(each.profile.distinct == len(survey) for each in columns):
        return 0
    question = Query(lambda context: later_duplicates(), [_key(each) for each in columns])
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
                pairs[name, original.profile.name] = Query(_differences, [_key(each), _key(original)])
    return dict(pair for pair, differences in survey.ask(pairs).items() if not differences)


def _key(each: Measured) -> tuple[str, ReadAs]:
    """Dates have been parsed already, and will do where every cell could be."""
    return each.profile.name, "date" if each.profile.type == "date" and not each.profile.bad else "key"


def _differences(context: Context) -> Fitting[int]:
    def count(batch: Batch) -> int:
        return int(batch.columns[0].ne_missing(batch.columns[1]).sum())

    return total(count)


_MOST_CLASSES = 20  # That are listed.


def check_target(name: str | None, survey: Survey) -> None:
    if name is not None and name not in survey.inputs:
        hint = did_you_mean(name, survey.inputs) or f"its columns are {listed(map(quoted, survey.inputs))}"
        raise UsageError(f"--target: column {quoted(name)} is not in {survey.loaded.table}", hint=hint)
    if name is not None and survey.inputs[name].kind in ("date", "other"):
        raise UsageError(f"--target: column {quoted(name)} must hold numbers or classes")


def task_of(target: Measured) -> Task:
    """As `fit` settles it, but a few consecutive codes from 0 or 1 are classes too."""
    numbers, distinct = target.profile.numbers, target.profile.distinct or 0
    if target.profile.type != "number":
        return "classes"
    if not (numbers and numbers.whole):
        return "number"
    are_codes = numbers.min in (0, 1) and numbers.max - numbers.min + 1 == distinct
    return (
        "classes" if distinct == 2 or (are_codes and 2 < distinct <= min(10, target.size / 10)) else "number"
    )


def describe_target(survey: Survey, target: Measured, others: Iterable[Measured]) -> Target:
    """Also fills in the other columns' `target`."""
    found = Target(target.profile.name, task_of(target), target.profile.gaps)
    if found.task == "classes" and target.levels:
        found.classes = target.levels[:_MOST_CLASSES]
        found.rate_of = target.levels[target.profile.distinct == 2].value
    wanted = found.name, FORMS["number" if found.task == "number" else "text"]
    gapped = {each.profile.name: each.profile for each in others if each.profile.gaps and each is not target}
    fit = partial(_by_gap, found.rate_of)
    questions = {name: Query(fit, [(name, FORMS[each.type])], wanted) for name, each in gapped.items()}
    for name, rates in survey.ask(questions).items():
        gapped[name].target = rates
    return found


def _by_gap(level: str | None, context: Context) -> Fitting[TargetByGap | None]:
    def measure(batch: Batch) -> Moments:
        values = _outcomes(batch.target.series(), level)
        known = ~np.isnan(values)
        return moments_per_code(values[known], mask(batch.column.is_null())[known].astype(np.int64), 2, False)

    found = yield from aggregate(measure, merge_moments)
    if not (found.size.all() and np.isfinite(found.mean).all()):
        return None
    return TargetByGap(missing=float(found.mean[1]), present=float(found.mean[0]), rows=int(found.size[1]))


def _outcomes(target: pl.Series, level: str | None) -> Floats:
    if target.dtype.is_numeric():
        return floats(target)
    return floats((target.cast(pl.String) == (level or "")).cast(pl.Float64))


_SAMPLE = 2000
_YEARS_FROM = 1940
_OPEN_MARKS = ("either", "undecided")


class Settled(NamedTuple):
    survey: Survey  # Of the whole table, with no doubt left.
    suspects: dict[str, list[Suspect]]


def settled(survey: Survey) -> Settled:
    loaded, suspects = survey.loaded, {name: list[Suspect]() for name in survey.inputs}
    schemas, evidence = dict(loaded.schemas), loaded.evidence
    dates = [name for name, schema in schemas.items() if schema.type == "date"]
    unordered = [
        n
        for n in dates
        if (evidence[n].ambiguous and not schemas[n].dates) or schemas[n].dates == UNKNOWN_ORDER
    ]
    orders = survey.ask({name: Query(_likelier_order, [(name, "text")]) for name in unordered})
    for name, order in orders.items():
        found = evidence[name]
        schemas[name] = structs.replace(schemas[name], dates=order)
        cause = "mixes" if found.day_first and found.month_first else "fits both"
        other = "year-first" if found.year_first == found.dates else "month-first"
        message = f"{cause} day-first and {other} dates; taken as {order}, which --dates can change"
        suspects[name].append(Suspect("day_order", message, [order], found.ambiguous))
    for name in dates:
        found, schema = evidence[name], schemas[name]
        if found.no_century and not schema.years_from:
            schema = structs.replace(schema, years_from=_YEARS_FROM)
            message = f"has two-digit years; taken as {_YEARS_FROM} or later, which --years-from can change"
            suspects[name].append(Suspect("century", message, [str(_YEARS_FROM)], found.no_century))
        has_naive = 0 < found.zoned < found.dates and not schema.naive_times
        if has_naive or (found.offsets and not with_offsets(schema, found.offsets).timezone):
            schema = structs.replace(
                schema, timezone=schema.timezone or "UTC", naive_times=schema.naive_times or "local"
            )
            offsets = [*sorted(found.offsets - {"UTC"}), *["none"] * has_naive]
            message = f"has several offsets ({listed(offsets, 4)}); taken in {schema.timezone}"
            message += ", which --timezone" + " and --naive-times" * has_naive + " can change"
            suspects[name].append(Suspect("offsets", message, offsets, found.zoned))
        schemas[name] = schema
    unmarked = {
        slot for block in loaded.blocks for slot, mark in block.origin.marks.items() if mark in _OPEN_MARKS
    }
    numbers = [c.name for c in survey.inputs.values() if c.slot in unmarked and c.kind == "number"]
    doubtful = survey.ask({n: Query(_count_doubtful, [(n, "text"), (n, "number")]) for n in numbers})
    blocks = loaded.blocks
    shown = {blocks[0].origin.marks.get(c.slot) for c in survey.inputs.values() if c.kind == "number"}
    mark: Mark = "comma" if "comma" in shown else "point"
    for name, rows in doubtful.items():
        if rows:
            message = (
                f"has {counted(rows, 'number')} whose mark may be a decimal or a thousands mark; "
                f"the {mark} is taken as the decimal one, which --decimal can change"
            )
            suspects[name].append(Suspect("decimal_mark", message, [mark], rows))
            blocks = [_with_mark(block, survey.inputs[name].slot, mark) for block in blocks]
    if any(suspects.values()):
        survey.close()
        survey = Survey(survey.recipe, replace(loaded, schemas=schemas, blocks=blocks), survey.workspace)
    return Settled(survey, suspects)


def _likelier_order(context: Context) -> Fitting[str]:
    """The one that more cells fit; else the one that makes monthly dates; else that of the shorter span."""
    (cells,) = yield from sample(context, _SAMPLE, lambda batch: [batch.column.cast(pl.String)])
    read = parse_dates(cells)

    def merits(dates: pl.Series) -> tuple[int, bool, int]:
        times = dates.drop_nulls().to_physical().to_numpy()
        return (
            len(times),
            bool((dates.dt.day() == 1).all()),
            -int(times.max() - times.min()) if len(times) else 0,
        )

    return max(zip(ORDERS, read, strict=False), key=lambda pair: merits(pair[1]))[0]


def _count_doubtful(context: Context) -> Fitting[int]:
    def count(batch: Batch) -> int:
        text, numbers = batch.columns
        return int(fits_a_mark(text.filter(numbers.is_null())).sum())

    return (yield from total(count))


def _with_mark(block: StoredBlock, slot: int, mark: Mark) -> StoredBlock:
    marks = dict(block.origin.marks)
    if marks.get(slot) in _OPEN_MARKS:
        marks[slot] = mark
    return block._replace(
        origin=block.origin._replace(marks={at: m for at, m in marks.items() if m != "point"})
    )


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
