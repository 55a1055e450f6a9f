import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.steps.one_column import chain

MIDDLES = {"mean": np.mean, "median": np.median, "mode": lambda values: stats.mode(values).mode}


@pytest.mark.parametrize(
    ("steps", "train", "wanted"),
    [
        ("impute", "1|2|10|20|", "1|2|10|20|6"),
        ("impute: mode", "10|9|10|9|", "10|9|10|9|9"),
        ("impute: mode", "1|1.0|0|", "1|1|0|1"),
        ("impute: {value: -1}", "1|", "1|-1"),
        ("impute: {value: 0}", "|", "0|0"),
        ("impute: {value: unknown}", "a|", "a|unknown"),
        ("impute: {value: unknown}", "1|2|", "1|2|unknown"),
        ("impute: {value: 010}", "a|", "a|010"),
        ("impute", "b|a|b|", "b|a|b|b"),
        ("impute", "007|007|010|", "007|007|010|007"),
        ("impute", "true|true|false|", "1|1|0|1"),
        ("impute", "true|false|", "1|0|0"),
        ("impute: {value: true}", "false|", "0|1"),
        ("impute: mean", "true|false|", "1|0|0.5"),
        ("impute, date_parts: day", "2024-01-01|2024-01-03|2024-01-30|", "1|3|30|3"),
        ("impute: mean, date_parts: day", "2024-01-01|2024-01-03|2024-01-29|", "1|3|29|11"),
        ("impute", "2024-01-01|2024-01-03|", "2024-01-01|2024-01-03|2024-01-02"),
        ("impute", "2024-01-01|2024-01-02|", "2024-01-01|2024-01-02|2024-01-01"),
        ("impute, date_parts: hour", "2024-01-01 10:00|2024-01-01 12:00|", "10|12|11"),
        ("impute: {value: 2020-02-29}", "2024-01-01|", "2024-01-01|2020-02-29"),
        ("as_missing: [0, -200]", "0.0|-200|-2e2|5", "|||5"),
        ("as_missing: unknown", "a|unknown|007", "a||007"),
        ("as_missing: 999, impute: mean", "1|999|3", "1|2|3"),
        ("as_missing: NA, impute", "a|NA|a", "a|a|a"),
        ("as_missing: none, scale", "1|none|3", "-1||1"),
        ("as_missing: 1900-01-01, date_parts: year", "1900-01-01|2024-01-01", "|2024"),
    ],
)
def test_one_column(project, steps, train, wanted):
    assert chain(project, steps, train)[0][1] == wanted


def test_the_indicator_is_made_even_if_train_has_no_missing_values(project):
    assert chain(project, "impute: {indicator: true}", "1|3", "5|") == [("x", "5|2"), ("x_missing", "0|1")]


@pytest.mark.parametrize("method", MIDDLES)
def test_by_category(project, method):
    x, shop = np.random.default_rng(6).poisson(9, 90).astype(float), np.resize(["a", "b", "b"], 90)
    x[shop == "a"] += 5
    table = {"x": [*x, None], "shop": [*shop, "empty"]}
    project.fit(f"columns: {{x: [impute: {{method: {method}, by: shop}}]}}", table)
    made = project.apply("x,shop\n,a\n,b\n,empty\n,new\nNA,\n").table["x"]
    assert_allclose(made, [MIDDLES[method](each) for each in (x[shop == "a"], x[shop == "b"], x, x, x)])


def test_text_by_category(project):
    fitted = project.fit("columns: {x: [impute: {by: shop}]}", "x,shop\np,1\n,1\nq,2\nq,2\n,2.0\n,3\n")
    assert fitted.train["x"].to_list() == list("ppqqqq")


def test_the_median_of_text_is_refused(project):
    assert '"red"' in project.fit("columns: {x: [impute: median]}", "x\nred\nblue\n", status=1).stderr
