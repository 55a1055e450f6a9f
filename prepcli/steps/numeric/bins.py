"""Discretize numbers into bins."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import polars as pl
from msgspec import Meta
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.moments import moments
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import ColumnStep, Traits, Values, require

_KMEANS_POINTS, _KMEANS_ROUNDS = 10_000, 300
_FEW_EDGES = 32  # Up to here, comparing with each is quicker than a search.


class BinEdges(Params, frozen=True):
    edges: Annotated[list[float], Meta(min_length=1)]
    minimum: float | None = None  # The training minimum, if it is the first edge.
    range: tuple[float, float] | None = None  # The training range, if the edges were fitted.

    def __post_init__(self) -> None:
        if not _is_increasing(self.edges) or self.minimum not in (None, self.edges[0]):
            raise ValueError("the edges are not in order")

    @classmethod
    def of(cls, minimum: float, maximum: float, edges: Floats) -> "BinEdges":
        distinct = np.unique(edges).tolist()
        return cls(
            distinct, distinct[0] if distinct[0] == minimum else None, (float(minimum), float(maximum))
        )

    def codes(self, values: Floats) -> NDArray[np.int32]:
        """The bin of each value. That of a missing value is arbitrary."""
        edges = np.array(self.edges)
        if self.minimum is not None:
            edges[0] = np.nextafter(edges[0], np.inf)
        if len(edges) > _FEW_EDGES:
            return np.searchsorted(edges, values, side="right").astype(np.int32)
        codes = np.zeros(len(values), np.uint8)
        for edge in edges:
            codes += (values >= edge).view(np.uint8)
        return codes.astype(np.int32)


class Bin(ColumnStep, frozen=True):
    """Discretize numbers into bins, given as codes from 0 or as `labels`.

    Bins hold equal shares of the training set (`quantile`), are equally wide (`uniform`), or surround the
    centers of clusters (`kmeans`; past 10,000 values, it clusters that many quantiles). Or `edges` gives the
    inner cut points, and nothing is fitted. A value on an edge goes to the upper bin, unless the edge was
    fitted and is the training minimum. Equal edges merge, so there may be fewer bins than requested. Values
    outside the training range go to the end bins, and are counted as clipped.
    """

    example = "columns:\n  income: [bin: 4]\n  age: [bin: {edges: [30, 60], labels: [young, middle, old]}]"

    bins: Annotated[int, Meta(ge=2, le=10_000)] = 5
    method: Literal["quantile", "uniform", "kmeans"] = "quantile"
    edges: Annotated[list[float], Meta(min_length=1)] | None = None
    labels: list[str] | None = None

    def __post_init__(self) -> None:
        count = self.bins if self.edges is None else len(self.edges) + 1
        if self.edges is not None:
            require(_is_increasing(self.edges), "`edges` must go from low to high")
            require(
                self.method == "quantile" and self.bins in (5, count),
                "`bins` and `method` have no use with `edges`",
            )
        if self.labels is not None:
            require(
                len(self.labels) == count,
                f"{count:,} bins need {count:,} labels, not {len(self.labels):,}",
                "`edges` are the inner cut points, with a bin beyond each end" if self.edges else None,
            )
            require(all(label.strip() for label in self.labels), "a label is blank, which is a missing value")

    @property
    def traits(self) -> Traits:
        return Traits(fixed=self.edges is not None)

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "text" if self.labels else "number")]

    def fit(self, context: Context) -> Fitting[BinEdges]:
        if self.edges is not None:
            return BinEdges(self.edges)
        fitted = BinEdges.of(*(yield from self._edges(context)))
        if (count := len(fitted.edges) + 1) < self.bins:
            text = f"the training values give {counted(count, 'bin')}, not {self.bins:,}"
            if self.labels:
                raise context.error(f"{text}, so the labels do not fit", "ask for fewer, or give `edges`")
            context.notice(text)
        return fitted

    def check(self, context: Context, params: BinEdges) -> None:
        if self.labels and len(self.labels) != len(params.edges) + 1:
            raise ValueError("its edges do not fit its labels")

    def transform(self, params: BinEdges, batch: Batch) -> list[Values]:
        values = batch.numbers()
        codes = pl.Series(params.codes(values))
        if params.range:
            batch.count(Event.CLIPPED, (values < params.range[0]) | (values > params.range[1]))
        if self.labels:
            codes = pl.Series([label.strip() for label in self.labels]).gather(codes)
        return [set_missing(codes, np.isnan(values))]

    def _edges(self, context: Context) -> Fitting[tuple[float, float, Floats]]:
        """The training minimum and maximum, and the inner edges."""
        if self.method == "quantile":
            shares = np.arange(self.bins + 1) / self.bins
            found = (yield from quantiles(context, shares))[:, 0]
            return found[0], found[-1], found[1:-1]
        overall = yield from moments(context)
        low, size = overall.low[0], int(overall.size[0])
        even = np.linspace(low, overall.high[0], self.bins + 1)
        if self.method == "uniform":
            return low, overall.high[0], even[1:-1]
        if size <= _KMEANS_POINTS:
            shares = np.linspace(0, 1, size)
        else:
            shares = (np.arange(_KMEANS_POINTS) + 0.5) / _KMEANS_POINTS
        points = np.sort((yield from quantiles(context, shares))[:, 0])
        means = _cluster_means(points - low, _midpoints(even) - low) + low
        return low, overall.high[0], _midpoints(means) if len(means) > 1 else even[:1]


def _is_increasing(values: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


def _midpoints(values: Floats) -> Floats:
    return (values[:-1] + values[1:]) / 2


def _cluster_means(points: Floats, means: Floats) -> Floats:
    """Lloyd's algorithm on sorted points, where each cluster is a run of them."""
    count, slack = len(means), 1e-9 * points[-1]
    for _ in range(_KMEANS_ROUNDS):
        starts = np.unique(np.append(0, np.searchsorted(points, _midpoints(means))))
        starts = starts[starts < len(points)]
        sizes = np.diff(starts, append=len(points))
        moved = np.add.reduceat(points, starts) / sizes
        if empty := count - len(moved):
            # Empty clusters start again at the points that lie farthest from their means, one to a cluster.
            misfit = np.abs(points - np.repeat(moved, sizes))
            ends = starts + sizes - 1
            worst = np.where(misfit[starts] >= misfit[ends], starts, ends)
            worst = worst[np.argsort(-misfit[worst], kind="stable")[:empty]]
            moved = np.sort(np.append(moved, points[worst[misfit[worst] > slack]]))
        if np.array_equal(moved, means):
            break
        means = moved
    return means
