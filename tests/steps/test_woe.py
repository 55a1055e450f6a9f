from math import log

import numpy as np
import pytest

PLAIN = "target: y\ncolumns: {c: [woe: {cross_fit: false}]}"
TABLE = {"c": [*"aaaabbb", None, None], "y": [1, 1, 1, 0, 0, 0, 0, 1, 0]}


def weight(events, others):
    return log(((events + 0.5) / 4) / ((others + 0.5) / 5))


def test_worked_values(project):
    fitted = project.fit(PLAIN, TABLE)
    assert fitted.train["c"][0] == pytest.approx(weight(3, 1))
    applied = project.apply({"c": ["a", "b", None, "new"], "k": range(4)})
    assert applied.table["c"].to_list() == pytest.approx([weight(3, 1), weight(0, 3), weight(1, 1), 0])
    assert (applied.count("unseen"), applied.count("filled")) == (1, 1)
    parts = [((e + 0.5) / 4 - (o + 0.5) / 5) * weight(e, o) for e, o in [(3, 1), (0, 3), (1, 1)]]
    assert fitted.learned("woe")["iv"] == pytest.approx(sum(parts))


def test_a_missing_value_gives_0_if_train_had_none(project):
    project.fit(PLAIN, {"c": list("aab"), "y": [1, 1, 0]})
    assert project.apply({"c": [None], "k": [1]}).table["c"].to_list() == [0]


def test_training_rows_get_the_weights_of_the_other_folds(project):
    table = {
        "c": list("aaabaaab"),
        "g": list("ppppqqqq"),
        "y": [1, 1, 0, 0, 1, 0, 0, 1],
        "part": ["train"] * 8,
    }
    text = "target: y\ngroup: g\nsplit: {column: part}\ncolumns: {c: [woe: {folds: 2}]}"
    wanted = [log(1.5 / 2.5)] * 3 + [log(1.5 / 0.5)] + [log(2.5 / 1.5)] * 3 + [log(0.5 / 1.5)]
    assert project.fit(text, table).train["c"].to_list() == pytest.approx(wanted)


def test_a_category_for_each_row_does_not_leak(project):
    table = {"c": np.arange(200), "y": np.arange(200) % 2}
    fitted = project.fit("target: y\ncolumns: {c: [woe]}", table)
    assert set(fitted.train["c"]) == {0}
    assert "put `bin` first" in fitted.stdout


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        (list("abca"), "train has 3 classes"),
        (list("aaaa"), "train has 1 class"),
        ([0.5, 1.2, 3, 4], "it is a number"),
    ],
)
def test_the_target_must_have_two_classes(project, target, problem):
    failed = project.fit(PLAIN, {"c": list("aabb"), "y": target}, status=1)
    assert f"must have two classes, but {problem}" in " ".join(failed.stderr.split())
