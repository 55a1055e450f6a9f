"""The reports of `profile` and `check`."""

from prepcli.analysis.drift import range_text
from prepcli.analysis.drift.result import SEVERITIES, Check, ColumnCheck, outcome
from prepcli.analysis.profile.result import ColumnProfile, NumberProfile, Profile
from prepcli.analysis.report import (
    MOST_BARS,
    Card,
    Panel,
    Plot,
    bars,
    count_bars,
    date_ticks,
    histogram,
    number_ticks,
    page,
    paired_bars,
    term,
)
from prepcli.data.messages import figure, percent


def profile_page(found: Profile) -> str:
    cards = [_profile_card(column, found) for column in found.columns]
    missing = [(c.name, c.gaps / found.rows) for c in found.columns if c.gaps]
    variance = [
        (c.name, c.numbers.variance_share) for c in found.columns if c.numbers and c.numbers.variance_share
    ]
    overview = [
        Panel(
            "Most missing values", _largest(missing), f"{len(missing):,} of {len(cards):,} columns have any"
        ),
        Panel("Share of the total variance", _largest(variance), "Among the number columns, before scaling"),
    ]
    target = next((card for card in cards if found.target and card.name == found.target.name), None)
    return page(
        "profile.html",
        cards,
        found.files,
        found=found,
        missing=sum(c.gaps for c in found.columns) / max(found.rows * len(cards), 1),
        overview=[panel for panel in overview if panel.plot],
        target=target and _target(found, target),
        suspects=[(i, c.name, each) for i, c in enumerate(found.columns) for each in c.suspects],
        by_missing=found.target_by_missing(),
    )


def _target(found: Profile, card: Card) -> Panel | None:
    assert found.target
    rows = max(found.rows - found.target.gaps, 1)
    if classes := found.target.classes[: 2 * MOST_BARS]:
        return Panel("Classes", bars([(each.value, each.count / rows) for each in classes]))
    return card.panels[0]._replace(title="Values") if card.panels else None


def _largest(shares: list[tuple[str, float]]) -> Plot | None:
    return bars(sorted(shares, key=lambda pair: -pair[1])[:MOST_BARS]) if shares else None


def _profile_card(column: ColumnProfile, found: Profile) -> Card:
    is_target = found.target and found.target.name == column.name
    card = Card(column.name, term(column.type) + (", target" if is_target else ""))
    if column.suspects:
        card.status, card.label = "warning", "suspect"
    elif column.gaps:
        card.status, card.label = "changed", "has missing values"
    card.notes = [("warning", suspect.message) for suspect in column.suspects]
    if plot := _plot(column, found.rows - column.gaps - column.bad):
        card.panels = [Panel("", plot)]
    card.facts = [("missing", _of_rows(column.gaps, found.rows))]
    card.facts += [("distinct", f"{column.distinct:,}")] if column.distinct is not None else []
    if column.numbers:
        card.facts += _facts(column.numbers, found.rows)
    if column.dates:
        card.facts += [("first", column.dates.min), ("last", column.dates.max)]
    if column.text:
        card.facts += [("mean length", figure(column.text.characters, 3))]
    return card


def _plot(column: ColumnProfile, values: int) -> Plot | None:
    has_few = column.top and (column.distinct or 0) <= min(len(column.top), MOST_BARS)
    if (distribution := column.numbers or column.dates) and distribution.histogram.counts and not has_few:
        edges = distribution.histogram.edges
        ticks = number_ticks if column.numbers else date_ticks
        return histogram(distribution.histogram.counts, ticks(edges[0], edges[-1]))
    # A value that occurs once says nothing about the column, and may be somebody's name.
    top = [category for category in column.top[:MOST_BARS] if category.count > 1 or column.numbers]
    if column.numbers:
        top.sort(key=lambda category: float(category.value))
    return count_bars([(each.value, each.count) for each in top], values) if values else None


def _facts(numbers: NumberProfile, rows: int) -> list[tuple[str, str]]:
    facts = [
        ("range", f"{figure(numbers.min, 4)} to {figure(numbers.max, 4)}"),
        ("quartiles", " · ".join(figure(value, 4) for value in (numbers.q1, numbers.median, numbers.q3))),
    ]
    if numbers.mean is not None and numbers.deviation is not None:
        facts.append(("mean ± sd", f"{figure(numbers.mean, 4)} ± {figure(numbers.deviation, 3)}"))
    if numbers.skew is not None:
        facts.append(("skew", f"{round(numbers.skew, 2) + 0.0:.2f}"))
    return facts + [("outliers", _of_rows(numbers.outliers, rows))] * (numbers.outliers > 0)


def _of_rows(count: int, rows: int) -> str:
    return f"{count:,} ({percent(count / rows)})" if count else "none"


_MOST_CHECK_BARS = 13
_LABELS = {"error": "stops apply", "drift": "drift", "warning": "warning", "notice": "", "ok": ""}


def check_page(found: Check) -> str:
    order = (*SEVERITIES[:3], "ok")
    cards = sorted(map(_check_card, found.columns), key=lambda card: order.index(card.status))
    warned = sum(any(finding.level == "warning" for finding in c.findings) for c in found.columns)
    return page("check.html", cards, [found.file], found=found, outcome=outcome(found), warned=warned)


def _check_card(column: ColumnCheck) -> Card:
    status = "ok" if column.status == "notice" else column.status
    card = Card(column.name, term(column.type), status, _LABELS[column.status])
    card.notes = [(finding.level, finding.message) for finding in column.findings]
    if column.new_gaps is None:
        card.notes = card.notes or [("notice", "The file has no values for this column.")]
        return card
    rows = [(each.label, each.train, each.new) for each in column.bins]
    if rows and column.new_gaps < 1:
        title = "Length in characters" if column.compared == "lengths" else ""
        card.panels = [Panel(title, paired_bars(_shortened(rows)))]
    elif column.compared == "gaps":
        text = "Only its missing values are compared: it is a date or an ID, or has no common value."
        card.notes.append(("notice", text))
    if column.compared == "nothing":
        card.notes.append(("notice", "It was left out of the tests for drift."))
    card.facts = [("missing", f"{percent(column.train_gaps)} in train, {percent(column.new_gaps)} now")]
    if column.train_range and column.new_range:
        card.facts += [("train", range_text(column.train_range)), ("now", range_text(column.new_range))]
    return card


def _shortened(rows: list[tuple[str, float, float]]) -> list[tuple[str, float, float]]:
    """Keep the categories that are most frequent in either file, so that one that grew is not hidden."""
    if len(rows) <= _MOST_CHECK_BARS:
        return rows
    named = [row for row in rows if row[0] != "(others)"]
    shown = sorted(named, key=lambda row: -max(row[1:]))[: _MOST_CHECK_BARS - 1]
    rest = [row for row in rows if row not in shown]
    others = "(others)", sum(row[1] for row in rest), sum(row[2] for row in rest)
    return [*(row for row in rows if row in shown), others]
