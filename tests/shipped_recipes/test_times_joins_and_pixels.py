"""The recipes for customers, bike demand, a point-in-time join and pixels."""

import numpy as np
import polars as pl
import pytest

from tests.support import ROOT, SAMPLES, SHARED, needs_shared, read


def complete(result):
    assert result.summary["features"]
    assert (result.summary["text_features"], result.summary["gap_features"]) == ([], {})
    return result


def fit(project, recipe, data):
    return complete(project.run("fit", ROOT / "recipes" / recipe, data, "-o", "fitted", "--json"))


def test_customers(project):
    fitted = fit(project, "customers.yaml", SAMPLES / "customers.csv")
    assert fitted.summary["left_out"] == {"dedupe": 12}
    applied = complete(project.apply(SAMPLES / "customers_next_month.csv"))
    assert applied.table.columns == fitted.train.drop("churned").columns
    assert applied.table.height == 300


@needs_shared
def test_bike_demand(project):
    hours = read(SHARED / "data/real/bike_hour.csv")
    earlier, later = hours[:15_000], hours[15_000:]
    fitted = fit(project, "bike_demand.yaml", project.write("earlier.csv", earlier))
    assert fitted.train["at"].max() < fitted.validation["at"].min() < fitted.test["at"].min()
    assert not {"casual", "registered"} & set(fitted.train.columns)
    applied = complete(project.apply(later.drop("casual", "registered", "cnt")))
    assert applied.summary["features"] == fitted.summary["features"]
    assert applied.table["at_hour_sin"].to_numpy() == pytest.approx(
        np.sin(later["hr"].to_numpy() * np.pi / 12)
    )
    undone = project.invert(fitted.test.select(prediction="cnt"), "--as", "prediction=cnt").table
    assert undone["cnt"].to_list() == pytest.approx(earlier["cnt"].tail(len(undone)).to_list())


def test_point_in_time(project):
    fitted = fit(project, "point_in_time.yaml", SAMPLES / "loans.csv")
    scores = read(SAMPLES / "credit_scores.csv").rows()
    undone = project.invert(fitted.out / "test.csv").table
    for borrower, day, score, missing in undone["borrower", "applied_on", "score", "score_missing"].rows():
        known = [value for who, when, value in scores if who == borrower and when < day]
        assert missing == (not known)
        assert missing or score == pytest.approx(known[-1])


def test_pixels(project):
    fitted = fit(project, "pixels.yaml", SAMPLES / "shapes.csv")
    assert fitted.summary["rows"] == {"train": 4 * 104, "validation": 23, "test": 23}
    assert len(fitted.summary["features"]) < 32
    undone = project.invert(fitted.out / "test.csv").table
    images = read(SAMPLES / "shapes.csv").filter(pl.col("image_id").is_in(undone["image_id"].implode()))
    assert undone["image_id", "shape"].equals(images["image_id", "shape"])
    found, wanted = (table.select(images.columns[2:]).to_numpy() for table in (undone, images))
    assert np.square(found - wanted).mean() < 0.1 * wanted.var()
