import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from prepcli.api import Options
from tests.steps.one_column import chain
from tests.support import Project


def recipe(options, then=""):
    return f"target: y\ncolumns:\n  x: [bin: {{method: tree, {options}}}{then}]"


def wavy(seed, direction=1, rows=1500):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 60, rows)
    return x, direction * x / 25 + np.sin(x / 4) + rng.normal(0, 1, rows)


@pytest.mark.parametrize("classes", [2, 3, None])
def test_the_edges_are_a_decision_trees(project, classes):
    x, y = wavy(0)
    y = np.digitize(y, [1, 2][: classes - 1]) if classes else y
    tree = DecisionTreeClassifier(criterion="entropy") if classes else DecisionTreeRegressor()
    tree.set_params(max_leaf_nodes=7, min_samples_leaf=0.04).fit(x[:, None], y)
    wanted = np.ceil(np.sort(tree.tree_.threshold[tree.tree_.feature == 0]))
    task = "classes" if classes else "number"
    fitted = project.fit(f"task: {task}\n" + recipe("bins: 7, min_share: 0.04"), {"x": x, "y": y})
    assert fitted.learned("bin")["edges"] == wanted.tolist()


@pytest.mark.parametrize(("seed", "direction"), [(1, 1), (2, -1), (3, 1)])
def test_monotonic_bins_give_monotonic_weights(project, seed, direction):
    x, y = wavy(seed, direction)
    options = "monotonic: auto, bins: 30, min_share: 0.005"
    fitted = project.fit(recipe(options, ", woe: false"), {"x": x, "y": y > np.median(y)})
    weights = list(fitted.learned("woe")["levels"].values())
    assert len(weights) > 3
    assert (np.diff(weights) * direction > 0).all()


def test_the_wrong_direction_leaves_one_bin(project):
    fitted = project.fit(recipe("monotonic: decreasing"), {"x": range(40), "y": [0] * 20 + [1] * 20})
    assert set(fitted.train["x"]) == {0}
    assert "there is one bin" in fitted.stdout
    assert project.apply({"x": [3, None, 99]}).table["x"].to_list() == [0, None, 0]


def test_a_common_value_can_be_split_from_those_just_above_it(project):
    x = np.append(np.zeros(900), np.linspace(0.001, 1, 100))
    assert project.fit(recipe("bins: 2"), {"x": x, "y": x > 0}).learned("bin")["edges"] == [0.001]


def test_special_values_and_missing_targets_do_not_move_the_edges(project):
    x, y = [1, 2, 3, 4, -9, -9, -8, 2.5], [0, 0, 1, 1, 1, 1, 0, None]
    fitted = project.fit(recipe("special: [-9, -8]"), {"x": x, "y": y})
    assert fitted.learned("bin") == {"edges": [3], "range": [1, 4]}
    applied = project.apply({"x": [-8, -9, 2, 3, -7]})
    assert applied.table["x"].to_list() == [3, 2, 0, 1, 0]
    assert applied.count("clipped") == 1


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("bins: 2", "0|0|1|1|2|"),
        ("bins: 2, method: uniform", "0|0|1|1|2|"),
        ("bins: 2, method: kmeans", "0|0|1|1|2|"),
        ("edges: [5], labels: [low, high]", "low|low|high|high|999|"),
        ("bins: 2, labels: [low, high, unknown]", "low|low|high|high|unknown|"),
    ],
)
def test_every_method_takes_special_values(project, options, wanted):
    assert chain(project, f"bin: {{{options}, special: 999}}", "1|2|8|9|999|") == [("x", wanted)]


def test_partitions_and_memory_do_not_change_the_edges(tmp_path):
    x, y = wavy(4, rows=3000)
    table = {"x": x + np.random.default_rng(0).random(len(x)), "y": y}
    whole = Project(tmp_path / "whole").fit(recipe("bins: 9"), table)
    cut = Project(tmp_path / "cut", Options(partition_rows=170)).fit(
        recipe("bins: 9"), table, "--memory", "1MB"
    )
    assert len(whole.learned("bin")["edges"]) == 8
    assert cut.learned("bin") == whole.learned("bin")


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("columns: {x: [bin: {method: tree}]}", 2, "needs a `target`"),
        ("columns: {x: [bin: {monotonic: auto}]}", 2, "need `method: tree`"),
        ("columns: {x: [bin: {special: [1, 1]}]}", 2, "listed twice"),
        (recipe("monotonic: auto"), 1, "has 3 classes"),
    ],
)
def test_mistakes(project, text, status, message):
    failed = project.fit(text, {"x": [1, 2, 3], "y": list("abc")}, status=status)
    assert message in failed.stderr
