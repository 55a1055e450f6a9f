"""The reports of `profile` and `check`."""

from collections.abc import Iterator

from prepcli.analysis.drift import range_text
from prepcli.analysis.drift.result import Check, ColumnCheck, outcome
from prepcli.analysis.profile.result import ColumnProfile, Profile
from prepcli.analysis.report import MOST_BARS, Card, Panel, Plot, bars, count_bars, histogram, page, term
from prepcli.data.messages import figure, percent


def profile_page(found: Profile) -> str:
    cards = {column.name: _profile_card(column, found) for column in found.columns}
    missing = [(c.name, c.gaps / found.rows) for c in found.columns if c.gaps]
    variance = [(c.name, share) for c in found.columns if c.numbers and (share := c.numbers.variance_share)]
    overview = [
        ("Most missing values", missing, f"{len(missing):,} of {len(cards):,} columns have any"),
        ("Share of the total variance", variance, "Among the number columns, before scaling"),
    ]
    return page(
        "profile.html",
        list(cards.values()),
        found.files,
        found=found,
        missing=sum(share for _, share in missing) / len(cards),
        overview=[Panel(title, _largest(shares), text) for title, shares, text in overview if shares],
        target=found.target and cards[found.target.name],
        suspects=[(i, c.name, each) for i, c in enumerate(found.columns) for each in c.suspects],
        by_missing=found.target_by_missing(),
    )


def _largest(shares: list[tuple[str, float]]) -> Plot:
    return bars(sorted(shares, key=lambda pair: -pair[1])[:MOST_BARS])


def _profile_card(column: ColumnProfile, found: Profile) -> Card:
    is_target = found.target and found.target.name == column.name
    card = Card(column.name, term(column.type) + (", target" if is_target else ""))
    if column.suspects:
        card.status, card.label = "warning", "suspect"
    elif column.gaps:
        card.status, card.label = "changed", "has missing values"
    card.notes = [("warning", suspect.message) for suspect in column.suspects]
    if plot := _plot(column, found.size(column), MOST_BARS * (2 if is_target else 1)):
        card.panels = [Panel("", plot)]
    card.facts = list(_facts(column, found))
    return card


def _plot(column: ColumnProfile, values: int, most: int) -> Plot | None:
    if (distribution := column.numbers or column.dates) and (column.distinct or 0) > most:
        edges = distribution.histogram.edges
        return histogram(distribution.histogram.counts, edges[0], edges[-1], dates=not column.numbers)
    # A value that occurs once says nothing about the column, and may be somebody's name.
    top = [category for category in column.top[:most] if category.count > 1 or column.numbers]
    if column.numbers:
        top.sort(key=lambda category: float(category.value))
    return count_bars([(each.value, each.count) for each in top], values)


def _facts(column: ColumnProfile, found: Profile) -> Iterator[tuple[str, str]]:
    yield "missing", f"{column.gaps:,} ({percent(column.gaps / found.rows)})" if column.gaps else "none"
    if column.distinct is not None:
        yield "distinct", f"{column.distinct:,}"
    if numbers := column.numbers:
        yield "range", range_text((numbers.min, numbers.max))
        yield "quartiles", " · ".join(figure(value, 4) for value in (numbers.q1, numbers.median, numbers.q3))
        if numbers.mean is not None and numbers.deviation is not None:
            yield "mean ± sd", f"{figure(numbers.mean, 4)} ± {figure(numbers.deviation, 3)}"
        if numbers.skew is not None:
            yield "skew", f"{numbers.skew:z.2f}"
        if numbers.outliers:
            yield "outliers", f"{numbers.outliers:,} ({percent(numbers.outliers / found.size(column))})"
    if column.dates:
        yield from (("first", column.dates.min), ("last", column.dates.max))
    if column.text:
        yield "mean length", figure(column.text.characters, 3)


_MOST_CHECK_BARS = 13
_LABELS = {"error": "stops apply", "drift": "drift", "warning": "warning", "ok": ""}  # Worst first.


def check_page(found: Check) -> str:
    cards = sorted(map(_check_card, found.columns), key=lambda card: list(_LABELS).index(card.status))
    warned = sum(any(finding.level == "warning" for finding in c.findings) for c in found.columns)
    return page("check.html", cards, found.files, found=found, outcome=outcome(found), warned=warned)


def _check_card(column: ColumnCheck) -> Card:
    status = "ok" if column.status == "notice" else column.status
    card = Card(column.name, term(column.type), status, _LABELS[status])
    card.notes = [(finding.level, finding.message) for finding in column.findings]
    if column.new_gaps is None:
        card.notes = card.notes or [("notice", "The file has no values for this column.")]
        return card
    rows = [(each.label, each.train, each.new) for each in column.bins]
    if rows and column.new_gaps < 1:
        title = "Length in characters" if column.compared == "lengths" else ""
        card.panels = [Panel(title, bars(_shortened(rows)))]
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
    ranked = sorted(rows, key=lambda row: (row[0] == "(others)", -max(row[1:])))
    rest = ranked[_MOST_CHECK_BARS - 1 :]
    others = "(others)", sum(row[1] for row in rest), sum(row[2] for row in rest)
    return [*(row for row in rows if row not in rest), others]
