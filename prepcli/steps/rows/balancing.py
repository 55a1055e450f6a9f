"""Evening out the classes of the target in train."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from prepcli.core.arrays import Floats, Integers, Mask
from prepcli.core.asking import Learning, ask, joined
from prepcli.core.batch import Batch, Copies
from prepcli.core.context import Context
from prepcli.core.contract import Learned, RowMaker, RowStep, Step
from prepcli.core.mixing import branch, fractions
from prepcli.core.statistics.classes import Classes, classes
from prepcli.core.statistics.moments import is_flat
from prepcli.core.words import listed, quoted
from prepcli.steps.options import AtLeastOne, require

_MOST_POOLED_CELLS = 20_000_000
_DISTANCES_AT_ONCE = 2**17  # They stay in the processor's cache while the nearest are picked out.


class Sizes(Learned, frozen=True):
    rows_before: Annotated[dict[str, AtLeastOne], Meta(min_length=1)]
    rows_each: AtLeastOne


class _Pool(NamedTuple):
    """The rows of one class among which neighbours are sought."""

    rows: Integers
    values: Floats  # One row for each column.
    centre: Floats
    spread: Floats


class _Scratch(NamedTuple):
    classes: Classes
    seed: int
    pools: list[_Pool]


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
    learned_type = Sizes
    uses_target = True

    method: Literal["undersample", "oversample", "smote"] = "undersample"
    neighbors: Annotated[int, Meta(ge=1, le=100)] = 5
    max_rows: Annotated[int, Meta(ge=2, le=1_000_000)] = 5_000

    @property
    def joint(self) -> bool:
        return True

    def variant(self) -> Step:
        return {"undersample": Balance, "oversample": _Oversample, "smote": _Smote}[self.method](
            **asdict(self)
        )

    def own_columns(self) -> list[str] | None:
        return None if self.method == "smote" else []

    def prepared(self, context: Context) -> None:
        hint = "if its numbers are classes, say `task: classes`"
        require(context.task != "number", "the target is a number, so it has no classes to balance", hint)

    def check(self, context: Context, learned: Sizes) -> None:
        if learned.rows_each != self._rows_each(list(learned.rows_before.values())):
            raise ValueError("the number of rows does not follow from the classes")

    def learn(self, context: Context) -> Learning[Sizes]:
        found = yield from classes(context)
        context.scratch = _Scratch(found, context.own_seed, [])
        sizes = found.sizes.tolist()
        return Sizes(dict(zip(found.levels.names, sizes, strict=True)), self._rows_each(sizes))

    def keep(self, learned: Sizes, batch: Batch, scratch: _Scratch) -> Mask:
        codes, wanted = scratch.classes.codes(batch), np.full(len(learned.rows_before), learned.rows_each)
        return scratch.classes.chosen(batch, codes, wanted, scratch.seed) | (codes < 0)

    def _rows_each(self, sizes: list[int]) -> int:
        return min(sizes) if self.method == "undersample" else max(sizes)


class _Oversample(RowMaker, Balance, frozen=True):
    def copies_of(self, learned: Sizes, batch: Batch, scratch: _Scratch) -> Integers:
        found = scratch.classes
        codes, (times, rest) = found.codes(batch), np.divmod(learned.rows_each, found.sizes)
        return np.where(codes < 0, 0, times[codes.clip(0)] - 1) + found.chosen(
            batch, codes, rest, scratch.seed
        )


class _Smote(_Oversample, frozen=True):
    def learn(self, context: Context) -> Learning[Sizes]:
        learned = yield from super().learn(context)
        found, seed = context.scratch.classes, branch(context.own_seed, 2)
        grows = found.sizes < learned.rows_each
        room = _MOST_POOLED_CELLS // (len(context.columns) * max(int(grows.sum()), 1))
        most = min(self.max_rows, max(room, self.neighbors + 1))
        wanted = np.minimum(found.sizes, most) * grows

        def measure(batch: Batch) -> list[tuple[Integers, Integers, Floats]]:
            codes = found.codes(batch)
            chosen = found.chosen(batch, codes, wanted, seed)
            return [(codes[chosen], batch.rows[chosen], batch.matrix()[:, chosen])]

        parts = yield from ask(measure, joined)
        codes, rows, values = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        for members in np.split(np.argsort(codes, kind="stable"), np.cumsum(wanted)[:-1]):
            context.scratch.pools.append(_pool(rows[members], values.take(members, axis=1)))
        if sampled := found.levels.names.filter(grows & (found.sizes > most)).to_list():
            context.notice(
                f"neighbours in {listed(map(quoted, sampled))} come from a sample of {most:,} rows"
            )
        if alone := found.levels.names.filter(grows & (found.sizes == 1)).to_list():
            context.notice(f"a class of one row is only repeated: {listed(map(quoted, alone))}", warning=True)
        return learned

    def vary(self, batch: Batch, copies: Copies, scratch: _Scratch) -> Floats:
        codes, others = scratch.classes.codes(batch)[copies.sources], copies.values.copy()
        which, share = (fractions(branch(scratch.seed, purpose), copies.rows) for purpose in (3, 4))
        for code in np.unique(codes):
            pool, own = scratch.pools[code], np.flatnonzero(codes == code)
            if count := min(self.neighbors, len(pool.rows) - 1):
                sources, firsts, each = np.unique(copies.sources[own], return_index=True, return_inverse=True)
                nearest = _nearest(pool, copies.values[:, own[firsts]], batch.rows[sources], count)
                others[:, own] = pool.values[:, nearest[each, (which[own] * count).astype(np.int64)]]
        return copies.values + share * (others - copies.values)


def _pool(rows: Integers, values: Floats) -> _Pool:
    count = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
    centre = np.nansum(values, axis=1, keepdims=True) / count
    spread = np.sqrt(np.nansum(np.square(values - centre), axis=1, keepdims=True) / count)
    return _Pool(rows, values, centre, np.where(is_flat(spread, centre), np.inf, spread))


def _on_grid(values: Floats, pool: _Pool) -> Floats:
    """Standardised, as whole numbers so small that a matrix product is exact, whatever rows share it."""
    grid: Floats = np.nan_to_num((values - pool.centre) / pool.spread).clip(-64, 64)
    return np.rint(grid * 2**11)


def _nearest(pool: _Pool, values: Floats, rows: Integers, count: int) -> Integers:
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
