"""A table of several blocks and partitions, and a recipe with every sort of statistic."""

import numpy as np
import polars as pl

RECIPE = """
target: y
id: id
split: {seed: 3}
prepare: [dedupe: [x, shop]]
columns:
  x: [impute: {method: median, by: kind}, outliers: {method: mad, by: kind}, scale: robust]
  z: [outliers: {method: percentile, action: drop}, power, scale]
  kind: [impute, one_hot]
  shop: [target_encode]
  code: [rare: {top: 3}, label]
finish: [pca: {components: 2, columns: [x, z]}]
"""


def orders(rows):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "x": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(3)),
            "z": rng.lognormal(size=rows),
            "kind": pl.Series(["a", "b", "c", None]).gather(rng.integers(0, 4, rows)),
            "shop": "s" + pl.Series(rng.integers(0, 500, rows)).cast(pl.String),
            "code": "c" + pl.Series(rng.integers(0, 5 * rows, rows)).cast(pl.String),
            "y": rng.integers(0, 2, rows),
        },
        nan_to_null=True,
    )
