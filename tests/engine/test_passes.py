"""How often train is scanned, and quantiles of columns that do not fit in memory."""

import numpy as np
import polars as pl
import pytest

from prepcli.api import Options, fit_files
from prepcli.data.batch import Batch, Context
from prepcli.data.column_data import ColumnData
from prepcli.stats.groups import groups
from prepcli.stats.quantiles import quantiles

rng = np.random.default_rng(8)
SIZE = 3000
SHARES = [0, 0.01, 0.25, 0.5, 0.75, 0.999, 1]
COLUMNS = {
    "shuffled": rng.normal(size=SIZE),
    "sorted": np.sort(rng.lognormal(size=SIZE)),
    "reversed": -np.arange(float(SIZE)),
    "ties": rng.poisson(2, SIZE).astype(float),
    "mostly zero": np.where(rng.random(SIZE) < 0.9, 0, rng.normal(size=SIZE)),
    "constant": np.full(SIZE, 0.1),
    "sawtooth": np.arange(float(SIZE)) % 50,
    "gaps": np.where(np.arange(SIZE) % 1000 < 600, np.nan, rng.normal(size=SIZE)),
}


def passes(project, steps, columns):
    stages, table = set(), rng.lognormal(size=(20, columns))
    entries = "".join(f"  column_{index}: [{steps}]\n" for index in range(columns))
    names = (
        project.write("recipe.yaml", f"split: none\ncolumns:\n{entries}"),
        project.write("data.csv", table),
    )
    recipe, data, out = (str(project.folder / name) for name in (*names, "fitted"))
    fit_files(recipe, [data], out, Options(progress=lambda doing, share: stages.add(doing)))
    return sum(stage.startswith("fitting") for stage in stages)


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [
        ("log", 0),
        ("scale", 1),
        ("impute, log, scale", 2),
        ("impute, outliers, power, scale", 5),
        ("one_hot", 1),
    ],
)
def test_passes_grow_with_depth_and_not_with_length(project, steps, wanted):
    assert passes(project, steps, 1) == passes(project, steps, 12) == wanted


def answer(fitting, batches):
    """What a statistic returns, and the number of rounds that it took."""
    found = None
    for rounds in range(100):
        try:
            ask = fitting.send(found)
        except StopIteration as end:
            return end.value, rounds
        found = ask.merge([ask.measure(batch) for batch in batches])
        found = ask.per_column(found)[0] if ask.per_column else found
    raise AssertionError("it does not end")


@pytest.mark.parametrize("room", [1, 500])
@pytest.mark.parametrize("by", [None, "shop"])
@pytest.mark.parametrize("name", COLUMNS)
def test_quantiles_in_little_room_are_exact(name, by, room):
    values, shop = COLUMNS[name], np.array(["a", "b", "b", "c"])[np.arange(SIZE) * 7 // 5 % 4]
    batches = [
        Batch([ColumnData.of(values[rows])], rows, by=ColumnData(pl.Series(shop[rows])))
        for rows in np.array_split(np.arange(SIZE), 13)
    ]
    context = Context("test", [None], ["x"], rows=SIZE, max_values=room)
    levels, _ = answer(groups(context, by), batches)
    found, rounds = answer(quantiles(context, SHARES, levels), batches)
    wanted = [np.nanquantile(each, SHARES) for each in [*(values[shop == s] for s in "abc" if by), values]]
    np.testing.assert_array_equal(found.T, wanted)
    assert 2 < rounds < 20
