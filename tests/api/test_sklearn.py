import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.utils import estimator_checks

import prepcli
from prepcli.sklearn import RecipeTransformer

RECIPE = {"id": "id", "columns": {"x": ["scale"], "plan": ["one_hot"], "shop": ["target_encode"]}}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    columns = {"id": range(200), "x": rng.normal(size=200), "plan": rng.choice(["a", "b"], 200)}
    frame = pd.DataFrame({**columns, "shop": [f"s{n // 2}" for n in range(200)]}, index=range(500, 700))
    return frame, (frame["x"] + rng.normal(size=200) > 0).astype(int)


def test_transform_equals_scikit_learns_and_fit_transform_cross_fits(data):
    X, y = data
    step = RecipeTransformer(RECIPE)
    crossed, plain = step.fit_transform(X, y), step.transform(X)
    assert list(step.get_feature_names_out()) == ["x", "plan_a", "plan_b", "shop"]
    np.testing.assert_allclose(plain[:, :1], StandardScaler().fit_transform(X[["x"]]))
    np.testing.assert_allclose(plain[:, 3:], TargetEncoder().fit(X[["shop"]], y).transform(X[["shop"]]))
    # The shops are noise, so only a row's own target could make them predict it.
    assert abs(np.corrcoef(crossed[:, 3], y)[0, 1]) < 0.25 < np.corrcoef(plain[:, 3], y)[0, 1]


def test_set_output(data):
    X, y = data
    step = clone(RecipeTransformer(RECIPE).set_output(transform="pandas"))
    for result in (step.fit_transform(X, y), step.transform(X)):
        assert result.index.equals(X.index)
        assert result.dtypes.astype(str).to_dict() == {
            "x": "float64",
            "plan_a": "int8",
            "plan_b": "int8",
            "shop": "float64",
        }
    assert isinstance(step.set_output(transform="polars").transform(X), pl.DataFrame)


def test_inverse_transform(data):
    X = data[0][["x", "plan"]]
    step = RecipeTransformer({"columns": {"x": ["scale"], "plan": ["one_hot"]}})
    undone = step.inverse_transform(step.fit_transform(X))
    pd.testing.assert_frame_equal(undone, X.reset_index(drop=True))


def test_arrays():
    X = np.array([[1.0, np.nan], [3.0, 4.0], [5.0, 8.0]])
    step = RecipeTransformer({"columns": {"x0": [{"scale": "minmax"}], "x1": ["impute"]}})
    np.testing.assert_array_equal(step.fit_transform(X), [[0, 6], [0.5, 4], [1, 8]])
    np.testing.assert_array_equal(step.inverse_transform([[0.25, 1]]), [[2, 1]])
    with pytest.raises(prepcli.DataError, match="expecting 2 features"):
        step.transform([[1.0]])


def test_grid_search_over_recipes(data):
    blind = {"finish": [{"keep": "plan"}, "one_hot"]}
    pipeline = make_pipeline(RecipeTransformer(blind), LogisticRegression())
    search = GridSearchCV(pipeline, {"recipetransformer__recipe": [blind, RECIPE]}, cv=3).fit(*data)
    assert search.best_params_ == {"recipetransformer__recipe": RECIPE}
    assert pickle.loads(pickle.dumps(search)).score(*data) == search.score(*data)


def test_y_is_the_recipes_target_and_never_a_feature(data):
    X, y = data
    step = RecipeTransformer({**RECIPE, "target": "won", "split": {"test": 0.5}})
    assert step.fit_transform(X.assign(won=y), y).shape == step.transform(X).shape == (200, 4)


@pytest.mark.parametrize("item", ["dedupe", {"filter": "x > 0"}, {"outliers": {"action": "drop"}}])
def test_rows_are_never_dropped_behind_ys_back(data, item):
    with pytest.raises(prepcli.RecipeError, match="y would not follow"):
        RecipeTransformer({"finish": [item]}).fit_transform(*data)


def test_a_gap_in_y_is_refused(data):
    X, y = data
    with pytest.raises(prepcli.DataError, match="no value for the target"):
        RecipeTransformer(RECIPE).fit_transform(X, y.where(y.index > 500))


def test_it_must_be_fitted_first(data):
    with pytest.raises(NotFittedError):
        RecipeTransformer(RECIPE).transform(data[0])


def test_the_column_of_a_split_is_no_feature():
    table = pd.DataFrame({"x": [1, 3], "part": ["train", "test"]})
    for given in table, table[["x"]]:
        transformer = RecipeTransformer({"split": {"column": "part"}, "finish": ["scale"]})
        assert transformer.fit_transform(given).tolist() == [[-1], [1]]


@estimator_checks.parametrize_with_checks([RecipeTransformer({"finish": ["impute", "scale"]})])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_scikit_learns_checks_of_feature_names():
    step = RecipeTransformer({"finish": ["scale"]})
    estimator_checks.check_transformer_get_feature_names_out("RecipeTransformer", step)
    estimator_checks.check_transformer_get_feature_names_out_pandas("RecipeTransformer", step)


def test_input_features_name_the_columns_of_an_array():
    X = np.array([[1.0, "x0"], [3.0, "x1"]], object)
    step = RecipeTransformer({"columns": {"x0": ["scale"], "x1": ["one_hot"]}}).fit(X)
    assert list(step.get_feature_names_out()) == ["x0", "x1_x0", "x1_x1"]
    assert list(step.get_feature_names_out(["age", "axis"])) == ["age", "axis_x0", "axis_x1"]
    pipeline = make_pipeline(StandardScaler(), RecipeTransformer({"finish": ["scale"]}))
    columns = make_column_transformer((pipeline, ["b", "a"]), verbose_feature_names_out=False)
    assert list(columns.fit(pd.DataFrame({"a": [1, 2], "b": [4, 3]})).get_feature_names_out()) == ["b", "a"]


@pytest.mark.parametrize("missing", [float("nan"), None, pd.NA])
@pytest.mark.parametrize("kind", [list, tuple])
def test_a_missing_value_in_a_list_of_classes_is_refused(data, kind, missing):
    with pytest.raises(prepcli.DataError, match="no value for the target"):
        RecipeTransformer(RECIPE).fit(data[0], kind([missing, "yes", *["no", "yes"] * 99]))


def test_transform_warns_of_other_units_or_stops_if_nothing_is_allowed(data):
    X = data[0][["x"]]
    step = RecipeTransformer({"finish": ["outliers"]}, allow=()).fit(X)
    with pytest.raises(prepcli.DataError, match='allow="clipped"'):
        step.transform(X * 1000)
    with pytest.warns(UserWarning, match="out of bounds"):
        assert len(RecipeTransformer(step.recipe).fit(X).transform(X * 1000)) == 200


def test_cross_validation_goes_on_where_categories_are_mostly_new():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"order": [f"o{n // 4}" for n in range(600)], "user": rng.integers(2000, size=600)})
    model = make_pipeline(
        RecipeTransformer({"columns": {"order, user": ["target_encode"]}}), LogisticRegression()
    )
    assert np.isfinite(cross_val_score(model, X, rng.integers(2, size=600), cv=3)).all()


def test_a_bad_value_is_not_offered_an_argument_that_the_transformer_lacks():
    transformer = RecipeTransformer({"columns": {"x0": ["log"]}})
    for call in transformer.fit, transformer.fit([[1.0], [2.0]]).transform:
        with pytest.raises(prepcli.DataError) as caught:
            call([[1.0], [-1.0]])
        assert caught.value.hint.endswith("fix it")
