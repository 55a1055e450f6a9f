"""The HTML reports: the cards, SVG plots and template rendering that they share."""

import base64
import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import jinja2
import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, floats
from prepcli.data.messages import counted, figure, listed, percent
from prepcli.io.inputs import printable

WIDTH = 288
_TALLEST = 72
_LABELS, _FIGURES = 108, 42  # The room to the left of the bars, and for each percentage to their right.
_ROW, _LONGEST_LABEL = 17, 17


class PlotText(NamedTuple):
    x: int
    y: int
    text: str
    style: str = ""  # A class in the style sheet.
    whole: str = ""  # Given if `text` was cut short.


class Plot(NamedTuple):
    height: int
    paths: list[tuple[str, str]]  # Each with its class.
    texts: list[PlotText]
    description: str
    width: int = WIDTH


def histogram(counts: Sequence[int], low: float, high: float, dates: bool = False) -> Plot:
    """A histogram with bins of equal width from `low` to `high`. Dates are seconds since 1970."""
    ticks = (_date_ticks if dates else _number_ticks)(low, high)
    step, most = WIDTH / len(counts), max(counts) or 1
    width = max(round(step - 1.5), 1)
    bars = "".join(
        f"M{index * step:.0f} {_TALLEST}v-{_length(count / most, _TALLEST)}h{width}V{_TALLEST}z"
        for index, count in enumerate(counts)
        if count
    )
    is_crowded = sum(map(len, ticks)) > 40
    places = [(0, ticks[0], ""), (WIDTH // 2, "" if is_crowded else ticks[1], "m"), (WIDTH, ticks[2], "e")]
    texts = [PlotText(x, _TALLEST + 15, text, style) for x, text, style in places if text]
    paths = [("bar", bars), ("axis", f"M0 {_TALLEST}h{WIDTH}v1H0z")]
    return Plot(_TALLEST + 19, paths, texts, f"Histogram from {ticks[0]} to {ticks[2]}")


def _number_ticks(low: float, high: float) -> tuple[str, str, str]:
    """Labels for the ends and the middle of an axis, with enough digits to differ."""
    for digits in range(3, 16):
        ticks = figure(low, digits), figure(low / 2 + high / 2, digits), figure(high, digits)
        if len(set(ticks)) == 3:
            return ticks
    return "", figure(low), ""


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


def bars(rows: Sequence[tuple[str, float] | tuple[str, float, float]]) -> Plot:
    """A bar chart of labelled shares. If a row has two, they are those in train and in a new file."""
    labels, *columns = zip(*rows, strict=True)
    series = dict(zip(("was", "bar")[-len(columns) :], columns, strict=True))
    left = min(_LABELS, 14 + 7 * max(map(len, labels)))
    room, thickness = WIDTH - left - _FIGURES * len(series) - 4, 12 // len(series)
    most = max(map(max, series.values())) or 1
    texts = [_label(left - 6, row * _ROW + 12, label) for row, label in enumerate(labels)]
    paths = []
    for index, (style, shares) in enumerate(series.items()):
        tops = range(2 + index * thickness, len(labels) * _ROW, _ROW)
        drawn = zip(tops, (_length(share / most, room) for share in shares), strict=True)
        paths.append((style, "".join(f"M{left} {y}h{w}v{thickness}H{left}z" for y, w in drawn if w)))
        x = WIDTH - _FIGURES * (len(series) - 1 - index)
        own = "e" if style == "was" or len(series) == 1 else "e n"
        texts += [PlotText(x, row * _ROW + 12, percent(share), own) for row, share in enumerate(shares)]
    return Plot(len(labels) * _ROW, paths, texts, "Bar chart of shares")


def _label(x: int, y: int, label: str) -> PlotText:
    if len(label) <= _LONGEST_LABEL:
        return PlotText(x, y, label, "e l")
    return PlotText(x, y, f"{label[: _LONGEST_LABEL - 7]}…{label[-6:]}", "e l", label[:200])


def _length(share: float, room: int) -> int:
    """A bar's length in pixels. A small share still gets two, so that one outlier is visible."""
    return max(round(share * room), 2) if share else 0


def term(name: str) -> str:
    """The word that a report shows for a type, or for a key of the state."""
    return {"flag": "boolean", "levels": "categories", "gaps": "missing"}.get(name, name)


class Panel(NamedTuple):
    title: str
    plot: Plot | None
    caption: str = ""
    tone: str = "new"  # "old" is for what came before.


@dataclass
class Card:
    """The box that shows one column."""

    name: str
    kind: str
    status: str = "ok"  # A class in the style sheet.
    label: str = ""  # The status in a word. Cards can be filtered by it.
    steps: list[str] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)  # Each with its status.
    panels: list[Panel] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)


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
    environment.filters["term"] = term
    style, script = (loader.get_source(environment, name)[0] for name in ("page.css", "page.js"))
    # Only exactly these bytes may run, so that a mistake in escaping would still do no harm.
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    values |= {"style": style, "script": script, "policy": policy, "cards": cards, "title": file_names(paths)}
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
    counts = values.alias("category").value_counts().sort(["count", "category"], descending=[True, False])
    is_short = pl.col("category").str.len_chars() <= _LONGEST_CATEGORY
    top = counts.filter(is_short, pl.col("count") >= _LEAST_COUNT)
    plot = count_bars(top.head(MOST_BARS).rows(), len(values))
    return plot, [counted(counts.height, "category", "categories") + ("" if plot else ", none common")]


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
