"""What the reader will not guess. To give any figures, a profile takes the likelier reading and says so."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl
from msgspec import structs

from prepcli.core.asking import Learning, total
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.statistics.samples import sample
from prepcli.core.values.dates import ORDERS, UNKNOWN_ORDER, parse_dates
from prepcli.core.values.judging import with_offsets
from prepcli.core.values.numbers import Mark, fits_a_mark
from prepcli.core.words import counted, listed
from prepcli.engine.running.partitions import Block
from prepcli.insight.profile.result import Suspect
from prepcli.insight.survey import Question, Survey

_SAMPLE = 2000
_YEARS_FROM = 1940
_OPEN_MARKS = ("either", "undecided")


class Settled(NamedTuple):
    survey: Survey  # Of the whole table, with no doubt left.
    suspects: dict[str, list[Suspect]]


def settled(survey: Survey) -> Settled:
    loaded, suspects = survey.loaded, {name: list[Suspect]() for name in survey.inputs}
    meanings, evidence = dict(loaded.meanings), loaded.evidence
    dates = [name for name, meaning in meanings.items() if meaning.type == "date"]
    unordered = [
        n
        for n in dates
        if (evidence[n].ambiguous and not meanings[n].dates) or meanings[n].dates == UNKNOWN_ORDER
    ]
    orders = survey.ask({name: Question(_likelier_order, [(name, "text")]) for name in unordered})
    for name, order in orders.items():
        found = evidence[name]
        meanings[name] = structs.replace(meanings[name], dates=order)
        cause = "mixes" if found.day_first and found.month_first else "fits both"
        other = "year-first" if found.year_first == found.dates else "month-first"
        message = f"{cause} day-first and {other} dates; taken as {order}, which --dates can change"
        suspects[name].append(Suspect("day_order", message, [order], found.ambiguous))
    for name in dates:
        found, meaning = evidence[name], meanings[name]
        if found.no_century and not meaning.years_from:
            meaning = structs.replace(meaning, years_from=_YEARS_FROM)
            message = f"has two-digit years; taken as {_YEARS_FROM} or later, which --years-from can change"
            suspects[name].append(Suspect("century", message, [str(_YEARS_FROM)], found.no_century))
        has_naive = 0 < found.zoned < found.dates and not meaning.naive_times
        if has_naive or (found.offsets and not with_offsets(meaning, found.offsets).timezone):
            meaning = structs.replace(
                meaning, timezone=meaning.timezone or "UTC", naive_times=meaning.naive_times or "local"
            )
            offsets = [*sorted(found.offsets - {"UTC"}), *["none"] * has_naive]
            message = f"has several offsets ({listed(offsets, 4)}); taken in {meaning.timezone}"
            message += ", which --timezone" + " and --naive-times" * has_naive + " can change"
            suspects[name].append(Suspect("offsets", message, offsets, found.zoned))
        meanings[name] = meaning
    unmarked = {
        slot for block in loaded.blocks for slot, mark in block.origin.marks.items() if mark in _OPEN_MARKS
    }
    numbers = [c.name for c in survey.inputs.values() if c.slot in unmarked and c.kind == "number"]
    doubtful = survey.ask({n: Question(_count_doubtful, [(n, "text"), (n, "number")]) for n in numbers})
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
        survey = Survey(survey.recipe, replace(loaded, meanings=meanings, blocks=blocks), survey.workspace)
    return Settled(survey, suspects)


def _likelier_order(context: Context) -> Learning[str]:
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


def _count_doubtful(context: Context) -> Learning[int]:
    def count(batch: Batch) -> int:
        text, numbers = batch.columns
        return int(fits_a_mark(text.filter(numbers.is_null())).sum())

    return (yield from total(count))


def _with_mark(block: Block, slot: int, mark: Mark) -> Block:
    marks = dict(block.origin.marks)
    if marks.get(slot) in _OPEN_MARKS:
        marks[slot] = mark
    return block._replace(
        origin=block.origin._replace(marks={at: m for at, m in marks.items() if m != "point"})
    )
