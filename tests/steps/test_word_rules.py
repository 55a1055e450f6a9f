"""`stop_words`, `stem` and `lemmatize` give the same results whichever libraries are installed, or stop."""

import json

import pytest
import simplemma
import Stemmer
import stopwordsiso

from prepcli.steps.text import words
from prepcli.steps.text.word_lists import FUNCTION_WORDS, negations
from tests.steps.texts import apply, error_of_damaged, fit


def test_every_language_of_stopwords_iso_has_a_short_list_without_negations():
    assert set(FUNCTION_WORDS) >= set(stopwordsiso.langs())
    for language, text in FUNCTION_WORDS.items():
        assert 10 < len(text.split()) < 150
        assert [word for word in text.split() if negations(language).fullmatch(word)] == []
        words.StopWords(language=language, words=tuple(text.split()))  # Refuses what is not one word.


def test_a_language_without_a_stemmer_has_probe_words_too(project, monkeypatch):
    assert len(fit(project, "lemmatize: gv", ["thieyn"]).learned("lemmatize")["probes"]) == 12
    monkeypatch.setattr(simplemma, "lemmatize", lambda word, language: word)
    assert "install simplemma==" in apply(project, ["thieyn"], status=2).stderr


def test_apply_takes_the_stop_words_from_the_state(project, monkeypatch):
    saved = fit(project, "stop_words: {words: [Cat], keep: [of]}", ["a"]).learned("stop_words")["words"]
    assert {"the", "cat"} <= set(saved)
    assert "of" not in saved
    monkeypatch.setitem(FUNCTION_WORDS, "en", "dog")
    assert apply(project, ["the cat of a dog"]).table["t"].to_list() == ["of dog"]


def test_they_run_in_prepare_and_before_a_row_step(project):
    steps = "".join(f"  - {name}: {{columns: t}}\n" for name in ("stop_words", "lemmatize", "stem"))
    recipe = f"prepare:\n{steps}  - filter: t <> 'cat'\nsplit: {{test: 0.25, validation: 0}}"
    table = {"k": range(40), "t": ["the cats", "the mice were running"] * 20}
    fitted = project.fit(recipe, table, "--folds", "2")
    assert fitted.train["t"].to_list() == ["mous run"] * 15
    assert project.apply(table).table["t"].to_list() == ["cat", "mous run"] * 20


def change_stemmer(monkeypatch, change):
    real = Stemmer.Stemmer

    class Changed:
        def __init__(self, *arguments):
            self.stemWords = lambda given: list(map(change, given, real(*arguments).stemWords(given)))

    monkeypatch.setattr(Stemmer, "Stemmer", Changed)
    words.Stem.checksum.cache_clear()


@pytest.fixture(autouse=True)
def forget_checksums():
    yield
    words.Stem.checksum.cache_clear()


def test_another_stemmer_stops_apply_but_not_explain_or_invert(project, monkeypatch):
    project.fit("columns: {t: [stem], x: [scale]}", "t,x\ncats,1\ndogs,3\n")
    change_stemmer(monkeypatch, lambda word, stem: "ad" if word == "added" else stem)
    stopped = project.apply("t,x\ncats,1\n", status=2)
    assert '"added" becomes "ad", not "add"' in stopped.stderr
    assert "install PyStemmer==" in stopped.stderr
    assert not stopped.out.exists()
    assert "running: run" in project.run("explain", "fitted/state.json").stdout
    assert project.invert("t,x\ncat,1\n").table.rows() == [("cat", 3)]


def test_a_rule_that_no_probe_word_shows_stops_apply_too(project, monkeypatch):
    fit(project, "stem: da", ["huse"])
    change_stemmer(monkeypatch, lambda word, stem: stem + "x" if word.endswith("'s") else stem)
    assert 'its rules for "da" have changed' in apply(project, ["huse"], status=2).stderr


def test_another_lemmatizer_stops_apply(project, monkeypatch):
    fit(project, "lemmatize", ["cats"])
    monkeypatch.setattr(simplemma, "lemmatize", lambda word, language: word)
    assert "install simplemma==" in apply(project, ["cats"], status=2).stderr


def test_a_dictionary_of_another_size_stops_apply(project):
    size = fit(project, "lemmatize", ["cats"]).learned("lemmatize")["checksum"]
    assert "have changed" in error_of_damaged(project, checksum=size + 1)


def test_another_version_with_the_same_results_goes_on(project):
    state = fit(project, "stem", ["cats"]).state
    state["steps"][0]["learned"]["version"] = "0.1"
    project.write("fitted/state.json", json.dumps(state))
    assert apply(project, ["dogs"]).table["t"].to_list() == ["dog"]


@pytest.mark.parametrize(("step", "damage"), [("stop_words", {"words": [1]}), ("stem", {"probes": []})])
def test_a_damaged_state(project, step, damage):
    fit(project, step, ["cats"])
    assert "damaged" in error_of_damaged(project, **damage)
