"""The reports of `profile` and `check`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from prepcli.analysis.drift import range_text
from prepcli.analysis.drift.result import Check, ColumnCheck, Problem, outcome
from prepcli.analysis.profile.result import RELATION_SAMPLE, ColumnProfile, Profile
from prepcli.analysis.report import MOST_BARS, Card, Panel, Plot, Tag, bars, count_bars, histogram, page, term
from prepcli.data.messages import figure, percent

_MOST_RANKED = 15


def profile_page(found: Profile) -> str:
    cards = {column.name: _profile_card(column, found) for column in found.columns}
    cells = found.rows * len(cards)
    return page(
        "profile.html",
        list(cards.values()),
        found.files,
        found=found,
        missing=sum(column.gaps for column in found.columns) / cells,
        with_markers=sum(column.gaps + column.markers() for column in found.columns) / cells,
        overview=[*_relation_panel(found), *_missing_panel(found), *_variance_panel(found)],
        target=found.target and cards[found.target.name],
        suspects=[(i, c.name, each) for i, c in enumerate(found.columns) for each in c.suspects],
        by_missing=found.target_by_missing(),
    )


def _relation_panel(found: Profile) -> Iterator[Panel]:
    if not (found.target and found.relations()):
        return
    rows = [(name, each.value) for name, each in found.relations() if each.significant]
    caption = (
        f"{len(rows):,} of {len(found.relations()):,} columns are related beyond chance, each taken alone. "
        "Between numbers it is the correlation. With categories it is the correlation ratio or Cramér's V, "
        "corrected for their number."
    )
    caption += f" From a sample of {RELATION_SAMPLE:,} rows." * (found.rows > RELATION_SAMPLE)
    plot = bars(rows[:_MOST_RANKED], "{:z.2f}".format) if rows else None
    yield Panel(f"Most related to {found.target.name}", plot, caption)


def _missing_panel(found: Profile) -> Iterator[Panel]:
    shares = [(c.name, c.gaps / found.rows, (c.gaps + c.markers()) / found.rows) for c in found.columns]
    if not (rows := sorted((row for row in shares if row[2]), key=lambda row: -row[2])):
        return
    caption = f"{len(rows):,} of {len(shares):,} columns have any."
    if has_markers := any(row[1] != row[2] for row in rows):
        caption += " The first figure is as read. The second adds suspected markers, such as NA or 999."
    plot = bars([row if has_markers else row[:2] for row in rows[:_MOST_RANKED]])
    yield Panel("Most missing values", plot, caption)


def _variance_panel(found: Profile) -> Iterator[Panel]:
    """Beside a target, it would be mistaken for a ranking of the features."""
    shares = [(c.name, share) for c in found.columns if c.numbers and (share := c.numbers.variance_share)]
    if shares and not found.target:
        plot = bars(sorted(shares, key=lambda pair: -pair[1])[:MOST_BARS])
        caption = "It depends on the units: these columns would dominate a distance unless they are scaled."
        yield Panel("Share of the total variance", plot, caption)


def _profile_card(column: ColumnProfile, found: Profile) -> Card:
    is_target = found.target and found.target.name == column.name
    card = Card(column.name, term(column.type) + (", target" if is_target else ""))
    if column.suspects:
        card.tags.append(Tag("suspect", "warning"))
    if column.gaps or column.markers():
        card.tags.append(Tag("has missing values", "changed", is_badge=False))
    card.notes = [("warning", suspect.message) for suspect in column.suspects]
    if plot := _plot(column, found.size(column), MOST_BARS * (2 if is_target else 1)):
        card.panels = [Panel("", plot)]
    card.facts = list(_facts(column, found))
    return card


def _plot(column: ColumnProfile, values: int, most: int) -> Plot | None:
    if (distribution := column.numbers or column.dates) and (column.distinct or 0) > most:
        edges = distribution.histogram.edges
        counts, text = distribution.histogram.counts, partial(_number, column)
        # The last bin of integers or days ends after the largest value.
        last = distribution.max
        if isinstance(last, str):
            last = datetime.fromisoformat(last).replace(tzinfo=UTC).timestamp()
        return histogram(counts, edges[0], min(edges[-1], last), not column.numbers, text)
    # A value that occurs once says nothing about the column, and may be somebody's name.
    top = [category for category in column.top[:most] if category.count > 1 or column.numbers]
    if column.numbers:
        top.sort(key=lambda category: float(category.value))
    return count_bars([(each.value, each.count) for each in top], values)


def _number(column: ColumnProfile, value: float, digits: int = 6) -> str:
    text = figure(value, digits)
    return text.replace(",", "") if column.is_label() else text


def _facts(column: ColumnProfile, found: Profile) -> Iterator[tuple[str, str]]:
    yield "missing", f"{column.gaps:,} ({percent(column.gaps / found.rows)})" if column.gaps else "none"
    if markers := column.markers():
        yield "may be missing", f"{markers:,} ({percent(markers / found.rows)})"
    if relation := column.relation:
        yield "with the target", f"{relation.value:z.2f} ({relation.text()})"
    if column.distinct is not None:
        yield "distinct", f"{column.distinct:,}"
    if numbers := column.numbers:
        yield "range", " to ".join(_number(column, value) for value in (numbers.min, numbers.max))
        quartiles = numbers.q1, numbers.median, numbers.q3
        yield "quartiles", " · ".join(_number(column, value, 4) for value in quartiles)
        if numbers.mean is not None and numbers.deviation is not None:
            yield "mean ± sd", f"{_number(column, numbers.mean, 4)} ± {figure(numbers.deviation, 3)}"
        if numbers.skew is not None:
            yield "skew", f"{numbers.skew:z.2f}"
        if numbers.outliers:
            yield "outliers", f"{numbers.outliers:,} ({percent(numbers.outliers / found.size(column))})"
    if column.dates:
        yield from (("first", column.dates.min), ("last", column.dates.max))
    if column.text:
        yield "mean length", figure(column.text.characters, 3)


_MOST_CHECK_BARS = 13
_TAGS = [Tag("stops apply", "error"), Tag("drift", "drift"), Tag("warning", "warning")]  # Worst first.
_NOT_TESTED = Tag("not tested", "ok")


def check_page(found: Check) -> str:
    cards = [_check_card(column, found.problems) for column in found.columns]
    statuses = [*(tag.status for tag in _TAGS), "ok"]
    cards.sort(key=lambda card: statuses.index(card.status))
    warned = sum(tag.status == "warning" for card in cards for tag in card.tags)
    tested = sum(column.compared != "nothing" for column in found.columns)
    if not found.passed:
        verdict = "error", "Failed"
    elif found.drifted:
        verdict = "drift", "Passed, with drift"
    elif not tested:
        verdict = "warning", "Not tested for drift"
    else:
        verdict = ("warning", "Passed, with warnings") if warned or found.warnings else ("passed", "Passed")
    values = {"outcome": outcome(found), "verdict": verdict, "warned": warned, "tested": tested}
    return page("check.html", cards, found.files, found=found, **values)


def _check_card(column: ColumnCheck, problems: list[Problem]) -> Card:
    card = Card(column.name, term(column.type))
    # A failed expectation is a problem with no finding. The others count the rows that their findings do.
    known = {finding.rows for finding in column.findings if finding.level == "error"}
    card.notes = [("error", p.message) for p in problems if p.column == column.name and p.rows not in known]
    card.notes += [(finding.level, finding.message) for finding in column.findings]
    card.tags = [tag for tag in _TAGS if any(status == tag.status for status, _ in card.notes)]
    card.tags += [_NOT_TESTED] * (column.compared == "nothing")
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
