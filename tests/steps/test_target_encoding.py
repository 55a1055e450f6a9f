import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import TargetEncoder

rng = np.random.default_rng(4)
SHOP = rng.choice(list("abcdefgh"), 120, p=[0.4, 0.2, 0.1, 0.1, 0.1, 0.05, 0.03, 0.02])
NUMBER = rng.normal(size=120) + (SHOP == "a") * 2
TARGETS = {
    "continuous": NUMBER,
    "binary": np.where(NUMBER > 1, "yes", "no"),
    "multiclass": np.array(["x", "y", "z"])[np.digitize(NUMBER, [0, 1.5])],
}
NEW = np.array([*"abcdefgh", "unseen"])
every_kind = pytest.mark.parametrize("kind", TARGETS)
every_smoothing = pytest.mark.parametrize("smoothing", ["auto", 0, 7.5])


def encoder(kind, smoothing, rows=slice(None)):
    return TargetEncoder(target_type=kind, smooth=smoothing).fit(SHOP[rows, None], TARGETS[kind][rows])


@every_kind
@every_smoothing
def test_the_full_mapping_is_as_scikit_learn(project, kind, smoothing):
    project.fit(
        f"target: y\ncolumns: {{shop: [target_encode: {smoothing}]}}", {"shop": SHOP, "y": TARGETS[kind]}
    )
    made = project.apply({"shop": NEW}).table
    assert made.columns == (["shop_x", "shop_y", "shop_z"] if kind == "multiclass" else ["shop"])
    assert_allclose(made.to_numpy(), encoder(kind, smoothing).transform(NEW[:, None]), atol=1e-9)


@every_kind
@every_smoothing
def test_train_rows_get_what_scikit_learn_fits_on_the_other_folds(project, kind, smoothing):
    group = np.arange(120) % 3  # As many groups as folds, so that the folds are known.
    recipe = f"target: y\ngroup: g\ncolumns: {{shop: [target_encode: {{smoothing: {smoothing}, folds: 3}}]}}"
    made = project.fit(recipe, {"shop": SHOP, "y": TARGETS[kind], "g": group}).train.drop("y", "g").to_numpy()
    for fold in range(3):
        wanted = encoder(kind, smoothing, group != fold).transform(SHOP[group == fold, None])
        assert_allclose(made[group == fold], wanted, atol=1e-9)


def test_later_steps_are_fitted_on_the_out_of_fold_values(project):
    recipe = "target: y\ncolumns: {shop: [target_encode, scale: {as: scaled}]}"
    train = project.fit(recipe, {"shop": SHOP, "y": NUMBER}).train
    encoded = train["shop"].to_numpy()
    assert_allclose(train["scaled"], (encoded - encoded.mean()) / encoded.std())


def test_in_time_the_first_rows_are_encoded_like_the_rest(project):
    table = {"shop": ["a"] * 10 + ["b"] * 10 + ["a", "b"] * 40, "day": range(100)}
    table["y"] = sales = [100.0 if shop == "a" else 1.0 for shop in table["shop"]]
    recipe = "target: y\ntask: number\ntime: day\ncolumns: {shop: [target_encode: {smoothing: 0}]}"
    assert_allclose(project.fit(recipe, table).train["shop"], sales)


@pytest.mark.parametrize("step", [1, 0.5])
def test_in_time_a_row_is_encoded_from_every_time_but_its_own(project, step):
    day = np.arange(120) // 40
    recipe = "target: y\ntime: day\ncolumns: {shop: [target_encode: {smoothing: 0, folds: 3}]}"
    train = project.fit(recipe, {"shop": ["a"] * 120, "y": NUMBER, "day": day * step}).train
    assert_allclose(train["shop"], [NUMBER[day != own].mean() for own in day])


def test_select_by_importance_keeps_its_own_folds_beside_target_encode(project):
    recipe = (
        "target: y\ntime: day\ncolumns: {shop: [target_encode: {folds: 3}]}\n"
        "finish: [select: {method: importance, top: 2}]"
    )
    # The row number tells a past target well, but nothing of a future one.
    table = {"shop": SHOP, "y": np.sin(np.arange(120) / 6), "day": np.arange(120), "row": np.arange(120)}
    forward = project.fit(recipe, table).learned("select")["kept"]["row"]
    shuffled = project.fit(recipe.replace("time: day", "id: day"), table).learned("select")["kept"]["row"]
    assert forward < shuffled / 2


def test_a_missing_value_stays_missing_and_its_row_counts_towards_the_overall_mean(project):
    table = pl.DataFrame({"shop": ["a", "a", None, "b"], "y": [1.0, 3.0, 12.0, 4.0]})
    project.fit("target: y\ncolumns: {shop: [target_encode: {smoothing: 0, folds: 2}]}", table)
    assert project.apply("k,shop\n1,a\n2,\n3,z\n").table["shop"].to_list() == [2, None, 5]


@pytest.mark.parametrize(
    "recipe", ["columns: {shop: [target_encode]}", "target: y\ncolumns: {y: [target_encode]}"]
)
def test_it_needs_a_target_and_a_feature(project, recipe):
    assert "target" in project.fit(recipe, {"shop": SHOP, "y": NUMBER}, status=2).stderr
