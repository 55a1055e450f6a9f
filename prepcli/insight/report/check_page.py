"""The report of `check`: train against the new file."""

from prepcli.insight.drift.comparing import span
from prepcli.insight.drift.result import LEVELS, Check, ColumnCheck, outcome
from prepcli.insight.figures import percent
from prepcli.insight.report.page import Card, Panel, page
from prepcli.insight.report.plots import paired_bars

_MOST_BARS = 13
_LABELS = {"error": "stops apply", "drift": "drift", "warning": "warning", "notice": "", "ok": ""}
_TITLES = {"lengths": "Length in characters"}


def check_page(found: Check) -> str:
    order = (*LEVELS[:3], "ok")
    cards = sorted(map(_card, found.columns), key=lambda card: order.index(card.status))
    warned = sum(any(finding.level == "warning" for finding in c.findings) for c in found.columns)
    return page("check.html", cards, [found.file], found=found, outcome=outcome(found), warned=warned)


def _card(column: ColumnCheck) -> Card:
    status = "ok" if column.status == "notice" else column.status
    card = Card(column.name, column.type, status, _LABELS[column.status])
    card.notes = [(finding.level, finding.message) for finding in column.findings]
    if column.new_gaps is None:
        card.notes = card.notes or [("notice", "The file has no cells of it.")]
        return card
    rows = [(each.label, each.train, each.new) for each in column.bins]
    if rows and column.new_gaps < 1:
        card.panels = [Panel(_TITLES.get(column.compared, ""), paired_bars(_shortened(rows)))]
    elif column.compared == "gaps":
        card.notes.append(
            ("notice", "Only its gaps are compared: it is a date or an ID, or has no common value.")
        )
    if column.compared == "nothing":
        card.notes.append(("notice", "It was left out of the tests for drift."))
    card.facts = [("gaps", f"{percent(column.train_gaps)} in train, {percent(column.new_gaps)} now")]
    if column.train_range and column.new_range:
        card.facts += [("train", span(column.train_range)), ("now", span(column.new_range))]
    return card


def _shortened(rows: list[tuple[str, float, float]]) -> list[tuple[str, float, float]]:
    """The levels that are commonest on either side, so that one that has grown is never hidden."""
    if len(rows) <= _MOST_BARS:
        return rows
    named = [row for row in rows if row[0] != "(others)"]
    shown = sorted(named, key=lambda row: -max(row[1:]))[: _MOST_BARS - 1]
    rest = [row for row in rows if row not in shown]
    others = "(others)", sum(row[1] for row in rest), sum(row[2] for row in rest)
    return [*(row for row in rows if row in shown), others]
