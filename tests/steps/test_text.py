"""The steps from text to text, to the parts of links, and to counts."""

import pytest

from tests.steps.texts import apply, fit

SCRIPTS = ["पानी ठंडा", "น้ำเย็น", "東京タワー", "한국어", "שָׁלוֹם", "مَرْحَبًا", "می\u200cخواهم", "йод", "தமிழ்"]
EMOJI = ["👍🏽", "👩\u200d💻", "❤️", "🇳🇴"]
REWRITES = ["clean_text", "regex_replace: zzz", "stop_words", "stem", "lemmatize"]


@pytest.mark.parametrize(
    ("step", "pairs"),
    [
        (
            "clean_text",
            {
                "Read THIS,  now: https://example.com/a-b café!": "read this now café",
                '<a href="http://x.org/a">Tom</a>&amp;Jerry<br/>caf&eacute; &#x41;': "tom jerry café a",
                "<!DOCTYPE html><SCRIPT>if (a<b) go()</script>one<!-- <b>x</b> -->two": "one two",
                "1 < 2 and 3 > 2, $5 + 5€": "1 2 and 3 2 5 5",
                "zero\u200bwidth\x07 soft\xadhyphen a\u200db\t\r\nend\xa0x": "zerowidth softhyphen ab end x",
                "see WWW.example.com/x or <https://example.com>": "see or",
                "見てhttps://example.com/aください。": "見て ください",
                "Cafe\u0301 ΟΔΟΣ": "café οδος",
                "?!": None,
            },
        ),
        ("clean_text", {text: text for text in SCRIPTS + EMOJI}),
        ("clean_text: [accents]", {text: text for text in SCRIPTS + EMOJI}),
        ("clean_text: [accents, digits]", {"Việt Ångström, άλφα R2D2 ٣": "viet angstrom, αλφα r d"}),
        ("clean_text: {remove: [], lower: false}", {"<b>A,</b>   http://x.y\x00": "<b>A,</b> http://x.y"}),
        ("regex_replace: '[0-9]+'", {"a1b22 3": "ab", "42": None, "none": "none"}),
        (r"regex_replace: {pattern: '(\w+)@(?P<at>\w+)', with: '${at}:$1x\1 $0'}", {"a@b": "b:axa a@b"}),
        (r"regex_replace: {pattern: USD, with: '$$ $ \\ $0'}", {"5USD": "5$ $ \\ USD"}),
        ("regex_replace: {pattern: '(?i)a|b', with: '-'}", {"AbB c": "--- c"}),
        (
            "stop_words",
            {
                "The cat is on THE mat": "cat mat",
                "don’t bark, it’s the dog": "don’t bark, dog",
                "of it": None,
            },
        ),
        ("stop_words: {words: [Cat, not], keep: [A]}", {"the cat is not a dog": "a dog"}),
        (
            "stop_words",
            {
                "It was neither cheap nor good, but nobody cared": "neither cheap nor good, but nobody cared",
                "I cannot work without it": "cannot work without",
                "we can t and it isn t": "can t isn t",
            },
        ),
        ("stop_words: de", {"das ist nicht gut": "nicht gut", "ich habe kein Geld": "kein Geld"}),
        ("stop_words: fr", {"ce n'est pas bon": "n'est pas bon", "il ne mange jamais": "ne mange jamais"}),
        ("stop_words: es", {"no es bueno ni barato": "no bueno ni barato"}),
        ("stop_words: pt", {"não é bom no verão": "não bom verão"}),
        ("stop_words: ru", {"это не хорошо": "не хорошо"}),
        ("stop_words: zh", {"这 不 是 好 的": "不 好"}),
        ("stop_words: {language: none, words: [cat]}", {"the cat/cats": "the /cats"}),
        ("stop_words: de", {"der Hund und die Katze": "Hund Katze"}),
        ("stop_words: hi", {"पानी और दूध": "पानी दूध"}),
        ("stem", {"Running,  runs\nponies!": "run,  run\nponi!", "John’s caresses 👍🏽": "john caress 👍🏽"}),
        ("stem", {text: text for text in SCRIPTS + EMOJI}),
        ("stem: ru", {"книгами книги": "книг книг"}),
        ("lemmatize", {"mice were running, 42 geese": "mouse be run, 42 goose"}),
        ("lemmatize", {"it isn’t good": "it isn’t good", "we didn't, they were": "we didn't, they be"}),
        ("lemmatize: {keep_negations: false}", {"it isn't good": "it be good"}),
        ("lemmatize: cs", {"nemám knihy": "nemám kniha"}),
        ("lemmatize: de", {"Häuser gingen": "Haus gehen"}),
    ],
)
def test_rewriting(project, step, pairs):
    fitted = fit(project, step, [*pairs, None])
    assert fitted.train["t"].to_list() == [*pairs.values(), None]
    assert fitted.count("blanked") == list(pairs.values()).count(None)
    assert fitted.count("replaced") == sum(new not in (old, None) for old, new in pairs.items())


