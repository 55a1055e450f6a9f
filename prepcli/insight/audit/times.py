"""Parts that overlap in time."""

from typing import Any

import polars as pl

from prepcli.core.asking import ask
from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.values.reading import as_text
from prepcli.core.words import quoted
from prepcli.engine.fitting.split_keys import PARTS
from prepcli.insight.audit.parts import Parts
from prepcli.insight.audit.results import Audit, Finding
from prepcli.insight.survey import Question


def check_times(parts: Parts, time: Column, audit: Audit) -> None:
    def measure(batch: Batch) -> pl.DataFrame:
        return merge(
            [pl.DataFrame({"part": parts.codes[batch.rows], "low": batch.column, "high": batch.column})]
        )

    def merge(frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(frames).drop_nulls().group_by("part").agg(pl.min("low"), pl.max("high")).sort("part")

    question = Question(
        lambda _: ask(measure, merge), [(time.name, "number" if time.kind == "number" else "date")]
    )
    spans = parts.ask({"": question})[""].rows()
    audit.checks.append("time-overlap")
    overlaps = []
    for index, (part, low, _) in enumerate(spans):
        if earlier := next((span for span in spans[:index] if span[2] >= low), None):
            overlaps.append(
                f"{PARTS[part]} starts at {_spelt(low)} and {PARTS[earlier[0]]} ends at {_spelt(earlier[2])}"
            )
    if not overlaps:
        return
    message = f"the parts overlap in {quoted(time.name)}: {'; '.join(overlaps)}"
    if parts.recipe.split and parts.recipe.split.method == "group" and not parts.supplied:
        audit.notices.append(
            f"{message}; a split by group cannot help that, so scores will not hold for later data"
        )
    else:
        cure = parts.cure("use `split: {method: time}`", "the overlap")
        audit.findings.append(Finding("time-overlap", message, cure, [time.name]))


def _spelt(time: Any) -> str:
    return str(as_text(pl.Series([time]))[0])
