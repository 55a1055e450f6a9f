"""The geometry of the plots. All the bars of a series are one SVG path, which keeps a wide report small."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from prepcli.insight.figures import figure, percent

WIDTH = 288
_TALLEST = 72
_LABELS, _FIGURES = 108, 42  # The room to the left of level bars, and for each figure to their right.
_ROW, _LONGEST_LABEL = 17, 17


class Text(NamedTuple):
    x: int
    y: int
    text: str
    style: str = ""  # A class in the style sheet.
    whole: str = ""  # Given if `text` was cut short.


class Plot(NamedTuple):
    height: int
    paths: list[tuple[str, str]]  # Each with its class.
    texts: list[Text]
    description: str
    width: int = WIDTH


def histogram(counts: Sequence[int], ticks: tuple[str, str, str]) -> Plot:
    """Bins of one width. `ticks` name the left end, the middle and the right end."""
    step, most = WIDTH / len(counts), max(counts) or 1
    width = max(round(step - 1.5), 1)
    bars = "".join(
        f"M{index * step:.0f} {_TALLEST}v-{_length(count / most, _TALLEST)}h{width}V{_TALLEST}z"
        for index, count in enumerate(counts)
        if count
    )
    is_crowded = sum(map(len, ticks)) > 40
    places = [(0, ticks[0], ""), (WIDTH // 2, "" if is_crowded else ticks[1], "m"), (WIDTH, ticks[2], "e")]
    texts = [Text(x, _TALLEST + 15, text, style) for x, text, style in places if text]
    paths = [("bar", bars), ("axis", f"M0 {_TALLEST}h{WIDTH}v1H0z")]
    return Plot(_TALLEST + 19, paths, texts, f"Histogram from {ticks[0]} to {ticks[2]}")


def number_ticks(low: float, high: float) -> tuple[str, str, str]:
    """With as many digits as it takes to tell them apart."""
    for digits in range(3, 16):
        ticks = figure(low, digits), figure(low / 2 + high / 2, digits), figure(high, digits)
        if len(set(ticks)) == 3:
            return ticks
    return "", figure(low), ""


def date_ticks(low: float, high: float) -> tuple[str, str, str]:
    """From seconds since 1970."""

    def spelt(seconds: float) -> str:
        try:
            moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
        except OverflowError:
            return "far off"
        return moment.isoformat(" ", "minutes")[: 10 if high - low > 3 * 86_400 else None]

    return spelt(low), spelt((low + high) / 2), spelt(high)


def bars(rows: Sequence[tuple[str, float]]) -> Plot:
    """Shares, each with its label."""
    return _bars([label for label, _ in rows], {"bar": [share for _, share in rows]})


def paired_bars(rows: Sequence[tuple[str, float, float]]) -> Plot:
    return _bars([row[0] for row in rows], {"was": [row[1] for row in rows], "bar": [row[2] for row in rows]})


def _bars(labels: Sequence[str], series: dict[str, list[float]]) -> Plot:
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
        texts += [Text(x, row * _ROW + 12, percent(share), own) for row, share in enumerate(shares)]
    return Plot(len(labels) * _ROW, paths, texts, "Bar chart of shares")


def _label(x: int, y: int, label: str) -> Text:
    if len(label) <= _LONGEST_LABEL:
        return Text(x, y, label, "e l")
    return Text(x, y, f"{label[: _LONGEST_LABEL - 7]}…{label[-6:]}", "e l", label[:200])


def _length(share: float, room: int) -> int:
    """One outlier among thousands must still show."""
    return max(round(share * room), 2) if share else 0
