"""What `init` measures against the target, and the columns that its rules must not mistake."""

import datetime

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

import prepcli
from prepcli.analysis import suggest
from prepcli.analysis.suggest.linear_score import score_of
from prepcli.analysis.suggest.trial import Trial
from prepcli.api.analysis import suggest_recipe

ROWS = 400


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def init(tmp_path):
    """The suggestion for a table, its recipe, each column's steps, and the table's path."""

    def run(table, name="data.csv", **options):
        path, frame = tmp_path / name, pl.DataFrame(table, strict=False)
        frame.write_csv(path) if name.endswith("csv") else frame.write_parquet(path)
        found = suggest_recipe([str(path)], **options)
        steps = {
            name: [step.name for step in each.steps] for each in found.treatments for name in each.columns
        }
        return found, yaml.safe_load(found.recipe), steps, path

    return run


def days(count, step=1):
    return (np.datetime64("2020-01-01") + step * np.arange(count)).astype(str).tolist()


def all_rows(recipe, path):
    return prepcli.fit({**recipe, "split": "none"}, path).train


def held_out_r2(recipe, path):
    fit = prepcli.fit(recipe, path)
    train, test = (part.select(fit.state.features).to_numpy() for part in (fit.train, fit.test))
    return Ridge().fit(train, fit.train["y"]).score(test, fit.test["y"])


@pytest.mark.parametrize(
    ("period", "values"), [("year", range(1982, 1989)), ("wave", range(6)), ("sold", days(12, 7))]
)
def test_a_short_panel_with_numbered_series_is_split_by_time_and_encodes_them(init, random, period, values):
    table = pl.DataFrame([(7 * nr, at) for nr in range(12) for at in values], ["nr", period], orient="row")
    table = table.with_columns(size=random.integers(0, 12, len(table)), y=random.random(len(table)))
    found, recipe, steps, path = init(table, target="y")
    assert (recipe["time"], recipe["split"]["method"]) == (period, "time")
    assert "one_hot" in steps["nr"] and "scale" in steps["size"]
    assert "by: [nr]" in found.recipe
    assert prepcli.fit(recipe, path).test["nr_0"].sum() > 0


def test_ages_in_a_panel_stay_numbers_and_numbered_subjects_do_not(init, random):
    rows = [(age, year) for age in range(20, 32) for year in range(2000, 2012)]
    table = pl.DataFrame(rows, ["age", "year"], orient="row")
    _, _, steps, _ = init(table.with_columns(Subject=random.integers(308, 320, len(table))))
    assert "scale" in steps["age"] and "one_hot" in steps["Subject"]


def test_the_trial_gives_the_errors_of_fits_that_leave_each_row_out(random):
    kept, removed, added = random.normal(size=(3, 30, 2))
    y = kept[:, 0] + added[:, 1] + random.normal(0, 0.1, 30) + 3 * removed[:, 0]
    trial = Trial([kept, removed], y, is_binary=False)
    trial.accept(trial.with_block(removed, -1))
    x, rows = np.column_stack([np.full(30, 30.0), kept, added]), np.arange(30)
    fits = [Ridge(fit_intercept=False).fit(x[rows != row], y[rows != row]) for row in rows]
    expected = [(fit.predict(x)[row] - y[row]) ** 2 for row, fit in enumerate(fits)]
    assert trial.with_block(added).losses == pytest.approx(expected)


def test_a_skewed_number_is_transformed_only_if_that_fits_better(init, random):
    straight, bent, noise = *random.lognormal(3, 1, (2, ROWS)), random.normal(size=ROWS)
    _, recipe, steps, path = init(
        {"straight": straight, "bent": bent, "y": straight / 10 + 4 * np.log(bent) + noise / 4}, target="y"
    )
    assert steps["straight"] == ["impute", "scale"] and "power" in steps["bent"]
    assert held_out_r2(recipe, path) > 0.98


def test_curves_and_products_are_added_where_the_target_has_them(init, random):
    a, b, c, idle = random.uniform(-2, 2, (4, ROWS))
    table = {
        "a`": a,
        "b": b,
        "c": c,
        "idle": idle,
        "y": a * b + 2 * np.cos(2 * c) + random.normal(0, 0.2, ROWS),
    }
    _, recipe, steps, path = init(table, target="y")
    assert steps["c"][-1] == "spline" and steps["idle"] == ["impute", "scale"]
    assert list(recipe["finish"][0]["derive"].values()) in (["`a``` * `b`"], ["`b` * `a```"])
    assert held_out_r2(recipe, path) > 0.95


