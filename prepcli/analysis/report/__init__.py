"""The HTML reports: the cards, SVG plots and template rendering that they share."""

import base64
import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import jinja2
import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, floats
from prepcli.data.messages import counted, figure, listed, percent
from prepcli.data.messages import term as term
from prepcli.io.inputs import printable

WIDTH = 288
_TALLEST = 72
_LONGEST_LABEL = 60


class PlotText(NamedTuple):
    x: int
    y: int
    text: str
    style: str = ""  # A class in the style sheet.


class Drawing(NamedTuple):
    height: int
    paths: list[tuple[str, str]]  # Each with its class.
    texts: list[PlotText]
    description: str
    width: int = WIDTH


class Bar(NamedTuple):
    """A row of a bar chart. It is HTML, so that the browser wraps a label in any script and font."""

    label: str
    lengths: list[int]  # For each series, as a percentage of the longest.
    figures: list[str]


Plot = Drawing | list[Bar]
NumberText = Callable[[float, int], str]  # Given a number and its significant digits.


def histogram(
    counts: Sequence[int], low: float, high: float, dates: bool = False, text: NumberText = figure
) -> Drawing:
    """A histogram with bins of equal width from `low` to `high`. Dates are seconds since 1970."""
    ticks = _date_ticks(low, high) if dates else _number_ticks(low, high, text)
    step, most = WIDTH / len(counts), max(counts) or 1
    width = max(round(step - 1.5), 1)
    bars = "".join(
        f"M{index * step:.0f} {_TALLEST}v-{_length(count / most, _TALLEST)}h{width}V{_TALLEST}z"
        for index, count in enumerate(counts)
        if count
    )
    is_crowded = sum(map(len, ticks)) > 40
    places = [(0, ticks[0], ""), (WIDTH // 2, "" if is_crowded else ticks[1], "m"), (WIDTH, ticks[2], "e")]
    texts = [PlotText(x, _TALLEST + 15, tick, style) for x, tick, style in places if tick]
    paths = [("bar", bars), ("axis", f"M0 {_TALLEST}h{WIDTH}v1H0z")]
    return Drawing(_TALLEST + 19, paths, texts, f"Histogram from {ticks[0]} to {ticks[2]}")


def _number_ticks(low: float, high: float, text: NumberText) -> tuple[str, str, str]:
    """Labels for the ends and the middle of an axis, with enough digits to differ."""
    for digits in range(3, 16):
        ticks = text(low, digits), text(low / 2 + high / 2, digits), text(high, digits)
        if len(set(ticks)) == 3:
            return ticks
    return "", text(low, 6), ""


def _date_ticks(low: float, high: float) -> tuple[str, ...]:
    """Labels for the ends and the middle of an axis of seconds since 1970."""
    times = np.linspace(low, high, 3).astype(np.int64).astype("datetime64[s]")
    texts = np.datetime_as_string(times, "D" if high - low > 3 * 86_400 else "m")
    return tuple(text.replace("T", " ") for text in texts)


def count_bars(counts: Sequence[tuple[str, int]], total: int) -> Plot | None:
    """A bar chart of some values' shares of a total, with one more bar for all the others."""
    rest = total - sum(count for _, count in counts)
    rows = [*counts, ("(others)", rest)] if rest > 0 else counts
    return bars([(label, count / total) for label, count in rows]) if counts else None


def bars(
    rows: Sequence[tuple[str, float] | tuple[str, float, float]], text: Callable[[float], str] = percent
) -> list[Bar]:
    """A bar chart of labelled values, or of pairs such as the shares in train and in a new file."""
    most = max(abs(value) for _, *values in rows for value in values) or 1
    return [
        Bar(_shortened(label), [_length(abs(value) / most, 100) for value in values], list(map(text, values)))
        for label, *values in rows
    ]


def _shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"


def _length(share: float, room: int) -> int:
    """A bar's length, out of `room`. A small share still gets two, so that one outlier is visible."""
    return max(round(share * room), 2) if share else 0


class Panel(NamedTuple):
    title: str
    plot: Plot | None
    caption: str = ""
    tone: str = "new"  # "old" is for what came before.


class Tag(NamedTuple):
    """Something that holds for a column, and that cards can be filtered by."""

    label: str
    status: str  # A class in the style sheet.
    is_badge: bool = True  # It is also written on the card.


@dataclass
class Card:
    """The box that shows one column."""

    name: str
    kind: str
    tags: list[Tag] = field(default_factory=list)  # The most severe first.
    steps: list[str] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)  # Each with its status.
    panels: list[Panel] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)
    related: list[str] = field(default_factory=list)  # The names of other columns that a search finds it by.

    @property
    def status(self) -> str:
        return self.tags[0].status if self.tags else "ok"


