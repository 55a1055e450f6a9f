"""Any columns of a fitted plan, for some rows that are few enough to hold."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from prepcli.core.arrays import Mask
from prepcli.core.columns import Column
from prepcli.core.mixing import chunks, fractions
from prepcli.core.values.forms import Form
from prepcli.engine.planning.plan import Plan
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.program import Program


def values_of(
    plan: Plan, wanted: Sequence[tuple[Column, Form]], rows: Sequence[Partition]
) -> list[pl.Series]:
    """A cell that cannot be read is a gap here: whether it stops the run is for the fit to say."""
    program = Program(plan.graph, [plan.graph.view(column, form) for column, form in wanted])
    plan.tables.hand_over_all(program.nodes)
    runs = [program.run(partition, training=False) for partition in rows]
    return [pl.concat([run.column(slot) for run in runs]) for slot in program.wanted]


def sampled(rows: Mask, most: int, seed: int) -> Mask:
    """At most so many of the marked rows. Which ones depends on the seed and their numbers alone."""
    count = int(np.count_nonzero(rows))
    if count <= most:
        return rows
    # Only rows with a low draw are held, so a long file costs no more than its mask.
    share, near = (most + 10 * most**0.5 + 10) / count, []
    for chunk in chunks(len(rows)):
        places = chunk.start + np.flatnonzero(rows[chunk])
        near.append(places[fractions(seed, places) < share])
    places = np.concatenate(near)
    chosen = np.zeros(len(rows), bool)
    chosen[places[np.argsort(fractions(seed, places), kind="stable")[:most]]] = True
    return chosen
