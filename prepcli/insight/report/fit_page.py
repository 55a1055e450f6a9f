"""The report of `fit`: the parts, the steps, each column before and after, and the lineage."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from prepcli.core.state import State
from prepcli.engine.fitting.fit import FitSummary
from prepcli.engine.planning.explaining import StepStory, explain
from prepcli.engine.running.summary import Change
from prepcli.insight.report.fit_cards import described, fit_cards
from prepcli.insight.report.page import file_names, page
from prepcli.insight.report.snapshot import Snapshot
from prepcli.steps.registry import step_type


@dataclass
class StepRow:
    """A step with one set of options, on all the columns that it takes in a row."""

    step: str
    section: str
    options: str
    purpose: str  # The first line of its manual.
    columns: list[str] = field(default_factory=list)
    makes: list[str] = field(default_factory=list)  # The new names alone.
    events: dict[str, Counter[str]] = field(default_factory=dict)  # Per part.
    learned: list[str] = field(default_factory=list)


def fit_page(recipe: str, data: Sequence[str], state: State, summary: FitSummary, taken: Snapshot) -> str:
    explanation = explain(state, taken.plan, None)
    rows = summary.rows | {f"left out: {cause}": count for cause, count in summary.left_out.items()}
    return page(
        "fit.html",
        fit_cards(taken, explanation.steps),
        data,
        recipe=file_names([recipe]),
        summary=summary,
        explanation=explanation,
        parts=_stretches(rows),
        steps=_step_rows(explanation.steps, summary.changes),
        sample=taken.rows,
    )


def _stretches(rows: dict[str, int]) -> list[tuple[str, int, float, float]]:
    """Each part with its rows, and where it starts and how much it takes of a bar of length 1."""
    found, start, total = [], 0, max(sum(rows.values()), 1)
    for part, count in rows.items():
        found.append((part, count, start / total, count / total))
        start += count
    return found


def _step_rows(stories: Sequence[StepStory], changes: Sequence[Change]) -> list[StepRow]:
    rows: list[StepRow] = []
    row_of: list[StepRow] = []  # By the number of a use.
    for story in stories:
        heading = story.step, story.section, described(story.options.get("mapping", story.options))
        if not rows or heading != (rows[-1].step, rows[-1].section, rows[-1].options):
            rows.append(StepRow(*heading, (step_type(story.step).__doc__ or "").partition("\n")[0]))
        rows[-1].columns += story.columns
        rows[-1].makes += [name for name in story.makes if name not in story.columns]
        rows[-1].learned += filter(None, [described(story.learned)])
        row_of.append(rows[-1])
    for change in changes:
        row_of[change.number].events.setdefault(change.event, Counter()).update(change.rows)
    return rows
