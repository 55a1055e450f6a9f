import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from tests.support import ROOT, SHARED, needs_shared, read

pytestmark = needs_shared
REAL = SHARED / "data/real"


def fit(project, recipe, data):
    return project.run("fit", ROOT / "recipes" / recipe, REAL / data, "-o", "fitted", "--json")


def complete(table, features):
    values = table.select(features)
    assert all(dtype.is_numeric() for dtype in values.dtypes)
    assert np.isfinite(values.to_numpy()).all()
    return values.to_numpy()


def test_house_prices_go_from_both_files_to_dollars(project):
    fitted = fit(project, "house_prices.yaml", "ames_train.csv")
    features, held = fitted.summary["features"], fitted.test
    model = Ridge(alpha=10).fit(complete(fitted.train, features), fitted.train["SalePrice"])
    assert np.median(np.abs(model.predict(complete(held, features)) - held["SalePrice"].to_numpy())) < 0.08

    new = project.apply(REAL / "ames_test.csv").table
    logs = model.predict(complete(new, features))
    dollars = project.invert({"Id": new["Id"], "prediction": logs}, "--as", "prediction=SalePrice").table
    assert dollars.columns == ["Id", "SalePrice"]
    assert dollars["SalePrice"].to_list() == pytest.approx(np.exp(logs))
    assert len(dollars) == 1459
    assert 140_000 < dollars["SalePrice"].median() < 180_000


def test_a_house_without_a_basement_ranks_lowest_and_frontage_follows_the_neighbourhood(project):
    fitted = fit(project, "house_prices.yaml", "ames_train.csv")
    both = fitted.train.join(read(REAL / "ames_train.csv"), on="Id", suffix="_raw")
    assert set(both.filter(pl.col("BsmtQual") == pl.col("BsmtQual").min())["BsmtQual_raw"]) == {"NA"}
    frontage = both.filter(pl.col("Neighborhood_raw") == "NAmes")
    filled = frontage.filter(pl.col("LotFrontage_raw") == "NA")["LotFrontage"]
    known = frontage.filter(pl.col("LotFrontage_raw") != "NA")["LotFrontage"]
    assert filled.unique().to_list() == pytest.approx([known.median()], abs=1e-3)


def test_churn_features_are_complete_and_predict(project):
    fitted = fit(project, "churn.yaml", "telco_churn.csv")
    features, held = fitted.summary["features"], fitted.test
    assert "InternetService_No" in features
    assert [each["name"] for each in fitted.learned("drop_correlated")["dropped"]] == ["PhoneService_Yes"]
    model = LogisticRegression(max_iter=500).fit(complete(fitted.train, features), fitted.train["Churn"])
    assert roc_auc_score(held["Churn"], model.decision_function(complete(held, features))) > 0.8
    assert len(complete(project.apply(REAL / "telco_churn.csv").table, features)) == 7043


def test_the_titanic_recipe_runs_whole(project):
    fitted = fit(project, "titanic.yaml", "titanic_train.csv")
    assert len(complete(fitted.train, fitted.summary["features"])) == 623
    assert fitted.state["steps"][-1]["step"] == "drop_correlated"
