"""What lessons ask in a pass. Those that ask the same of one short column each are measured as a band."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from prepcli.core.asking import Ask
from prepcli.core.batch import band_width
from prepcli.engine.planning.graph import Lesson
from prepcli.engine.resources.buckets import Buckets
from prepcli.engine.running.run import Run


class Question(NamedTuple):
    lessons: list[Lesson]
    ask: Ask


def questions(asks: Sequence[tuple[Lesson, Ask]], rows: int) -> list[Question]:
    found: list[Question] = []
    filling: dict[Hashable, list[Lesson]] = {}
    width = band_width(rows)
    for lesson, ask in asks:
        may_share = ask.alike is not None and len(lesson.inputs) == 1
        if may_share and 0 < len(lessons := filling.get(ask.alike, [])) < width:
            lessons.append(lesson)
            continue
        found.append(Question([lesson], ask))
        if may_share:
            filling[ask.alike] = found[-1].lessons
    return found


def measure(asked: Sequence[Question], buckets: Buckets, run: Run) -> list[Any]:
    found = []
    for (first, *others), ask in asked:
        if others:
            part = ask.measure(run.band(lesson.inputs[0] for lesson in (first, *others)))
        else:
            part = ask.measure(run.batch(first.inputs, first))
        found.append(buckets.deal(part) if ask.per_bucket else part)
    return found