def test_a_curve_is_found_for_classes_but_not_mistaken_for_the_logistic_one(init, random):
    straight, bent = random.normal(size=(2, 1000))
    y = 3 * straight + 2 * (bent**2 - 1) + random.logistic(size=1000) > 0
    _, _, steps, _ = init({"straight": straight, "bent": bent, "y": y}, target="y")
    assert "spline" in steps["bent"] and "spline" not in steps["straight"]


def test_held_out_targets_change_no_measured_choice(init, random):
    x = random.uniform(-2, 2, ROWS)
    table = {"day": days(ROWS), "x": x, "y": x + random.normal(size=ROWS)}
    before = init(table, target="y")[0]
    table["y"][before.train_rows :] = 50 * np.cos(3 * x[before.train_rows :])
    assert init(table, target="y")[0].recipe == before.recipe


def test_trees_get_categories_missing_values_and_a_difference(init, random):
    start, length = random.uniform(0, 100, ROWS), random.uniform(0, 20, ROWS)
    table = {"start": start, "end": start + length, "kind": random.choice([*"abc"], ROWS), "y": length}
    table["sparse"] = [None, 1.5, 2.5, 4] * (ROWS // 4)
    _, recipe, _, path = init(table, target="y", model="tree")
    rows = all_rows(recipe, path)
    assert rows["kind"].dtype == pl.Enum and rows["sparse"].null_count() == ROWS // 4
    (difference,) = (name for name in rows.columns if "_minus_" in name)
    assert rows[difference].abs().to_numpy() == pytest.approx(length)


def noisy_table(random):
    """Columns, and a signal that is a sum of their effects."""
    amount, *idle = random.normal(size=(5, ROWS))
    kind, code = random.choice(["it's", "b"], ROWS), random.choice(["01", "02", "03"], ROWS)
    table = {"a`mount": [None, *(1e-7 * amount[1:]).tolist()], "kind": kind, "zip": code, "flag": idle[0] > 0}
    signal = amount + 2 * (kind == "it's") - 2 * (code == "02") + 2 * table["flag"]
    return table | {f"idle{n}": each for n, each in enumerate(idle[1:])}, signal


@pytest.mark.parametrize("is_binary", [False, True])
def test_trees_get_one_weighted_sum_if_they_would_overfit(init, random, is_binary):
    table, signal = noisy_table(random)
    y = signal + random.normal(0, 2.5, ROWS)
    found, recipe, _, path = init(table | {"y": y > 1 if is_binary else y}, target="y", model="tree")
    assert prepcli.fit(recipe, path).state.features == ["linear_score"]
    assert recipe["finish"][-2] == "linear_score"  # No weight stands in the recipe.
    assert "only feature" in found.warnings[-1]
    sums = all_rows(recipe | {"finish": recipe["finish"][:-1]}, path)["linear_score"]
    assert np.corrcoef(sums, signal)[0, 1] > 0.9


@pytest.mark.parametrize("case", ["interaction", "strong signal", "three classes", "tags"])
def test_trees_keep_the_columns_that_a_sum_cannot_replace(init, random, case):
    table, signal = noisy_table(random)
    y = signal + random.normal(0, 2.5, ROWS)
    table |= {
        "interaction": {"y": y + 4 * np.sign(table["idle0"] * (table["flag"] - 0.5))},
        "strong signal": {"y": signal + y / 20},
        "three classes": {"y": np.digitize(y, [0, 2])},
        "tags": {"y": y, "tags": [";".join(random.choice([*"abcdef"], 2, False)) for _ in y]},
    }[case]
    assert "linear_score" not in init(table, target="y", model="tree")[0].recipe


def test_held_out_targets_do_not_sway_the_choice_of_a_sum(init, random):
    table, signal = noisy_table(random)
    table |= {"day": days(ROWS), "y": signal + random.normal(0, 2.5, ROWS)}
    before = init(table, target="y", model="tree")[0]
    table["y"][before.train_rows :] *= -1
    assert (
        "linear_score" in before.recipe and init(table, target="y", model="tree")[0].recipe == before.recipe
    )


@pytest.mark.parametrize("model", ["linear", "tree"])
def test_the_shared_parts_of_nearly_unique_text_are_kept_if_they_predict(init, random, model):
    streets, numbers = random.integers(0, 8, ROWS), random.integers(1, 400, ROWS)
    table = {
        "address": [f"{number} {'ABCDEFGH'[at]}ton" for number, at in zip(numbers, streets, strict=True)],
        "ticket": [f"{random.choice(['Desk', 'Web'])} ticket {7 * row}" for row in range(ROWS)],
        "y": 3.0 * (streets % 3) + numbers / 100 + random.normal(0, 0.3, ROWS),
    }
    _, recipe, steps, path = init(table, target="y", model=model)
    assert steps["ticket"] == ["drop"]
    assert sorted(prepcli.fit(recipe, path).state.features) == ["address_first_word", "address_number"]
    assert held_out_r2(recipe, path) > 0.95


def test_the_scores_are_those_of_scikit_learn(random):
    predicted, y = random.integers(0, 5, 50) / 4, random.integers(0, 2, 50) * 1.0
    assert score_of(predicted, y, True) == pytest.approx(roc_auc_score(y, predicted))
    assert score_of(predicted, y, False) == pytest.approx(r2_score(y, predicted))


def test_markers_are_told_from_real_values(init, random):
    def among(values, *others):
        return [*others, *np.round(values, 2)[len(others) :].tolist()]

    gains = np.where(random.random(ROWS) < 0.7, 0, random.integers(1, 41000, ROWS))
    table = {
        "gain": among(gains, *[99999] * 9),
        "moved": among(random.choice([20, 50, 100, 35.5, 250], ROWS), *[-300] * 9),
        "amount": among(random.uniform(0, 90, ROWS), *[-300] * 9),
        "sdev": among(random.uniform(0.1, 2, ROWS), *[-9.99] * 9),
        "unc": among(random.uniform(0, 0.6, ROWS), *[-0.99] * 9),
        "age": among(random.integers(18, 80, ROWS), *[999] * 3),
        "until": ["31/12/9999"] * 9 + [f"{13 + n % 15}/03/{2000 + n % 20}" for n in range(ROWS - 9)],
    }
    _, recipe, _, path = init(table)
    missing = {"sdev": ["-9.99"], "unc": ["-0.99"], "age": ["999"], "until": ["31/12/9999"]}
    assert recipe["read"]["missing"] == missing
    assert all_rows(recipe, path)["age_missing"].sum() == 3


def test_numbers_with_units_become_numbers(init):
    table = {
        "volume": [f"{n % 9 + 1},{n % 7}1{'BM'[n % 2]}" for n in range(60)],
        "weight": [f"{70 + n % 9},{n % 7} kg" for n in range(59)] + ["unknown"],
        "views": [f"{n}.5K" if n % 9 == 0 else str(n) for n in range(60)],
        "mixed": [f"{70 + n % 9},{n % 7} {['kg', 'lb'][n % 2]}" for n in range(60)],
        "seat": [f"{n % 15 + 1}B" if n % 2 else f"{n % 15 + 1}K" for n in range(60)],
    }
    _, recipe, steps, path = init(table, model="tree")
    rows = all_rows(recipe, path)
    assert rows.select("volume", "weight", "views").head(2).rows() == [(1.01e9, 70, 500), (2.11e6, 71.1, 1)]
    assert rows["weight"][-1] is None
    assert {"multi_hot", "cast"}.isdisjoint(steps["mixed"] + steps["seat"])


def test_a_multiple_that_only_later_rows_have(init):
    table = {"day": days(60), "volume": [f"{n + 1}.5{'M' if n < 55 else 'B'}" for n in range(60)]}
    _, recipe, _, path = init(table, model="tree")
    assert prepcli.fit(recipe, path).test["volume"][-1] == 60.5e9


@pytest.mark.parametrize("index", ["Unnamed: 0", "rownames", "X"])
def test_postcodes_and_an_index_are_not_amounts(init, random, index):
    table = {name: random.integers(1000, 1060, ROWS) * 7 for name in ("PLZ", "postal_area", "zip5", "rent")}
    _, recipe, steps, _ = init({index: np.cumsum(random.integers(1, 9, ROWS))} | table)
    assert recipe["id"] == index
    assert [name for name in table if steps[name] == ["impute", "scale"]] == ["rent"]


def test_spellings_that_are_read_only_when_asked_for(init):
    table = {
        "took": [f"{n % 40}:{n % 60:02}:30" for n in range(60)],
        "lap_time": [f"0:01:{n % 30:02}" for n in range(60)],
        "opens": [f"{n % 24:02}:{n % 60:02}:00" for n in range(60)],
        "stock": [f"{n}-" if n % 3 == 1 else str(n % 11) for n in range(60)],
        "agreed": ["Y", "no", "yes"] * 20,
        "born": [f"{1 + n % 28}. {['Mär', 'Okt', 'Dez'][n % 3]} 2021" for n in range(60)],
        "joined": [f"{['Jan', 'Feb'][n % 2]}-{80 + n % 19}" for n in range(60)],
    }
    _, recipe, _, path = init(table, model="tree")
    types = {
        "took, lap_time": "number",
        "stock": "number",
        "agreed": "flag",
        "born": "date",
        "joined": "date",
    }
    assert recipe["read"]["types"] == types
    row = all_rows(recipe, path).select("took", "lap_time", "stock", "agreed", "joined_days").row(1)
    assert row == (3690, 61, -1, 0, (datetime.date(1981, 2, 1) - datetime.date(1970, 1, 1)).days)


@pytest.mark.parametrize(("others", "read"), [(["379", "135", "173"], 1613), (["2", "3", "1"], 1.613)])
def test_a_point_beside_hundreds_marks_thousands(tmp_path, others, read):
    path = tmp_path / "data.csv"
    path.write_text("name;count\n" + "".join(f"a;{cell}\n" for cell in ["1.613", *others]))
    recipe = yaml.safe_load(suggest_recipe([str(path)], model="tree").recipe)
    assert all_rows(recipe, path)["count"][0] == read


def test_parquet_durations_are_seconds(init):
    table = {"wait": [datetime.timedelta(minutes=n % 17) for n in range(60)], "x": [0.5, 1.5] * 30}
    _, recipe, _, path = init(table, "data.parquet", model="tree")
    assert all_rows(recipe, path)["wait"][:3].to_list() == [0, 60, 120]


def test_nothing_is_encoded_that_later_rows_will_not_share(init, random):
    dates = pl.Series(days(360)).str.to_date()
    level = np.exp(np.arange(360) / 40)
    table = {"day": dates, "month": dates.dt.month(), "label": dates.dt.strftime("%B"), "level": level}
    _, recipe, steps, path = init(table | {"y": np.sin(np.arange(360) / 30)}, target="y")
    assert (steps["month"], steps["label"]) == (["impute", "scale"], ["drop"])
    later = path.with_name("later.csv")
    pl.read_csv(path).tail(100).write_csv(later)
    assert len(prepcli.fit(recipe, path).state.apply(later)) == 100  # It stops if most rows are clipped.


def test_a_series_that_rose_only_at_first_is_not_clipped(init, random):
    level = np.concatenate([np.linspace(0, 4, 100), random.uniform(4, 8, 400), random.uniform(9, 12, 100)])
    season = np.sin(np.arange(600) / 9)
    table = {"day": days(600), "level": level, "season": season, "y": (level - 5) ** 2 + 9 * season**2}
    _, recipe, steps, path = init(table, target="y")
    assert "spline" in steps["season"]
    later = path.with_name("later.csv")
    pl.read_csv(path).tail(100).write_csv(later)
    assert len(prepcli.fit(recipe, path).state.apply(later)) == 100


@pytest.mark.parametrize("months", [[1], range(1, 13)])
def test_a_panel_is_split_by_time_and_offered_lags(init, random, months):
    rows = [(city, year, month) for city in "abc" for year in range(2000, 2015) for month in months]
    table = pl.DataFrame(rows, ["city", "year", "month"], orient="row").with_columns(
        y=random.random(len(rows))
    )
    found, recipe, _, path = init(table if len(months) > 1 else table.drop("month"), target="y")
    offered = [line[1:] for line in found.recipe.splitlines() if line.startswith("#   ")]
    recipe["prepare"] = [*recipe.get("prepare", []), *yaml.safe_load("\n".join(offered))]
    fit = prepcli.fit(recipe, path)
    assert fit.train["year"].max() < fit.test["year"].min()
    assert len(months) > 1 or fit.train.select(pl.corr("year", "year_trend")).item() > 0.999
    first_city = fit.train.filter(city_a=1)
    assert first_city["y_lag_1"][1:].to_list() == first_city["y"][:-1].to_list()


def test_init_chooses_on_the_rows_that_fit_trains_on_when_a_dropped_column_hides_copies(
    init, random, monkeypatch
):
    seen, choose = [], suggest._choose_steps

    def recording(survey, features, *others):
        seen.append(features["x"].numbers.mean)
        return choose(survey, features, *others)

    monkeypatch.setattr(suggest, "_choose_steps", recording)
    rows = pl.DataFrame(random.normal(size=(ROWS, 4)), ["x", "u", "v", "y"])
    notes = [f"n{n:x}" if n % 8 else None for n in random.integers(0, 2**40, 2 * ROWS)]
    _, recipe, steps, path = init(pl.concat([rows, rows]).with_columns(note=pl.Series(notes)), target="y")
    assert ["drop"] in steps.values()
    fit = prepcli.fit(
        recipe | {"columns": {name: own for name, own in steps.items() if own == ["drop"]}}, path
    )
    assert set(fit.train["x"]).isdisjoint(fit.test["x"])
    assert seen[-1] == pytest.approx(fit.train["x"].mean())


def test_a_numeric_time_gives_one_feature(init, random):
    table = {"year": np.repeat(np.arange(1980, 2020), 5), "y": random.random(200)}
    _, recipe, _, path = init(table, target="y")
    assert prepcli.fit(recipe, path).state.features == ["year_trend"]
