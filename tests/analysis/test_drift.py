"""Ordinary batches must raise no alarm, and real changes must."""

import datetime

import numpy as np
import polars as pl
import pytest
from scipy import stats

from prepcli.api.analysis import check_files
from prepcli.stats.proportions import Proportion, shift_score
from tests.support import Project

WORDS = np.array([f"w{number}" for number in range(3000)])
DRAWS = {
    "normal": lambda random, rows: random.normal(50, 10, rows),
    "skewed": lambda random, rows: random.lognormal(3, 1, rows),
    "uniform": lambda random, rows: random.random(rows),
    "ties": lambda random, rows: random.poisson(3, rows).astype(float),
    "zeros": lambda random, rows: random.exponential(100, rows) * (random.random(rows) < 0.15),
    "missing": lambda random, rows: np.where(random.random(rows) < 0.3, np.nan, random.normal(size=rows)),
    "categories": lambda random, rows: pl.Series(WORDS[:4]).gather(
        random.choice(4, rows, p=[0.6, 0.3, 0.09, 0.01])
    ),
    "even": lambda random, rows: pl.Series(WORDS[:150]).gather(random.integers(0, 150, rows)),
    "tail": lambda random, rows: pl.Series(WORDS).gather(random.zipf(1.3, rows) % 3000),
    "boolean": lambda random, rows: random.random(rows) < 0.1,
}
NUMBERS = ["normal", "skewed", "uniform", "ties", "zeros", "missing"]


def drawn(rows, seed, more=0):
    random = np.random.default_rng(seed)
    names = [*DRAWS, *(NUMBERS * more)[:more]]
    columns = {f"{n}{i if i >= len(DRAWS) else ''}": DRAWS[n](random, rows) for i, n in enumerate(names)}
    return pl.DataFrame(columns, nan_to_null=True)


def fitted(folder, table, recipe=""):
    project = Project(folder)
    project.fit(recipe, table, "--state-only", name="train.parquet")
    return project


def checked(project, table):
    table.write_parquet(path := project.folder / "new.parquet", compression="uncompressed")
    return check_files(str(project.folder / "fitted"), [str(path)], fail_on="drift")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return fitted(
        tmp_path_factory.mktemp("drift"), drawn(2000, 0), "columns: {normal: [scale], categories: [one_hot]}"
    )


@pytest.mark.parametrize(("train_rows", "more", "batches"), [(600, 0, 100), (2000, 90, 40)])
def test_ordinary_batches_seldom_fail(tmp_path, train_rows, more, batches):
    project = fitted(tmp_path, drawn(train_rows, 0, more))
    sizes = np.geomspace(50, 5000, batches).round().astype(int)
    results = [checked(project, drawn(rows, seed, more)) for seed, rows in enumerate(sizes, 1)]
    assert {len(result.columns) for result in results} == {10 + more}
    assert sum(not result.passed for result in results) <= 0.05 * batches


def test_a_small_change_to_few_distinct_numbers_is_no_drift(tmp_path):
    def table(**values):
        return pl.DataFrame({name: np.resize(np.array(own, float), 600) for name, own in values.items()})

    train = table(a=[1, 2, 3], b=[1, 2, 3], c=[0, 1], d=[1 / 3, 2 / 3, 4 / 3], e=[9.99, 19.99, 49.99])
    project = fitted(tmp_path, train)
    near = table(
        a=[1.0001, 2.0001, 3.0001], b=[0.999, 2, 3], c=[1e-6, 1], d=[0.33, 0.67, 1.33], e=[10.49, 19.99, 52]
    )
    found = checked(project, near)
    assert found.drifted == []
    assert all(each.train == each.new for column in found.columns for each in column.bins)
    far = table(
        a=[1.0001, 1.0001, 3.0001], b=[0, 1, 2], c=[-1, 1], d=[0.33, 0.33, 0.67], e=[14, 19.99, 49.99]
    )
    assert checked(project, far).drifted == list("abcde")


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("change", ["unit", "up", "down"])
def test_a_unit_change_or_half_a_deviation_is_caught(home, name, change):
    column = pl.col(name)
    changed = {"unit": column * 2.54, "up": column + column.std() / 2, "down": column - column.std() / 2}
    found = checked(home, drawn(1000, 7).with_columns(changed[change]))
    assert (found.passed, found.drifted) == (False, [name])