@pytest.mark.parametrize("step", [*REWRITES, "url_parts", "text_stats", "hash: 2"])
def test_nothing_but_missing_values_gives_missing_values_and_no_rows_give_none(project, step):
    made = fit(project, step, [None, " "]).train.drop("k")
    assert set(made.null_count().row(0)) == {2}
    assert apply(project, []).table.drop("k").schema == made.schema


@pytest.mark.parametrize("step", REWRITES)
def test_very_long_values_and_values_without_words(project, step):
    cells = ["cat " * 600_000 + "dog", "x" * 100_000, "dog"]
    assert fit(project, step, cells).train["t"].to_list() == cells
    assert apply(project, ["😀"]).table["t"].to_list() == ["😀"]


def test_every_listed_language_has_a_stemmer():
    from Stemmer import Stemmer

    from prepcli.steps.text.word_lists import PROBE_WORDS

    assert {Stemmer(code).stemWord("7") for code in PROBE_WORDS} == {"7"}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("regex_replace: '('", "cannot be read"),
        ("regex_replace: {pattern: '(a)', with: $2}", "no such group"),
        ("stem: english", "try ar, ca"),
        ("lemmatize: xx", "no language"),
        ("stop_words: none", "give `words`"),
        ("stop_words: {words: [new york]}", "not one word"),
        ("url_parts: [path, path]", "twice"),
        ("text_stats: [words, words]", "twice"),
    ],
)
def test_mistakes(project, step, words):
    assert words in fit(project, step, ["a"], status=2).stderr


def test_url_parts(project):
    links = {
        "HTTPS://me:pw@WWW.Example.co.uk:8080/a/B?q=1#top": (
            *("example.co.uk", "www.example.co.uk", "uk", "https"),
            *(8080, "/a/B", "q=1", "top"),
        ),
        "blog.example.com/x": ("blog.example.com", "blog.example.com", "com", None, None, "/x", None, None),
        "http://10.0.0.1?": ("10.0.0.1", "10.0.0.1", None, "http", None, None, None, None),
        "http://[::1]:80/": ("::1", "::1", None, "http", 80, "/", None, None),
        "//пример.рф": ("пример.рф", "пример.рф", "рф", None, None, None, None, None),
        **dict.fromkeys(["call us", "3.14", "me@example.com", "http://", None], (None,) * 8),
    }
    fitted = fit(project, "url_parts: [domain, host, tld, scheme, port, path, query, fragment]", list(links))
    assert fitted.train.drop("k").rows() == list(links.values())
    assert fitted.count("not matched") == 4


def test_text_stats(project):
    step = "text_stats: [characters, words, lines, digits, capitals, punctuation, links]"
    made = fit(project, step, ["Hi,  É2!\r\nwww.a.b", "cafe\u0301 👍🏽", None]).train.drop("k")
    assert made.columns[:2] == ["t_characters", "t_words"]
    assert made.rows() == [(17, 3, 2, 1, 2, 4, 1), (7, 2, 1, 0, 0, 0, 0), (None,) * 7]
