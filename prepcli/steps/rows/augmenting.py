"""More train rows: noisy copies, and moved copies of images."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats, Integers
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch, Copies
from prepcli.core.context import Context
from prepcli.core.contract import Learned, RowMaker
from prepcli.core.mixing import branch, fractions, normals
from prepcli.core.statistics.columns import column_moments
from prepcli.core.statistics.moments import moments
from prepcli.steps.options import AtLeastOne, require

NotNegative = Annotated[float, Meta(ge=0)]

_CELLS_AT_ONCE = 2**15  # The many scratch arrays of a rotation stay in the processor's cache.


class Noise(Learned, frozen=True):
    noise: list[NotNegative] = []  # noqa: RUF012  # Its deviation in each column, or in all of an image's.


class _Scratch(NamedTuple):
    noise: Floats
    seed: int


class Augment(RowMaker, frozen=True):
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
    learned_type = Noise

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

    @property
    def joint(self) -> bool:
        return True

    def prepared(self, context: Context) -> None:
        if self.image and context.is_sure:
            (height, width), found = self.image, len(context.columns)
            message = f"an image of {height} by {width} needs {height * width:,} columns, not {found:,}"
            require(found == height * width, message, "choose them with `columns`")

    def check(self, context: Context, learned: Noise) -> None:
        if len(learned.noise) != (0 if not self._share else 1 if self.image else len(context.columns)):
            raise ValueError("the noise is for another number of columns")

    def learn(self, context: Context) -> Learning[Noise]:
        noise: Floats = np.zeros(0)
        if self._share:
            found = yield from (moments(context) if self.image else column_moments())
            noise = self._share * np.where(found.size > 0, found.deviation, 0)
        context.scratch = _Scratch(noise, context.own_seed)
        return Noise(noise.tolist())

    def copies_of(self, learned: Noise, batch: Batch, scratch: _Scratch) -> Integers:
        return np.full(len(batch), self.copies)

    def vary(self, batch: Batch, copies: Copies, scratch: _Scratch) -> Floats:
        width, varied = len(copies.values), copies.values.copy()
        step = max(_CELLS_AT_ONCE // width, 1)
        for part in (slice(start, start + step) for start in range(0, len(copies.rows), step)):
            rows = copies.rows[part]
            if self.shift or self.rotate or self.flip:
                varied[:, part] = self._moved(np.ascontiguousarray(varied[:, part]), rows, scratch.seed)
            if len(scratch.noise):
                cells = rows * width + np.arange(width)[:, None]
                varied[:, part] += scratch.noise[:, None] * normals(branch(scratch.seed, 0), cells)
        return varied

    @property
    def _share(self) -> float:
        return self.noise if self.noise is not None else 0.0 if self.image else 0.1

    def _moved(self, images: Floats, rows: Integers, seed: int) -> Floats:
        """Each image is a column. Every pixel looks up the place that it comes from."""
        assert self.image is not None
        height, width = self.image
        down, right, turn, upturn, mirror = (fractions(branch(seed, n), rows) for n in range(1, 6))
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
