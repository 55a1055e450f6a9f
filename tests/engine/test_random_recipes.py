"""What must hold for any recipe, tried on some that mix steps, choices, roles and splits at random."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import prepcli
from prepcli.api import Options
from tests.engine.random_recipes import BY_CHANCE, Grown
from tests.support import Project, sampled


def assert_same_values(found, expected, tolerance):
    def plain(column):
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column.cast(pl.Float64)
        return column.cast(pl.String).str.replace("[ T]00:00:00.*", "")

    assert sorted(found.columns) == sorted(expected.columns)
    tables = (pl.DataFrame([plain(table[name]) for name in found.columns]) for table in (found, expected))
    assert_frame_equal(*tables, rel_tol=tolerance, abs_tol=tolerance)


def rows_of(table, part):
    return table.filter(pl.col("row").is_in(part["row"].implode()))


@pytest.mark.parametrize("seed", sampled(range(16)))
def test_a_recipe_gives_what_its_steps_give_one_at_a_time(seed):
    grown = Grown(seed)
    fitted = prepcli.fit(grown.recipe, grown.table)
    told = fitted.summary
    assert told.rows_read + sum(told.rows_made.values()) == sum(
        [*told.rows.values(), *told.left_out.values()]
    )
    assert_same_values(fitted.validation, fitted.state.apply(rows_of(grown.table, fitted.validation)), 1e-12)
    if not grown.used & BY_CHANCE:
        assert_same_values(fitted.train, grown.train, 1e-8)
        assert_same_values(fitted.validation, grown.validation, 1e-8)
    if "target_encode" not in grown.used and not told.rows_made and "outliers" not in grown.used:
        features = fitted.state.features
        applied = fitted.state.apply(rows_of(grown.table, fitted.train))
        assert_same_values(fitted.train[features], applied[features], 1e-12)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["data.csv", "data.parquet"] * 2, 100)))
def test_neither_the_format_nor_spilling_nor_small_partitions_show(tmp_path, seed, name):
    grown = Grown(seed)
    recipe = "\n".join(f"{key}: {json.dumps(value)}" for key, value in grown.recipe.items() if value)
    project = Project(tmp_path, Options(partition_rows=17, memory="1MB"))
    found = project.fit(recipe, grown.table, "--format", "parquet", name=name)
    expected = prepcli.fit(grown.recipe, grown.table)
    assert_same_values(found.train, expected.train, 1e-8)
    assert_same_values(found.test, expected.test, 1e-8)
