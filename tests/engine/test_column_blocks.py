"""Short columns are taken side by side. That must change no result, count or message."""

import numpy as np
import polars as pl
import pytest

from prepcli import api
from prepcli.data import batch
from prepcli.engine.subgraph import PartitionColumns
from tests.support import Project

ROWS, WIDTH = 400, 12
CHAINS = [
    "impute: {method: median, indicator: true}, outliers: percentile, scale: standard",
    "impute: mean, scale: robust, round: 2",
    "impute: {value: 3}, clip: {min: 2, max: 9}, linear: 2, linear: 2",
    "outliers: {method: zscore, factor: 1, action: flag}, scale: {method: minmax, range: [-1, 1]}",
    "outliers: {method: mad, factor: 1, action: missing}, scale: {shared: true}",
    "log, sqrt: {}, log1p",
]


def table():
    rng = np.random.default_rng(5)
    values = 1 + rng.lognormal(1, 1, (WIDTH, ROWS)).round(2)
    values[1:][rng.random((WIDTH - 1, ROWS)) < 0.1] = np.nan
    values[2] = 7
    return {f"x{at}": column for at, column in enumerate(values)}


def outcome(fitted):
    return fitted.summary, [path.read_bytes() for path in sorted(fitted.out.iterdir())]


@pytest.mark.parametrize("rows", [None, 64])
@pytest.mark.parametrize("chain", CHAINS)
def test_a_block_gives_the_bytes_of_its_columns_alone(tmp_path, monkeypatch, chain, rows):
    project = Project(tmp_path, api.Options(partition_rows=rows))
    recipe = f"split: {{seed: 1}}\ncolumns:\n  x*: [{chain}]"
    widths, transform_block = [], PartitionColumns._transform_block
    monkeypatch.setattr(
        PartitionColumns,
        "_transform_block",
        lambda run, uses: widths.append(len(uses)) or transform_block(run, uses),
    )
    in_blocks = outcome(project.fit(recipe, table()))
    assert max(widths) == WIDTH
    monkeypatch.setattr(batch, "_BLOCK_CELLS", 1)
    assert in_blocks == outcome(project.fit(recipe, table()))


def test_each_column_of_a_block_has_its_own_statistics(project):
    data = table()
    fitted = project.fit("columns: {x*: [impute: median, outliers: percentile, scale]}", data)
    for name, values in data.items():
        filled = np.where(np.isnan(values), np.nanmedian(values), values)
        clipped = filled.clip(*np.percentile(filled, [1, 99]))
        wanted = (clipped - clipped.mean()) / (clipped.std() or 1)
        np.testing.assert_allclose(fitted.train[name], wanted, atol=1e-12)
    assert fitted.count("filled") == sum(np.isnan(values).sum() for values in data.values())


@pytest.mark.parametrize(
    ("step", "cell", "words"), [("log", -1, "has no log"), ("linear: 1e300", 1e20, "too large")]
)
def test_a_bad_value_in_a_block_is_told_with_its_column_and_line(project, step, cell, words):
    data = table()
    data["x5"][10] = cell
    stopped = project.fit(f"columns: {{x*: [{step}]}}", data, status=1).stderr
    assert all(each in stopped for each in ('"x5"', "data.csv:12", words))


@pytest.mark.parametrize("step", ["impute: median", "scale"])
def test_an_empty_column_in_a_block_is_named(project, step):
    data = pl.DataFrame(table(), nan_to_null=True).with_columns(x7=pl.lit(None, pl.Float64))
    stopped = project.fit(f"columns: {{x*: [{step}]}}", data, name="data.parquet", status=1).stderr
    assert '"x7": there are no values in train' in stopped


def test_columns_that_are_planned_together_get_what_each_would_alone(project):
    cells = {
        "a": [1.5, None, 4.0],
        "long": [2**60 + 1, None, 2**60 + 3],
        "b": [None, 2.5, 9.5],
        "word": ["p", "p", None],
        "whole": [1, 2, None],
        "c": [7.5, 8.5, None],
    }

    def fitted(columns):
        found = project.fit(f"columns: {columns}", cells)
        steps = sorted(found.state["steps"], key=lambda step: step["columns"])
        return steps, project.apply(cells).out.read_text()

    chain = "[linear: 2, linear: 2]"
    together = fitted(f"{{'*': [impute], 'a, b, c': {chain}}}")
    own = [f"{name}: {chain.replace('[', '[impute, ') if len(name) == 1 else '[impute]'}" for name in cells]
    assert together == fitted(f"{{{', '.join(own)}}}")
    assert together[1].splitlines()[2] == f"11.0,{2**60 + 2},10.0,p,2.0,34.0"
