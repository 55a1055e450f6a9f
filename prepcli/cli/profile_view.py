"""The result of `profile`, as blocks for a person to read."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from prepcli.cli.results import View, heading, overflow
from prepcli.cli.terminal import Grid, Paragraph, is_terminal, one_line, text_width, truncated
from prepcli.data.messages import counted, figure, listed, percent, quoted

if TYPE_CHECKING:
    from prepcli.analysis.profile.result import CategoryCount, ColumnProfile, Histogram, Profile, Target

_BARS, _BINS = "▁▂▃▄▅▆▇█", 10
_MOST_RATES = _MOST_RELATIONS = 20
_LONGEST_FIGURE = 13
Row = Sequence[str]  # A name, then figures, then a last cell that is not aligned.
_HEADINGS = {
    "Numbers": ("min", "max", "skew", "outl.", ""),
    "Dates": ("first", "last", ""),
    **dict.fromkeys(("Text", "Booleans", "Other"), ("most frequent",)),
}
_PLURALS = {  # For a suspect's message after several names. None matches within a quoted value.
    "^is a duplicate": "are duplicates",
    "^is (mostly [a-z ]+, but also) has": r"are \1 have",
    "^is ": "are ",
    "^has ": "have ",
    "^looks like an id": "look like ids",
    "^(look|fit|mix)e?s ": r"\1 ",
    "^(may be [a-z ]+:) its name suggests": r"\1 their names suggest",
    "^(may be [a-z ]+:) its": r"\1 their",
}


def profile_view(found: "Profile") -> View:
    size = f"{counted(found.rows, 'row')}, {counted(len(found.columns), 'column')}"
    duplicates = counted(found.duplicates, "duplicate row") if found.duplicates else "no duplicate rows"
    if found.duplicates_but_for_ids > found.duplicates:
        duplicates += f" ({found.duplicates_but_for_ids:,} ignoring the id)"
    files = listed(("stdin" if name == "-" else name for name in found.files), 3)
    yield Paragraph(f"{size}, {duplicates}", "bold", f"{files}:")
    columns = [_column(column, found) for column in found.columns]
    for title, headings in _HEADINGS.items():
        rows = [row for table, row in columns if table == title]
        variance = ["var."] * (title == "Numbers" and not found.target)
        yield from _table((title, "missing", "unique", *headings[:-1], *variance, headings[-1]), rows)
    if legend := list(_legend(found)):
        yield ""
        yield from (Paragraph(text, "dim") for text in legend)
    if found.target:
        yield from _target(found, found.target)
    yield from _suspects(found)
    if found.report:
        yield from ("", Paragraph(found.report, "bold green", "Wrote"))


def _legend(found: "Profile") -> Iterator[str]:
    if any(column.numbers for column in found.columns):
        variance = "; var.: share of the total variance, unscaled" * (not found.target)
        yield f"outl.: over 1.5 IQR beyond a quartile{variance}"
    if any(column.markers() for column in found.columns):
        yield "~: with the suspected missing-value markers, such as NA or 999"


def _column(column: "ColumnProfile", found: "Profile") -> tuple[str, Row]:
    """The title of the table that a column is in, and its row there."""
    distinct = "?" if column.distinct is None else f"{column.distinct:,}"
    missing = "~" * bool(column.markers()) + _share(column.gaps + column.markers(), found.rows)
    start = column.name, missing, distinct
    if numbers := column.numbers:
        skew = "?" if numbers.skew is None else f"{numbers.skew:z.{int(abs(numbers.skew) < 9.95)}f}"
        variance = "" if numbers.variance_share is None else _share(numbers.variance_share, 1)
        outliers = _share(numbers.outliers, found.size(column))
        figures = *_ends(column, numbers.min, numbers.max), skew, outliers, *[variance] * (not found.target)
        return "Numbers", (*start, *figures, _bars(numbers.histogram))
    if dates := column.dates:
        return "Dates", (*start, dates.min[:10], dates.max[:10], _bars(dates.histogram))
    title = {"text": "Text", "flag": "Booleans"}.get(column.type, "Other")
    return title, (*start, _top_categories(column.top, found.rows))


def _target(found: "Profile", target: "Target") -> View:
    column = next(each for each in found.columns if each.name == target.name)
    size, numbers, balance = found.size(column), column.numbers, "a number"
    if target.task == "classes":
        shares = [f"{quoted(c.value)} {percent(c.count / size)} ({c.count:,})" for c in target.classes]
        balance = f"{counted(column.distinct or 0, 'class', 'classes')}, {', '.join(shares)}"
        if (others := (column.distinct or 0) - len(shares)) > 0:
            balance += f" and {others:,} more"
    elif numbers and numbers.mean is not None:
        balance += f" with mean {_figure(column, numbers.mean)} and median {_figure(column, numbers.median)}"
    missing = f"; missing in {counted(target.gaps, 'row')}" if target.gaps else ""
    yield from ("", Paragraph(balance + missing, "bold", f"Target {target.name}:"))

    related: list[Row] = [(name, f"{each.value:z.2f}", each.text()) for name, each in found.relations()]
    yield from _table(("Related to it", "strength", "measure"), related[:_MOST_RELATIONS])
    yield from overflow(len(related), _MOST_RELATIONS, indent=2)

    title = "Its mean" if target.rate_of is None else f"Share of {quoted(truncated(target.rate_of, 20))}"
    text = partial(_figure, column) if target.rate_of is None else percent
    rates = found.target_by_missing()
    rows = [(name, text(each.missing), text(each.present), f"{each.rows:,}", "") for name, each in rates]
    yield from _table((title, "where missing", "where present", "rows missing", ""), rows[:_MOST_RATES])
    yield from overflow(len(rows), _MOST_RATES, indent=2)


def _suspects(found: "Profile") -> View:
    by_message: dict[str, list[tuple[str, int]]] = {}
    for column in found.columns:
        for suspect in column.suspects:
            counts = suspect.kind in ("sentinel", "marker", "marker_level", "bad_values", "mixed")
            by_message.setdefault(suspect.message, []).append((column.name, suspect.rows * counts))
    yield from heading("Suspects" if by_message else "No suspects")
    for message, columns in by_message.items():
        cells = sum(rows for _, rows in columns)
        names = listed((name for name, _ in columns), 20)
        text = _plural(message) if len(columns) > 1 else message
        yield Paragraph(text + (f" ({counted(cells, 'cell')})" if cells else ""), "yellow", f"{names}:", 2)


def _plural(message: str) -> str:
    for singular, plural in _PLURALS.items():
        message = re.sub(singular, plural, message)
    return message


def _table(header: Row, rows: Sequence[Row]) -> View:
    if not rows:
        return
    yield ""
    screen = shutil.get_terminal_size().columns
    if not is_terminal(sys.stdout):
        yield from _plain_table(header, rows, min(max(screen, 80), 120))
    elif header[-1]:
        yield Grid(rows, range(1, len(header) - 1), header)
    elif screen < 80:  # There is no room for histograms.
        yield Grid([row[:-1] for row in rows], range(1, len(header)), header[:-1])
    else:  # A histogram counts as a figure, so that it does not wrap at an empty bin.
        size = max(len(row[-1]) for row in rows)
        yield Grid([(*row[:-1], row[-1].ljust(size)) for row in rows], range(1, len(header)), header)


def _plain_table(header: Row, rows: Sequence[Row], screen: int) -> Iterator[str]:
    """For a pipe. A name that would leave too little room for the last column gets a line of its own."""
    every = [[one_line(cell) for cell in row] for row in (header, *(("  " + r[0], *r[1:]) for r in rows))]
    widths = [max(map(len, cells)) + 1 for cells in list(zip(*every, strict=True))[1:-1]]
    names = [text_width(row[0]) for row in every]
    room = screen - sum(widths) - 2 - max(text_width(row[-1]) for row in every)
    if room - len(widths) >= max(names):
        widths, room = [width + 1 for width in widths], room - len(widths)
    first = max((width for width in names if width <= room), default=0)
    for (name, *figures, end), width in zip(every, names, strict=True):
        if width > first:
            yield truncated(name, screen)
            name, width = "", 0
        cells = "".join(map(str.rjust, figures, widths))
        yield truncated(f"{name}{' ' * (first - width)}{cells}  {end}".rstrip(), screen)


def _top_categories(categories: Sequence["CategoryCount"], rows: int) -> str:
    shown: list[str] = []
    for category in categories:
        share = _share(category.count, rows) if category.count > 1 else "(once)"
        text = f"{truncated(one_line(category.value), 22)} {share}"
        if shown and text_width(", ".join([*shown, text])) > 38:
            return ", ".join(shown) + " …"
        shown.append(text)
    return ", ".join(shown)


def _bars(histogram: "Histogram") -> str:
    step = -(-len(histogram.counts) // _BINS)
    counts = [sum(histogram.counts[start : start + step]) for start in range(0, len(histogram.counts), step)]
    return "".join(_BARS[round((len(_BARS) - 1) * count / max(counts))] if count else " " for count in counts)


def _share(count: float, whole: float) -> str:
    """A percentage. A dot means exactly none."""
    return percent(count / whole) if count else "."


def _ends(column: "ColumnProfile", low: float, high: float) -> list[str]:
    """The minimum and the maximum, with enough digits to differ."""
    for digits in range(3, 18):
        ends = [_figure(column, value, digits) for value in (low, high)]
        if low == high or float(ends[0].replace(",", "")) != float(ends[1].replace(",", "")):
            break
    return ends


def _figure(column: "ColumnProfile", value: float, digits: int = 4) -> str:
    """One of a column's numbers, short enough for a table. What may be a code has no thousands separator."""
    text = figure(value, digits)
    if column.is_label():
        text = text.replace(",", "")
    return text if len(text) <= _LONGEST_FIGURE else min(text, f"{value:.{digits}g}", key=len)
