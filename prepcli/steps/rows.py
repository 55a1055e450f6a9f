"""Steps that drop or add rows: filters, class balancing and data augmentation."""

from math import prod
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from prepcli.data.arrays import Floats, Integers, Mask, mask
from prepcli.data.batch import Batch, Context, Event, SyntheticRows
from prepcli.data.messages import listed, quoted
from prepcli.data.random import child_seed, normals, uniform
from prepcli.stats.aggregation import Fitting, Params, aggregate, concat_lists
from prepcli.stats.classes import Classes, classes
from prepcli.stats.duplicate_rows import find_duplicate_rows
from prepcli.stats.moments import column_moments, moments, moments_of, spreads
from prepcli.steps.base import (
    EVERY_TYPE,
    AtLeastOne,
    Oversampler,
    RowStep,
    Step,
    Traits,
    complete_rows,
    require,
)
from prepcli.steps.columns.derive import ExpressionStep


class _WholeRows(RowStep, frozen=True):
    reads = "key"
    takes = (*EVERY_TYPE, "other")
    traits = Traits(multivariate=True, takes_roles=True)


class Filter(ExpressionStep, RowStep, frozen=True):
    """Keep the rows where an expression is true.

    Rows where a missing value leaves it unknown are dropped too, and counted separately.
    """

    example = "prepare:\n  - filter: monthly_spend > 0 AND plan <> 'basic'"

    where: str

    @property
    def expression(self) -> str:
        return self.where

    def keep(self, params: None, batch: Batch, scratch: None) -> Mask:
        condition = self.evaluate(batch)
        batch.count(Event.UNKNOWN, condition.null_count())
        return mask(condition == 1)


class Dedupe(_WholeRows, frozen=True):
    """Drop duplicate rows, keeping the first.

    Rows are compared in the chosen columns: by default all, including those with a role.
    """

    example = "prepare: [dedupe]"

    def fit(self, context: Context) -> Fitting[None]:
        context.scratch = yield from find_duplicate_rows()

    def keep(self, params: None, batch: Batch, scratch: Integers) -> Mask:
        nearby = np.searchsorted(scratch, [batch.rows.min(initial=2**62), batch.rows.max(initial=-1) + 1])
        return ~np.isin(batch.rows, scratch[nearby[0] : nearby[1]])


class DropMissing(_WholeRows, frozen=True):
    """Drop the rows that have a missing value in any of the chosen columns.

    By default it checks all columns, including those with a role.
    """

    example = "prepare: [drop_missing: [income, age]]"

    def keep(self, params: None, batch: Batch, scratch: None) -> Mask:
        return complete_rows(batch.columns)


_MOST_POOLED_CELLS = 20_000_000
_DISTANCES_AT_ONCE = 2**17  # They stay in the processor's cache while the nearest are picked out.


class ClassSizes(Params, frozen=True):
    rows_before: Annotated[dict[str, AtLeastOne], Meta(min_length=1)]
    rows_each: AtLeastOne


