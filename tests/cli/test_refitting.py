"""`diff`, `fit --keep-layout`, and the warning of a refit that changes the layout."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import prepcli

RECIPE = "columns: {c: [label], d: [one_hot], x: [scale]}"
OLD = "c,d,x\nb,p,1\nc,q,3\n"
NEW = "c,d,x\na,p,2\nb,r,4\nc,r,6\n"


def diff(project, status):
    return project.run("diff", "fitted", "next", "--json", status=status).summary


def test_diff_names_what_a_model_would_notice(project):
    project.fit(RECIPE, OLD)
    project.fit(RECIPE, NEW, out="next")
    found = diff(project, 1)
    assert (found["added"], found["dropped"], found["moved"]) == (["d_r"], ["d_q"], [])
    assert found["codes"] == [
        {
            "step": "label",
            "columns": ["c"],
            "renumbered": {"b": [0, 1], "c": [1, 2]},
            "added": ["a"],
            "dropped": [],
        }
    ]
    assert [(v["name"], v["old"], v["new"], v["moved"]) for v in found["values"][:1]] == [("center", 2, 4, 2)]
    shown = project.run("diff", "fitted", "next", status=1).stdout
    assert all(text in shown for text in ("b (0 -> 1)", "added: d_r", "200.0%", "Changed layout"))


def test_other_numbers_and_options_are_the_same_layout(project):
    project.fit("columns: {x: [impute, scale]}", "x\n1\n3\n")
    project.fit("columns: {x: [impute: mean, scale]}", "x\n1\n5\n", out="next")
    found = diff(project, 0)
    assert [(each["option"], each["new"]) for each in found["options"]] == [("method", "mean")]
    assert "Same layout" in project.run("diff", "fitted", "next").stdout


@pytest.mark.parametrize(
    ("table", "key", "expected"),
    [("b,c,a\n2,3,1\n", "moved", ["a"]), ("a,b,c\nx,2,3\n", "retyped", {"a": ["number", "text"]})],
)
def test_order_and_types_are_layout(project, table, key, expected):
    project.fit("", "a,b,c\n1,2,3\n")
    project.fit("", table, out="next")
    assert diff(project, 1)[key] == expected


def test_another_encoding_under_the_same_name_is_a_change(project):
    project.fit("columns: {c: [label]}", OLD)
    project.fit("columns: {c: [frequency]}", OLD, out="next")
    assert diff(project, 1)["codes"][0]["dropped"] == ["b", "c"]


def test_a_component_that_turns_is_a_change(project):
    recipe = "finish: [pca: 1]"
    project.fit(recipe, "a,b\n-11,10\n0,0\n11,-10\n")
    project.fit(recipe, "a,b\n-12,10\n0,0\n12,-10\n", out="next")
    assert {each["name"] for each in diff(project, 0)["values"]} >= {"loadings a", "loadings b"}
    # The largest loading is positive, so nearly the same data flips the sign.
    flipped = "a,b\n-10,11\n0,0\n10,-11\n"
    assert "redefined" in project.fit(recipe, flipped, out="next").summary["warnings"][0]
    assert diff(project, 1)["redefined"] == ["pc1"]
    project.fit(recipe, flipped, "--keep-layout", "fitted", out="next")
    diff(project, 0)


def test_an_autoencoder_that_is_trained_again_is_a_change(project):
    recipe = "finish: [autoencode: 1]"
    for seed, out in enumerate(["fitted", "next"]):
        project.fit(
            recipe, dict(zip("ab", np.random.default_rng(seed).random((2, 30)), strict=True)), out=out
        )
    assert len(diff(project, 1)["redefined"]) == 1
    project.run("diff", "fitted", "fitted")


def test_inputs_that_change_alike_are_one_change(project):
    project.fit("", "a,b\n1.5,2.5\n")
    project.fit("", "a;b\n1,5;2,5\n", out="next")
    found = [
        (each["where"], each["new"]) for each in diff(project, 0)["options"] if each["option"] == "decimal"
    ]
    assert found == [('the inputs "a", "b"', "comma")]


def test_a_value_is_measured_against_its_own_list(project):
    recipe = "columns: {t: [ngrams: {weight: tfidf, min_count: 1}]}"
    project.fit(recipe, "t\nscale up\nscale up\nscale down\n")
    project.fit(recipe, "t\nscale up\nscale down\nscale down\n", out="next")
    rare, common = np.log(4 / 2) + 1, np.log(4 / 3) + 1
    moved = {each["name"]: each["moved"] for each in diff(project, 0)["values"]}
    assert moved == pytest.approx(dict.fromkeys(["idf up", "idf down"], (rare - common) / rare))


def test_many_categories_do_not_hide_another_step(project):
    recipe = "columns: {c: [frequency], x: [scale]}"
    names = [f"n{number}" for number in range(40)]
    project.fit(recipe, {"c": names + names[:20], "x": range(60)})
    project.fit(recipe, {"c": names + names[20:], "x": range(1, 61)}, out="next")
    assert "center" in project.run("diff", "fitted", "next").stdout


def test_a_pack_does_not_differ_from_its_state(project):
    project.write("sizes.csv", "c,size\nb,1\nc,2\n")
    project.fit("prepare: [join: {file: sizes.csv, key: c}]", OLD)
    project.run("pack", "fitted", "-o", "next")
    assert diff(project, 0)["options"] == []


def test_a_kept_layout_has_the_old_codes_and_new_numbers(project):
    project.fit(RECIPE, OLD)
    kept = project.fit(RECIPE, NEW, "--keep-layout", "fitted", out="next")
    x = np.array([2, 4, 6])
    assert kept.train.to_dict(as_series=False) == {
        "c": [-1, 0, 1],
        "d_p": [1, 0, 0],
        "d_q": [0, 0, 0],
        "x": pytest.approx((x - x.mean()) / x.std()),
    }
    assert [text[:36] for text in kept.summary["warnings"]] == [
        '1 train row has a category of "c" th',
        '2 train rows have a category of "d" ',
    ]
    assert diff(project, 0)["same_layout"]


def test_the_file_may_have_another_order_and_more_columns(project):
    project.fit(RECIPE, OLD)
    kept = project.fit(RECIPE, "x,more,d,c\n1,z,p,b\n5,z,q,c\n", "--keep-layout", "fitted")
    assert kept.train.rows() == [(0, 1, 0, -1), (1, 0, 1, 1)]


def test_a_text_column_of_digits_stays_text(project):
    project.fit("", "code\nA1\n7\n")
    assert project.fit("", "code\n8\n7\n", "--keep-layout", "fitted").state["outputs"] == {"code": "text"}


def test_terms_are_kept_and_weighted_again():
    recipe = {"split": "none", "columns": {"t": [{"ngrams": {"weight": "tfidf"}}]}}
    old, texts = prepcli.fit(recipe, pl.DataFrame({"t": ["aa bb", "cc"]})), ["aa dd", "aa bb bb", "aa"]
    new = prepcli.fit(recipe, pl.DataFrame({"t": texts}), keep_layout=old.state)
    expected = TfidfVectorizer(vocabulary=["aa", "bb", "cc"]).fit_transform(texts).toarray()
    assert new.train.to_numpy() == pytest.approx(expected)
    assert new.state.manifest.layout_from == old.state.digest


@pytest.mark.parametrize(
    ("recipe", "table", "words"),
    [
        ("columns: {c: [one_hot], d: [one_hot], x: [scale]}", NEW, 'drop "c"'),
        ("columns: {c: [ordinal: [c, b, a]], d: [one_hot], x: [scale]}", NEW, '"c"'),
        (RECIPE, "c,x\na,1\n", '"d"'),
    ],
)
def test_a_layout_that_cannot_be_kept_stops_the_fit(project, recipe, table, words):
    before = project.fit(RECIPE, OLD).state
    failed = project.fit(recipe, table, "--keep-layout", "fitted", status=1)
    assert words in failed.stderr
    assert failed.state == before


def test_a_list_in_the_recipe_is_not_overruled(project):
    project.fit("columns: {c: [ordinal: [b, c]]}", OLD)
    failed = project.fit("columns: {c: [ordinal: [c, b]]}", OLD, "--keep-layout", "fitted", status=1)
    assert "levels" in failed.stderr


def test_a_refit_in_place_says_how_the_layout_changed(project):
    project.fit(RECIPE, OLD)
    assert project.fit(RECIPE, OLD + "b,q,9\n").summary["warnings"] == []
    (text,) = project.fit(RECIPE, NEW).summary["warnings"]
    assert all(words in text for words in ('added ("d_r")', "2 codes renumbered", "--keep-layout"))