@pytest.mark.parametrize("name", ["normal", "missing", "categories", "boolean"])
def test_a_column_that_is_all_missing_is_caught_in_fifty_rows(home, name):
    found = checked(home, drawn(50, 3).with_columns(pl.lit(None).alias(name)))
    assert (found.passed, found.drifted) == (False, [name])


def test_a_change_of_categories_is_caught(home):
    table = drawn(500, 4).with_columns(
        pl.col("categories").replace({"w0": "w1", "w1": "w0"}), "new " + pl.col("tail")
    )
    assert checked(home, table.drop("tail").rename({"literal": "tail"})).drifted == ["categories", "tail"]


def test_a_category_in_another_case_is_no_drift_where_a_step_takes_it(home):
    assert checked(home, drawn(500, 4).with_columns(pl.col("categories").str.to_uppercase())).passed


def test_a_tiny_difference_in_a_huge_batch_is_no_alarm(tmp_path):
    random = np.random.default_rng(0)
    train, new = random.normal(size=10_000), random.normal(0.12, size=400_000)
    assert stats.ks_2samp(train, new).pvalue < 1e-12
    assert checked(fitted(tmp_path, {"x": train}), pl.DataFrame({"x": new})).passed


def test_short_floats_fall_on_the_same_side_of_a_cut(tmp_path):
    table = pl.DataFrame({"x": [0.1, 0.2, 0.3] * 300})
    found = checked(fitted(tmp_path, table), table.cast(pl.Float32))
    assert found.columns[0].findings == []


def test_dates_ids_groups_and_times_move_on_without_alarm(tmp_path):
    def month(number):
        rows, random = np.arange(1000), np.random.default_rng(number)
        days = [datetime.date(2024, number, 1 + row % 20) for row in range(1000)]
        return pl.DataFrame(
            {
                "key": rows * 7 % 1000 * 1000 + number * 10**6,
                "shop": [f"s{number}-{row % 5}" for row in rows],
                "clock": rows // 100 + 10 * number,
                "serial": rows * 50 + 10**5 * number,
                "orderId": random.integers(0, 50, 1000) + 50 * number,
                "day": days,
                "day_as_text": list(map(str, days)),
            }
        )

    project = fitted(tmp_path, month(1), "id: key\ngroup: shop\ntime: clock")
    found = checked(project, month(2))
    assert [(c.compared, c.findings) for c in found.columns] == [("gaps", [])] * 7
    assert checked(project, month(2).with_columns(day=None)).drifted == ["day"]


def test_balancing_train_does_not_make_new_data_look_drifted(tmp_path):
    def table(seed):
        y = np.random.default_rng(seed).random(2000) < 0.1
        return pl.DataFrame({"x": np.random.default_rng(seed + 9).normal(size=2000) + 3 * y, "y": y})

    assert checked(fitted(tmp_path, table(0), "target: y\nfinish: [balance]"), table(1)).passed


@pytest.mark.parametrize(
    "counts", [(30, 100, 60, 100), (0, 600, 4, 50), (300, 1000, 2, 50), (5, 20, 4000, 5000)]
)
def test_the_evidence_is_half_of_g_and_never_overstated(counts):
    a, m, b, n = counts
    table, found = [[a, m - a], [b, n - b]], shift_score(Proportion(a, m), Proportion(b, n))
    g = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert found == pytest.approx(g / 2)
    assert 2 * np.exp(-found) >= stats.fisher_exact(table).pvalue


@pytest.mark.parametrize("step", ["ngrams", "one_hot"])
def test_a_frequent_value_keeps_its_spelling_whatever_its_step_calls_it(tmp_path, step):
    table = pl.DataFrame({"title": ["Untitled", "Study", "Blue horse", "Red horse"] * 50})
    found = checked(fitted(tmp_path, table, f"columns: {{title: [{step}]}}"), table)
    assert found.drifted == []
    assert [each.new for each in found.columns[0].bins] == [0.25] * 4


def test_bins_show_true_shares_when_a_frequent_number_lies_just_above_a_rounded_cut(tmp_path):
    codes = [10115, 50667, 60311, 70173]
    train, new = (pl.DataFrame({"zip": np.repeat(codes, n)}) for n in ([30, 30, 10, 30], [26, 27, 10, 37]))
    (column,) = checked(fitted(tmp_path, train), new).columns
    assert [each.new for each in column.bins] == [0.26, 0.27, 0.1, 0.37]
