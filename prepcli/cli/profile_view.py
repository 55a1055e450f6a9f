"""The result of `profile`, as blocks for a person to read."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from prepcli.cli.results import View, heading, overflow
from prepcli.cli.terminal import Grid, Paragraph, is_styled, one_line, text_width, truncated
from prepcli.data.messages import counted, listed, quoted

if TYPE_CHECKING:
    from prepcli.analysis.profile.result import CategoryCount, ColumnProfile, Histogram, Profile, Target

_BARS, _BINS = "▁▂▃▄▅▆▇█", 10
_MOST_RATES = 20
Row = Sequence[str]  # A name, then figures, then a last cell that is not aligned.


def profile_view(found: "Profile") -> View:
    size = f"{counted(found.rows, 'row')}, {counted(len(found.columns), 'column')}"
    duplicates = counted(found.duplicates, "duplicate row") if found.duplicates else "no duplicate rows"
    if found.duplicates_but_for_ids > found.duplicates:
        duplicates += f" ({found.duplicates_but_for_ids:,} but for the id)"
    files = listed(("stdin" if name == "-" else name for name in found.files), 3)
    yield Paragraph(f"{size}, {duplicates}", "bold", f"{files}:")

    def start(column: "ColumnProfile") -> Row:
        count = column.distinct
        distinct = "?" if count is None else f"{count:,}" if count < 100_000 else _figure(count)
        return column.name, _share(column.gaps, found.rows), distinct

    columns = found.columns
    yield from _table(
        ("Numbers", "missing", "unique", "min", "max", "skew", "outl.", "var.", ""),
        [(*start(c), *_numbers(c, found.rows)) for c in columns if c.numbers],
    )
    yield from _table(
        ("Dates", "missing", "unique", "first", "last", ""),
        [
            (*start(c), c.dates.min[:10], c.dates.max[:10], _bars(c.dates.histogram))
            for c in columns
            if c.dates
        ],
    )
    for title, kinds in (
        ("Text", ("text",)),
        ("Booleans", ("flag",)),
        ("Other", ("other", "number", "date")),
    ):
        chosen = [c for c in columns if c.type in kinds and not (c.numbers or c.dates)]
        rows = [(*start(c), _top_categories(c.top, found.rows)) for c in chosen]
        yield from _table((title, "missing", "unique", "most frequent"), rows, last=40)
    if any(c.numbers for c in columns):
        yield ""
        yield Paragraph("outl.: over 1.5 IQR beyond a quartile; var.: share of the total variance", "dim")
    if found.target:
        yield from _target(found, found.target)
    yield from _suspects(found)
    if found.report:
        yield from ("", Paragraph(found.report, "bold green", "Wrote"))


def _numbers(column: "ColumnProfile", rows: int) -> Row:
    numbers = column.numbers
    assert numbers is not None
    skew = "?" if numbers.skew is None else f"{numbers.skew:z.{int(abs(numbers.skew) < 9.95)}f}"
    variance = "" if numbers.variance_share is None else _share(numbers.variance_share, 1)
    outliers = _share(numbers.outliers, rows - column.gaps - column.bad)
    return _figure(numbers.min), _figure(numbers.max), skew, outliers, variance, _bars(numbers.histogram)


def _target(found: "Profile", target: "Target") -> View:
    column = next(each for each in found.columns if each.name == target.name)
    size = found.rows - column.gaps - column.bad
    if target.task == "classes":
        shares = [
            f"{quoted(each.value)} {_share(each.count, size)} ({each.count:,})" for each in target.classes
        ]
        balance = f"{counted(column.distinct or 0, 'class', 'classes')}, {', '.join(shares)}"
        if (others := (column.distinct or 0) - len(shares)) > 0:
            balance += f" and {others:,} more"
    elif column.numbers and column.numbers.mean is not None:
        balance = (
            f"a number with mean {_figure(column.numbers.mean)} and median {_figure(column.numbers.median)}"
        )
    else:
        balance = "a number"
    missing = f"; missing in {counted(target.gaps, 'row')}" if target.gaps else ""
    yield from ("", Paragraph(balance + missing, "bold", f"Target {target.name}:"))

    def formatted(rate: float) -> str:
        return _figure(rate) if target.rate_of is None else f"{rate:.0%}"

    rates = found.target_by_missing()
    title = "Its mean" if target.rate_of is None else f"Share of {quoted(truncated(target.rate_of, 20))}"
    rows = [
        (name, formatted(each.missing), formatted(each.present), f"{each.rows:,}", "") for name, each in rates
    ]
    yield from _table(
        (title, "where missing", "where present", "rows missing", ""), rows[:_MOST_RATES], last=0
    )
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
        yield Paragraph(message + (f" ({counted(cells, 'cell')})" if cells else ""), "yellow", f"{names}:", 2)


def _table(header: Row, rows: Sequence[Row], last: int = _BINS) -> View:
    """`last` is the width that the last column needs."""
    if not rows:
        return
    yield ""
    screen = shutil.get_terminal_size().columns
    if is_styled(sys.stdout):
        # A narrow terminal has no room for histograms.
        shown = len(header) - (screen < 80 and not header[-1])
        yield Grid([row[:shown] for row in rows], range(1, len(header) - 1), header[:shown])
    else:
        yield from _plain_table(header, rows, last, min(max(screen, 80), 120))


def _plain_table(header: Row, rows: Sequence[Row], last: int, screen: int) -> Iterator[str]:
    """A name that would leave too little room for the last column gets a line of its own."""
    every = [[one_line(cell) for cell in row] for row in (header, *(("  " + r[0], *r[1:]) for r in rows))]
    widths = [max(map(len, cells)) + 1 for cells in list(zip(*every, strict=True))[1:-1]]
    names = [text_width(row[0]) for row in every]
    room = screen - sum(widths) - 2 - last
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
    """A percentage. A dot means exactly none, and 100% exactly all."""
    share = count / whole
    return "." if not count else "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _figure(value: float) -> str:
    """A number in about six characters."""
    size = abs(value)
    if 1000 <= size < 99_999.5:
        return f"{value:.0f}"
    for unit, suffix in ((1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")):
        if 1000 <= size < 999.5 * unit:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:.4g}" if 1 <= size < 1000 else f"{value:.{3 if 0.1 <= size < 1 else 2}g}"