def page(template: str, cards: list[Card], paths: Sequence[str], **values: Any) -> str:
    """Render a report. `paths` are the run's input files, whose folders are left out of all text."""
    loader = jinja2.PackageLoader(__name__)
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        finalize=partial(_without_folders, [printable(path) for path in paths if "/" in path]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "percent": percent, "counted": counted, "listed": listed}
    environment.filters |= {"term": term, "thousands": "{:,}".format}
    style, script = (loader.get_source(environment, name)[0] for name in ("page.css", "page.js"))
    # Only exactly these bytes may run, so that a mistake in escaping would still do no harm.
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    values |= {"style": style, "script": script, "policy": policy, "cards": cards, "title": file_names(paths)}
    values["tags"] = Counter((tag.label, tag.status) for card in cards for tag in card.tags)
    return environment.get_template(template).render(values)


def file_names(paths: Iterable[str]) -> str:
    """A short list of file names, without their folders."""
    return listed(("stdin" if path == "-" else printable(PurePath(path).name) for path in paths), 3)


def _without_folders(paths: Sequence[str], value: object) -> object:
    if type(value) is str:  # Text that is already escaped is a subclass of str.
        for path in paths:
            value = printable(value).replace(path, file_names([path]))
    return value


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


MOST_BARS = 8
_BINS, _FEW_VALUES, _FINEST_GRID = 32, 6, 2000
_LEAST_COUNT, _LONGEST_CATEGORY = 5, 60  # A rarer or longer category might identify a person.


def sample_panel(title: str, values: Floats | pl.Series, tone: str) -> Panel:
    """Plot a sample of a column, with its main statistics as the caption."""
    column = pl.Series(values, nan_to_null=True) if isinstance(values, np.ndarray) else values
    found = column.drop_nulls()
    plot, words = _plot(found) if len(found) else (None, [])
    missing = f"{percent(1 - len(found) / len(column))} missing" if column.has_nulls() else "none missing"
    return Panel(title, plot, " · ".join([*words, missing]), tone)


def _plot(values: pl.Series) -> tuple[Plot | None, list[str]]:
    """A plot of numbers, dates or categories, and the words for its caption."""
    if values.dtype.is_float():
        return _number_plot(floats(values))
    if values.dtype.is_temporal():
        seconds = floats(values.to_physical()) / 1e6
        return histogram(_bin_counts(seconds), seconds.min(), seconds.max(), dates=True), []
    if values.dtype != pl.String:
        return None, []
    plot = count_bars(common_categories(values)[:MOST_BARS], len(values))
    return plot, [counted(values.n_unique(), "category", "categories") + ("" if plot else ", none common")]


def common_categories(values: pl.Series) -> list[tuple[str, int]]:
    """The categories that a report of `fit` may name, with their counts, most frequent first."""
    counts = values.alias("category").value_counts().sort(["count", "category"], descending=[True, False])
    is_short = pl.col("category").str.len_chars() <= _LONGEST_CATEGORY
    return counts.filter(is_short, pl.col("count") >= _LEAST_COUNT).rows()


def _number_plot(values: Floats) -> tuple[Plot | None, list[str]]:
    with np.errstate(all="ignore"):
        mean, deviation = float(values.mean()), float(values.std())
    mean = 0.0 if abs(mean) < 1e-9 * deviation else mean
    words = [f"mean {figure(mean, 3)}", f"sd {figure(deviation, 3)}"] if math.isfinite(deviation) else []
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _FEW_VALUES:
        labels = (figure(value, 4) for value in distinct.tolist())
        return count_bars(list(zip(labels, counts.tolist(), strict=True)), len(values)), words
    return histogram(_bin_counts(values), distinct[0], distinct[-1]), words


def _bin_counts(values: Floats) -> list[int]:
    offsets = values / 2 - values.min() / 2  # Halved, so that they cannot overflow.
    span = float(offsets.max())
    step = float(np.diff(np.unique(offsets)).min(initial=span))
    if span / _FINEST_GRID < step and np.allclose(grid := offsets / step, grid.round(), rtol=0, atol=1e-6):
        # The values are evenly spaced. Each bin must cover as many of them, or the bars would alternate.
        places = grid.round().astype(np.int64) // math.ceil((round(span / step) + 1) / _BINS)
    else:
        places = np.minimum((offsets / (span or 1) * _BINS).astype(np.int64), _BINS - 1)
    return list(np.bincount(places))
