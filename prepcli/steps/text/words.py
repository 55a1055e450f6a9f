"""Text changed word by word. What stands between the words stays."""

from collections.abc import Callable, Collection
from functools import cache

import polars as pl

from prepcli.core.arrays import blanked, mask
from prepcli.core.words import quoted
from prepcli.steps.options import require
from prepcli.steps.text.rewriting import Rewrite
from prepcli.steps.text.tokens import WORD_REST, WORD_START, runs

_WORD = rf"{WORD_START}{WORD_REST}*(?:['’\x{{200c}}\x{{200d}}]{WORD_REST}+)*"
_LONGEST_WORD = 100  # Beyond it lie keys and encoded data, on which a lemmatizer is slow.
# Snowball takes these codes, but lists only its own names for them.
_STEMMED = (
    "ar ca cs da de el en eo es et eu fa fi fr ga hi hu hy id it lt ne nl no pl pt ro ru sr st sv ta tr yi"
)


class _WordByWord(Rewrite, frozen=True):
    def changed(self, words: pl.Series) -> pl.Series:
        """Of distinct words. A gap takes the word out."""
        raise NotImplementedError

    def rewritten(self, text: pl.Series) -> pl.Series:
        # Splitting at spaces is far faster than a pattern, which then has only distinct chunks to search.
        return pl.concat([_joined(run.str.split(" "), self._chunks, " ") for _, run in runs(text, "word")])

    def _chunks(self, chunks: pl.Series) -> pl.Series:
        after = _joined(chunks.str.extract_all(f"{_WORD}|[^{WORD_START}]+"), self._pieces, "")
        return blanked(after, mask(after == "") & mask(chunks != ""))

    def _pieces(self, pieces: pl.Series) -> pl.Series:
        is_word = pieces.str.contains(f"^{WORD_START}") & (pieces.str.len_chars() <= _LONGEST_WORD)
        return pieces.clone().scatter(is_word.arg_true(), self.changed(pieces.filter(is_word)))


class StopWords(_WordByWord, frozen=True):
    """Take out a language's commonest words, and any more that `words` lists, in whatever letter case.

    The lists are those of Stopwords ISO, by two-letter code. They are long: the English one has some 1,300
    words, with "not", "good" and "problem" among them, so name those that matter to you in `keep`. With
    `language: none`, only `words` go. Punctuation stays, so put `clean_text` first.
    """

    name = "stop_words"
    example = "columns:\n  last_ticket: [clean_text, stop_words: {words: [hi], keep: ['no', not]}]"

    language: str = "en"
    words: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        from stopwordsiso import langs

        _check_language(self.language, {*langs(), "none"})
        require(self.words or self.language != "none", "with `language: none`, give `words`")
        listed = _folded(pl.Series(self.words + self.keep, dtype=pl.String))
        for odd in listed.filter(~listed.str.contains(f"^{_WORD}$")):
            require(False, f"{quoted(odd)} is not one word", "`regex_replace` takes out phrases and signs")

    def changed(self, words: pl.Series) -> pl.Series:
        return blanked(words, mask(_folded(words).is_in(_stop_list(self).implode())))


class Stem(_WordByWord, frozen=True):
    """Cut each word to its stem, in lower case: "Running" and "runs" become "run".

    The stemmers are Snowball's, by two-letter code. A stem need not be a word; `lemmatize` gives those.
    """

    name = "stem"
    example = "columns:\n  last_ticket: [clean_text, stem, ngrams: 20]"

    language: str = "en"

    def __post_init__(self) -> None:
        _check_language(self.language, _STEMMED.split())

    def changed(self, words: pl.Series) -> pl.Series:
        from Stemmer import Stemmer

        # A stemmer cannot be shared between threads, and its cache is no use on distinct words.
        return pl.Series(Stemmer(self.language, 0).stemWords(_folded(words).to_list()), dtype=pl.String)


class Lemmatize(_WordByWord, frozen=True):
    """Put each word in its dictionary form: "mice" becomes "mouse", and "was" becomes "be".

    The dictionaries are simplemma's, by language code, and set the letter case too. A word is looked up
    without its sentence, so it always gets the same lemma.
    """

    name = "lemmatize"
    example = "columns:\n  last_ticket: [clean_text, lemmatize, ngrams: 20]"

    language: str = "en"

    def __post_init__(self) -> None:
        from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

        _check_language(self.language, SUPPORTED_LANGUAGES)

    def changed(self, words: pl.Series) -> pl.Series:
        from simplemma import lemmatize  # It remembers words from one partition to the next.

        return pl.Series([lemmatize(word, self.language) for word in words.to_list()], dtype=pl.String)


def _joined(lists: pl.Series, change: Callable[[pl.Series], pl.Series], separator: str) -> pl.Series:
    """Changes each distinct item once, and leaves out those that become gaps."""
    before = lists.explode(empty_as_null=False).unique()
    if len(before):
        lists = lists.list.eval(pl.element().replace_strict(before, change(before), return_dtype=pl.String))
    return lists.list.join(separator)


def _folded(words: pl.Series) -> pl.Series:
    return words.str.to_lowercase().str.replace_all("’", "'", literal=True).str.normalize("NFC")


@cache
def _stop_list(step: StopWords) -> pl.Series:
    from stopwordsiso import stopwords

    words = _folded(pl.Series([*stopwords(step.language), *step.words], dtype=pl.String))
    return words.filter(~words.is_in(_folded(pl.Series(step.keep, dtype=pl.String)).implode()))


def _check_language(language: str, known: Collection[str]) -> None:
    require(language in known, f"there is no language {quoted(language)}", f"try {', '.join(sorted(known))}")
