import pytest

from tests.steps.one_column import chain


@pytest.mark.parametrize(
    ("steps", "train", "new", "wanted"),
    [
        ("rare: 2", "a|a|b|", "a|b|z|", {"x": "a|other|other|"}),
        ("rare: {min_share: 0.3}", "a|a|a|b|b|c|c|c|c|c", "a|b|c", {"x": "a|other|c"}),
        ("rare: {top: 2}", "c|b|a|d|d", "a|b|d", {"x": "a|other|d"}),
        ("rare: {min_count: 2, levels: [a, c], other: rest}", "a|a|b|b|c", "a|b|c", {"x": "a|rest|rest"}),
        ("rare: 2, one_hot", "other|other|a|a|b", "b|other", {"x_a": "0|0", "x_other": "1|1"}),
        ("rare: 2, label", "10|10|9|9|1", "9|10|1", {"x": "0|1|2"}),
        ("replace: {a: b, b: a, c: null}", "a|b|c|d|", None, {"x": "b|a||d|"}),
        ("replace: {1: 10}, scale: maxabs", "1.0|5", None, {"x": "1|0.5"}),
        ("replace: {no: NO, 010: 1.10}", "no|010|10", None, {"x": "NO|1.10|10"}),
        ("one_hot", "10|9|2.50", "9.0", {"x_2.5": "0", "x_9": "1", "x_10": "0"}),
        ("one_hot", "a|", "a||z", {"x_a": "1|0|0", "x_missing": "0|1|0"}),
        ("one_hot", "missing|", "missing|", {"x_missing": "1|0", "x_missing_2": "0|1"}),
        ("one_hot", "<5|[5", "<5", {"x__5": "1", "x__5_2": "0"}),
        ("one_hot", "Red|blue", "RED| blue ", {"x_Red": "1|0", "x_blue": "0|1"}),
        ("one_hot", "ab|AB", "Ab|ab", {"x_AB": "0|0", "x_ab": "0|1"}),
        ("one_hot: first", "a|b|c", "a|c", {"x_b": "0|0", "x_c": "0|1"}),
        ("one_hot: binary", "a|b", "a|b", {"x_b": "0|1"}),
        ("one_hot: binary", "a|b|c", "a", {"x_a": "1", "x_b": "0", "x_c": "0"}),
        ("one_hot: {levels: [z, a]}", "a|b", "z|b", {"x_z": "1|0", "x_a": "0|0"}),
        ("ordinal: [3, 1, 2]", "1.0|2|3|", None, {"x": "1|2|0|"}),
        ("ordinal: [None, low]", "low|None", "None", {"x": "0"}),
        ("ordinal: {levels: [a], unseen: code}", "a|z", None, {"x": "0|-1"}),
        ("ordinal: {levels: [a], unseen: missing}", "a|z", None, {"x": "0|"}),
        ("label", "10|9|-1", "-1|9|10|7|", {"x": "0|1|2|-1|"}),
        ("label", "25 Sep 2014|01 Oct 2014", None, {"x": "0|1"}),
        ("label: missing", "b|a", "b|z", {"x": "1|"}),
        (r"extract: '(\d+)'", "a12b3|none|", None, {"x": "12||"}),
        (r"extract: '\d+', scale", "a1|b3", None, {"x": "-1|1"}),
        (r"extract: '(?P<deck>[A-Z])(?P<room>\d+)?'", "C85|D", None, {"deck": "C|D", "room": "85|"}),
        (r"extract: '^(\d\d)'", "00501|12345", None, {"x": "00|12"}),
    ],
)
def test_one_column(project, steps, train, new, wanted):
    assert chain(project, steps, train, new) == list(wanted.items())


@pytest.mark.parametrize("step", ["one_hot: {unseen: stop}", "label: stop", "ordinal: [a, b]"])
def test_an_unseen_category_can_stop_the_run(project, step):
    project.fit(f"columns: {{x: [{step}]}}", "x\na\nb\n")
    assert '"zebra"' in project.apply("x\na\nzebra\n", status=1).stderr


def test_too_many_categories(project):
    error = project.fit("columns: {x: [one_hot: {max_levels: 2}]}", "x\na\nb\nc\n", status=1).stderr
    assert "max_levels" in error
    assert "rare" in error


def test_dropping_the_only_category_gets_a_notice(project):
    assert "no column" in project.fit("columns: {x: [one_hot: first]}", "k,x\n1,a\n").summary["notices"][0]


def test_case_variants_by_letter_case_get_a_warning(project):
    assert "Red" in project.fit("columns: {x: [one_hot]}", "x\nred\nRed\n").summary["warnings"][0]


@pytest.mark.parametrize(
    ("step", "scores", "wanted"),
    [
        ("one_hot", "x_a,x_b,x_c\n0.2,0.5,0.3\n0.4,0.2,0.4\n", ["b", "a"]),
        ("one_hot", "x_a,x_b,x_c\n-3,-1,-2\n0,0,0\n", ["b", None]),
        ("one_hot: first", "x_b,x_c\n0.1,0.2\n0.1,0.8\n", ["a", "c"]),
        ("ordinal: [c, b, a]", "x\n0.2\n1.7\n", ["c", "a"]),
        ("label", "x\n2.0\n-1\n", ["c", None]),
    ],
)
def test_inverting_predictions(project, step, scores, wanted):
    project.fit(f"columns: {{x: [{step}]}}", "x\na\nb\nc\n")
    assert project.invert(scores).table["x"].to_list() == wanted


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [("ordinal: [None, low]", 0), ("impute, ordinal: [None, low]", 0), ("replace: {None: '7'}", 7)],
)
def test_a_marker_that_a_step_names_is_a_category_even_if_train_never_had_it(project, steps, wanted):
    project.fit(f"columns: {{q: [{steps}]}}", "k,q\n1,low\n")
    assert project.apply("k,q\n2,None\n").table["q"].to_list() == [wanted]
