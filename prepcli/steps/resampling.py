"""Steps that add or remove train rows: class balancing and data augmentation."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from prepcli.data.arrays import Floats, Integers, Mask
from prepcli.data.batch import Batch, Context, SyntheticRows
from prepcli.data.messages import listed, quoted
from prepcli.data.random import child_seed, normals, uniform
from prepcli.stats.aggregation import Fitting, Params, aggregate, joined
from prepcli.stats.counts import Classes, classes
from prepcli.stats.moments import column_moments, is_flat, moments
from prepcli.steps.base import AtLeastOne, Oversampler, RowStep, Step, Traits, require

_MOST_POOLED_CELLS = 20_000_000
_DISTANCES_AT_ONCE = 2**17  # They stay in the processor's cache while the nearest are picked out.


class Sizes(Params, frozen=True):
    rows_before: Annotated[dict[str, AtLeastOne], Meta(min_length=1)]
    rows_each: AtLeastOne


class _ClassPool(NamedTuple):
    """The rows of one class among which neighbours are sought."""

    rows: Integers
    values: Floats  # One row for each column.
    centre: Floats
    spread: Floats


class _BalanceScratch(NamedTuple):
    classes: Classes
    seed: int
    pools: list[_ClassPool]


class Balance(RowStep, frozen=True):
    """Give every class of the target the same number of train rows.

    `undersample` keeps as many of each as the rarest class has. `oversample` repeats rows, as evenly as can
    be, up to the commonest. `smote` then moves each copy a random part of the way to one of the nearest
    `neighbors` in its class, in the chosen number columns; its other cells are those of its source. Distances
    are standardised within the class, and a gap counts as the mean. In a class of more than `max_rows` rows,
    neighbours are sought in a seeded sample of that many.

    A copy follows its source, and stays in its fold. Later steps learn from the new rows, so a
    `target_encode` below sees even classes. Validation, test and `apply` keep their rows.
    """

    name = "balance"
    example = "target: churned\nfinish: [balance: oversample]"
    params_type = Sizes

    method: Literal["undersample", "oversample", "smote"] = "undersample"
    neighbors: Annotated[int, Meta(ge=1, le=100)] = 5
    max_rows: Annotated[int, Meta(ge=2, le=1_000_000)] = 5_000

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True, own_columns=None if self.method == "smote" else [], uses_target=True)

    def variant(self) -> Step:
        return {"undersample": Balance, "oversample": _Oversample, "smote": _Smote}[self.method](
            **asdict(self)
        )

    def prepared(self, context: Context) -> None:
        hint = "if its numbers are classes, say `task: classes`"
        require(context.task != "number", "the target is a number, so it has no classes to balance", hint)

    def check(self, context: Context, params: Sizes) -> None:
        if params.rows_each != self._rows_each(list(params.rows_before.values())):
            raise ValueError("the number of rows does not follow from the classes")

    def fit(self, context: Context) -> Fitting[Sizes]:
        found = yield from classes(context)
        context.scratch = _BalanceScratch(found, context.own_seed, [])
        sizes = found.sizes.tolist()
        return Sizes(dict(zip(found.levels.names, sizes, strict=True)), self._rows_each(sizes))

    def keep(self, params: Sizes, batch: Batch, scratch: _BalanceScratch) -> Mask:
        codes, wanted = scratch.classes.codes(batch), np.full(len(params.rows_before), params.rows_each)
        return scratch.classes.chosen(batch, codes, wanted, scratch.seed) | (codes < 0)

    def _rows_each(self, sizes: list[int]) -> int:
        return min(sizes) if self.method == "undersample" else max(sizes)


class _Oversample(Oversampler, Balance, frozen=True):
    def copies_of(self, params: Sizes, batch: Batch, scratch: _BalanceScratch) -> Integers:
        found = scratch.classes
        codes, (times, rest) = found.codes(batch), np.divmod(params.rows_each, found.sizes)
        return np.where(codes < 0, 0, times[codes.clip(0)] - 1) + found.chosen(
            batch, codes, rest, scratch.seed
        )


class _Smote(_Oversample, frozen=True):
    def fit(self, context: Context) -> Fitting[Sizes]:
        params = yield from super().fit(context)
        found, seed = context.scratch.classes, child_seed(context.own_seed, 2)
        grows = found.sizes < params.rows_each
        room = _MOST_POOLED_CELLS // (len(context.columns) * max(int(grows.sum()), 1))
        most = min(self.max_rows, max(room, self.neighbors + 1))
        wanted = np.minimum(found.sizes, most) * grows

        def measure(batch: Batch) -> list[tuple[Integers, Integers, Floats]]:
            codes = found.codes(batch)
            chosen = found.chosen(batch, codes, wanted, seed)
            return [(codes[chosen], batch.rows[chosen], batch.matrix()[:, chosen])]

        parts = yield from aggregate(measure, joined)
        codes, rows, values = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        for members in np.split(np.argsort(codes, kind="stable"), np.cumsum(wanted)[:-1]):
            context.scratch.pools.append(_pool(rows[members], values.take(members, axis=1)))
        if sampled := found.levels.names.filter(grows & (found.sizes > most)).to_list():
            context.notice(
                f"neighbours in {listed(map(quoted, sampled))} come from a sample of {most:,} rows"
            )
        if alone := found.levels.names.filter(grows & (found.sizes == 1)).to_list():
            context.notice(f"a class of one row is only repeated: {listed(map(quoted, alone))}", warning=True)
        return params

    def vary(self, batch: Batch, copies: SyntheticRows, scratch: _BalanceScratch) -> Floats:
        codes, others = scratch.classes.codes(batch)[copies.sources], copies.values.copy()
        which, share = (uniform(child_seed(scratch.seed, purpose), copies.rows) for purpose in (3, 4))
        for code in np.unique(codes):
            pool, own = scratch.pools[code], np.flatnonzero(codes == code)
            if count := min(self.neighbors, len(pool.rows) - 1):
                sources, firsts, each = np.unique(copies.sources[own], return_index=True, return_inverse=True)
                nearest = _nearest(pool, copies.values[:, own[firsts]], batch.rows[sources], count)
                others[:, own] = pool.values[:, nearest[each, (which[own] * count).astype(np.int64)]]
        return copies.values + share * (others - copies.values)


def _pool(rows: Integers, values: Floats) -> _ClassPool:
    count = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
    centre = np.nansum(values, axis=1, keepdims=True) / count
    spread = np.sqrt(np.nansum(np.square(values - centre), axis=1, keepdims=True) / count)
    return _ClassPool(rows, values, centre, np.where(is_flat(spread, centre), np.inf, spread))


def _on_grid(values: Floats, pool: _ClassPool) -> Floats:
    """Standardised, as whole numbers so small that a matrix product is exact, whatever rows share it."""
    grid: Floats = np.nan_to_num((values - pool.centre) / pool.spread).clip(-64, 64)
    return np.rint(grid * 2**11)


def _nearest(pool: _ClassPool, values: Floats, rows: Integers, count: int) -> Integers:
    """For each of some rows, the nearest others in the pool. Ties go to the earliest."""
    grid = _on_grid(pool.values, pool)
    # With a row of ones, one product gives the squared distances, less a constant for each row.
    known = np.vstack([-2 * grid, np.square(grid).sum(axis=0)])
    asked = np.vstack([_on_grid(values, pool), np.ones(len(rows))]).T
    itself = np.searchsorted(pool.rows, rows).clip(max=len(pool.rows) - 1)
    in_pool, nearest = pool.rows[itself] == rows, np.empty((len(rows), count), np.int64)
    step = max(_DISTANCES_AT_ONCE // len(pool.rows), min(len(values), 256))
    for part in (slice(start, start + step) for start in range(0, len(rows), step)):
        distances = asked[part] @ known
        each = np.arange(len(distances))
        distances[each[in_pool[part]], itself[part][in_pool[part]]] = np.inf
        for rank in range(count):
            nearest[part, rank] = distances.argmin(axis=1)
            distances[each, nearest[part, rank]] = np.inf
    return nearest


NotNegative = Annotated[float, Meta(ge=0)]

_CELLS_AT_ONCE = 2**15  # The many scratch arrays of a rotation stay in the processor's cache.


class Noise(Params, frozen=True):
    noise: list[NotNegative] = []  # noqa: RUF012  # Its deviation in each column, or in all of an image's.


class _Scratch(NamedTuple):
    noise: Floats
    seed: int


class Augment(Oversampler, frozen=True):
    """Add `copies` changed copies of each train row.

    `noise` adds Gaussian noise to the chosen number columns, as a share of each one's standard deviation in
    train. It is 0.1 unless there is an `image`.

    With `image: [height, width]`, the columns are the pixels, row by row, and share one deviation. Each copy
    is moved by up to `shift` whole pixels each way, turned by up to `rotate` degrees (bilinear), and with
    `flip` mirrored half of the time; `true` is horizontal. What comes in from outside repeats the edge.

    A copy follows its source, has its other cells and its gaps, and stays in its fold. Later steps learn from
    the new rows. Validation, test and `apply` keep their rows and values.
    """

    name = "augment"
    example = "finish:\n  - augment: {copies: 2, noise: 0.05, columns: [income, monthly_spend]}"
    params_type = Noise
    traits = Traits(multivariate=True)

    copies: Annotated[int, Meta(ge=1, le=1000)] = 1
    noise: Annotated[float, Meta(ge=0, le=1000)] | None = None
    image: tuple[AtLeastOne, AtLeastOne] | None = None
    shift: Annotated[int, Meta(ge=0)] = 0
    rotate: Annotated[float, Meta(ge=0, le=180)] = 0.0
    flip: bool | Literal["horizontal", "vertical", "both"] = False

    def __post_init__(self) -> None:
        moves = self.shift or self.rotate or self.flip
        require(self.image or not moves, "`shift`, `rotate` and `flip` need `image: [height, width]`")
        require(moves or self._share, "the copies would all be the same", "give `noise`, or move an `image`")
        require(not self.image or self.shift < max(self.image), "`shift` must be smaller than the image")

    def prepared(self, context: Context) -> None:
        if self.image and context.is_sure:
            (height, width), found = self.image, len(context.columns)
            message = f"an image of {height} by {width} needs {height * width:,} columns, not {found:,}"
            require(found == height * width, message, "choose them with `columns`")

    def check(self, context: Context, params: Noise) -> None:
        if len(params.noise) != (0 if not self._share else 1 if self.image else len(context.columns)):
            raise ValueError("the noise is for another number of columns")

    def fit(self, context: Context) -> Fitting[Noise]:
        noise: Floats = np.zeros(0)
        if self._share:
            found = yield from (moments(context) if self.image else column_moments())
            noise = self._share * np.where(found.size > 0, found.deviation, 0)
        context.scratch = _Scratch(noise, context.own_seed)
        return Noise(noise.tolist())

    def copies_of(self, params: Noise, batch: Batch, scratch: _Scratch) -> Integers:
        return np.full(len(batch), self.copies)

    def vary(self, batch: Batch, copies: SyntheticRows, scratch: _Scratch) -> Floats:
        width, varied = len(copies.values), copies.values.copy()
        step = max(_CELLS_AT_ONCE // width, 1)
        for part in (slice(start, start + step) for start in range(0, len(copies.rows), step)):
            rows = copies.rows[part]
            if self.shift or self.rotate or self.flip:
                varied[:, part] = self._moved(np.ascontiguousarray(varied[:, part]), rows, scratch.seed)
            if len(scratch.noise):
                cells = rows * width + np.arange(width)[:, None]
                varied[:, part] += scratch.noise[:, None] * normals(child_seed(scratch.seed, 0), cells)
        return varied

    @property
    def _share(self) -> float:
        return self.noise if self.noise is not None else 0.0 if self.image else 0.1

    def _moved(self, images: Floats, rows: Integers, seed: int) -> Floats:
        """Each image is a column. Every pixel looks up the place that it comes from."""
        assert self.image is not None
        height, width = self.image
        down, right, turn, upturn, mirror = (uniform(child_seed(seed, n), rows) for n in range(1, 6))
        y, x = np.divmod(np.arange(height * width)[:, None], width)
        y = y - (np.floor(down * (2 * self.shift + 1)) - self.shift) - (height - 1) / 2
        x = x - (np.floor(right * (2 * self.shift + 1)) - self.shift) - (width - 1) / 2
        if self.rotate:
            angle = np.radians(self.rotate * (2 * turn - 1))
            y, x = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
        if self.flip in ("vertical", "both"):
            y *= np.where(upturn < 0.5, -1, 1)
        if self.flip in (True, "horizontal", "both"):
            x *= np.where(mirror < 0.5, -1, 1)
        y, x = (y + (height - 1) / 2).clip(0, height - 1), (x + (width - 1) / 2).clip(0, width - 1)
        top, left = y.astype(np.int64), x.astype(np.int64)

        def pixels(line: Integers, place: Integers) -> Floats:
            return images.take((line * width + place) * len(rows) + np.arange(len(rows)))

        def along(line: Integers) -> Floats:
            return _between(pixels(line, left), pixels(line, np.minimum(left + 1, width - 1)), x - left)

        if not self.rotate:
            return pixels(top, left)
        return _between(along(top), along(np.minimum(top + 1, height - 1)), y - top)


def _between(start: Floats, end: Floats, share: Floats) -> Floats:
    return start + share * (end - start)