class _ClassPool:
    """The rows of one class that are searched for neighbors. `values` has a row for each column."""

    def __init__(self, rows: Integers, values: Floats) -> None:
        self.rows, self.values, self._moments = rows, values, moments_of(values)

    def nearest(self, values: Floats, rows: Integers, count: int) -> Integers:
        """Find each row's nearest other rows in the pool. Ties go to the earliest."""
        grid = self._quantize(self.values)
        # With a row of ones, one product gives the squared distances, less a constant for each row.
        known = np.vstack([-2 * grid, np.square(grid).sum(axis=0)])
        queries = np.vstack([self._quantize(values), np.ones(len(rows))]).T
        itself = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        in_pool, nearest = self.rows[itself] == rows, np.empty((len(rows), count), np.int64)
        step = max(_DISTANCES_AT_ONCE // len(self.rows), min(len(values), 256))
        for chunk in (slice(start, start + step) for start in range(0, len(rows), step)):
            distances = queries[chunk] @ known
            each = np.arange(len(distances))
            distances[each[in_pool[chunk]], itself[chunk][in_pool[chunk]]] = np.inf
            for rank in range(count):
                nearest[chunk, rank] = distances.argmin(axis=1)
                distances[each, nearest[chunk, rank]] = np.inf
        return nearest

    def _quantize(self, values: Floats) -> Floats:
        """Standardize to integers so small that a matrix product is exact, whichever rows are in a batch."""
        center, spread = self._moments.mean[:, None], spreads(self._moments)[:, None]
        grid: Floats = np.nan_to_num((values - center) / np.where(spread == 0, np.inf, spread)).clip(-64, 64)
        return np.rint(grid * 2**11)


class _BalanceScratch(NamedTuple):
    classes: Classes
    seed: int
    pools: list[_ClassPool]


class Balance(RowStep, frozen=True):
    """Balance the target's classes in the training set, by undersampling, oversampling or SMOTE.

    `undersample` keeps as many rows of each class as the rarest has. `oversample` repeats rows, as evenly as
    possible, up to the size of the most frequent. `smote` then moves each new row a random fraction of the
    way to one of its nearest `neighbors` in the same class, in the chosen numeric columns; its other values
    are those of its source row. Distances are standardized within the class, and a missing value counts as
    the mean. In a class of more than `max_rows` rows, neighbors come from a seeded sample of that many.

    A new row follows its source row, and stays in its fold. Later steps are fitted on the new rows too, so a
    later `target_encode` sees balanced classes. Validation, test and `apply` keep their rows.
    """

    example = "target: churned\nfinish: [balance: oversample]"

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

    def check(self, context: Context, params: ClassSizes) -> None:
        if params.rows_each != self._rows_each(list(params.rows_before.values())):
            raise ValueError("the number of rows does not follow from the classes")

    def fit(self, context: Context) -> Fitting[ClassSizes]:
        found = yield from classes(context)
        context.scratch = _BalanceScratch(found, context.own_seed, [])
        sizes = found.sizes.tolist()
        return ClassSizes(dict(zip(found.labels.names, sizes, strict=True)), self._rows_each(sizes))

    def keep(self, params: ClassSizes, batch: Batch, scratch: _BalanceScratch) -> Mask:
        codes, wanted = scratch.classes.codes(batch), np.full(len(params.rows_before), params.rows_each)
        return scratch.classes.chosen(batch, codes, wanted, scratch.seed) | (codes < 0)

    def _rows_each(self, sizes: list[int]) -> int:
        return min(sizes) if self.method == "undersample" else max(sizes)


class _Oversample(Oversampler, Balance, frozen=True):
    def copies_of(self, params: ClassSizes, batch: Batch, scratch: _BalanceScratch) -> Integers:
        found = scratch.classes
        codes, (times, rest) = found.codes(batch), np.divmod(params.rows_each, found.sizes)
        return np.where(codes < 0, 0, times[codes.clip(0)] - 1) + found.chosen(
            batch, codes, rest, scratch.seed
        )


class _Smote(_Oversample, frozen=True):
    def fit(self, context: Context) -> Fitting[ClassSizes]:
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

        parts = yield from aggregate(measure, concat_lists)
        codes, rows, values = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        for members in np.split(np.argsort(codes, kind="stable"), np.cumsum(wanted)[:-1]):
            context.scratch.pools.append(_ClassPool(rows[members], values.take(members, axis=1)))
        if sampled := found.labels.names.filter(grows & (found.sizes > most)).to_list():
            context.notice(f"neighbors in {listed(map(quoted, sampled))} come from a sample of {most:,} rows")
        if alone := found.labels.names.filter(grows & (found.sizes == 1)).to_list():
            context.notice(f"a class of one row is only repeated: {listed(map(quoted, alone))}", warning=True)
        return params

    def vary(self, batch: Batch, copies: SyntheticRows, scratch: _BalanceScratch) -> Floats:
        codes, others = scratch.classes.codes(batch)[copies.sources], copies.values.copy()
        which, share = (uniform(child_seed(scratch.seed, purpose), copies.rows) for purpose in (3, 4))
        for code in np.unique(codes):
            pool, own = scratch.pools[code], np.flatnonzero(codes == code)
            if count := min(self.neighbors, len(pool.rows) - 1):
                sources, firsts, each = np.unique(copies.sources[own], return_index=True, return_inverse=True)
                nearest = pool.nearest(copies.values[:, own[firsts]], batch.rows[sources], count)
                others[:, own] = pool.values[:, nearest[each, (which[own] * count).astype(np.int64)]]
        return copies.values + share * (others - copies.values)


NotNegative = Annotated[float, Meta(ge=0)]

_CELLS_AT_ONCE = 2**15  # The many scratch arrays of a rotation stay in the processor's cache.


class NoiseScales(Params, frozen=True):
    noise: list[NotNegative] = []  # noqa: RUF012  # The standard deviation per column, or one per image.


class Augment(Oversampler, frozen=True):
    """Augment the training set with `copies` randomly changed copies of each row.

    `noise` adds Gaussian noise to the chosen numeric columns, as a fraction of each one's standard deviation
    in the training set. It defaults to 0.1 unless there is an `image`.

    With `image: [height, width]`, the columns are the pixels, row by row, and share one standard deviation.
    `[height, width, 3]` is for colour, with each pixel's channels side by side, as the step `image` gives
    them. Each new image is shifted by up to `shift` whole pixels each way, rotated by up to `rotate` degrees
    (bilinear), and with `flip` mirrored half of the time; `true` is horizontal. Pixels from outside the image
    repeat its edge.

    A new row follows its source row, has its other values and its missing values, and stays in its fold.
    Later steps are fitted on the new rows too. Validation, test and `apply` keep their rows and values.
    """

    example = "finish:\n  - augment: {copies: 2, noise: 0.05, columns: [income, monthly_spend]}"
    traits = Traits(multivariate=True)

    copies: Annotated[int, Meta(ge=1, le=1000)] = 1
    noise: Annotated[float, Meta(ge=0, le=1000)] | None = None
    image: Annotated[list[AtLeastOne], Meta(min_length=2, max_length=3)] | None = None
    shift: Annotated[int, Meta(ge=0)] = 0
    rotate: Annotated[float, Meta(ge=0, le=180)] = 0.0
    flip: bool | Literal["horizontal", "vertical", "both"] = False

    def __post_init__(self) -> None:
        moves = self.shift or self.rotate or self.flip
        require(self.image or not moves, "`shift`, `rotate` and `flip` need `image: [height, width]`")
        require(
            moves or self._noise_share, "the copies would all be the same", "give `noise`, or move an `image`"
        )
        require(not self.image or self.shift < max(self.image[:2]), "`shift` must be smaller than the image")

    def prepared(self, context: Context) -> None:
        if self.image and context.columns_known:
            shape, wanted, found = " by ".join(map(str, self.image)), prod(self.image), len(context.columns)
            is_colour = len(self.image) == 2 and found == 3 * wanted
            hint = (
                f"for colour, say `image: {[*self.image, 3]}`" if is_colour else "choose them with `columns`"
            )
            require(found == wanted, f"an image of {shape} needs {wanted:,} columns, not {found:,}", hint)

    def check(self, context: Context, params: NoiseScales) -> None:
        if len(params.noise) != (0 if not self._noise_share else 1 if self.image else len(context.columns)):
            raise ValueError("the noise is for another number of columns")

    def fit(self, context: Context) -> Fitting[NoiseScales]:
        noise: Floats = np.zeros(0)
        if self._noise_share:
            found = yield from (moments(context) if self.image else column_moments())
            noise = self._noise_share * np.where(found.size > 0, found.deviation, 0)
        context.scratch = noise, context.own_seed
        return NoiseScales(noise.tolist())

    def copies_of(self, params: NoiseScales, batch: Batch, scratch: object) -> Integers:
        return np.full(len(batch), self.copies)

    def vary(self, batch: Batch, copies: SyntheticRows, scratch: tuple[Floats, int]) -> Floats:
        (noise, seed), width, varied = scratch, len(copies.values), copies.values.copy()
        step = max(_CELLS_AT_ONCE // width, 1)
        for chunk in (slice(start, start + step) for start in range(0, len(copies.rows), step)):
            rows = copies.rows[chunk]
            if self.shift or self.rotate or self.flip:
                varied[:, chunk] = self._transform_images(np.ascontiguousarray(varied[:, chunk]), rows, seed)
            if len(noise):
                indexes = rows * width + np.arange(width)[:, None]
                varied[:, chunk] += noise[:, None] * normals(child_seed(seed, 0), indexes)
        return varied

    @property
    def _noise_share(self) -> float:
        return self.noise if self.noise is not None else 0.0 if self.image else 0.1

    def _transform_images(self, images: Floats, rows: Integers, seed: int) -> Floats:
        """Shift, rotate and flip the images, one per column, by looking up the source of each pixel."""
        assert self.image is not None
        height, width = self.image[:2]
        channels = prod(self.image[2:])
        down, right, turn, upturn, mirror = (uniform(child_seed(seed, n), rows) for n in range(1, 6))
        pixel, channel = np.divmod(np.arange(len(images))[:, None], channels)
        y, x = np.divmod(pixel, width)
        offsets = channel * len(rows) + np.arange(len(rows))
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

        def pixels(row: Integers, column: Integers) -> Floats:
            places: Integers = (row * width + column) * (channels * len(rows)) + offsets
            return images.take(places)

        def along(row: Integers) -> Floats:
            return _interpolate(pixels(row, left), pixels(row, np.minimum(left + 1, width - 1)), x - left)

        if not self.rotate:
            return pixels(top, left)
        return _interpolate(along(top), along(np.minimum(top + 1, height - 1)), y - top)


def _interpolate(start: Floats, end: Floats, share: Floats) -> Floats:
    return start + share * (end - start)
