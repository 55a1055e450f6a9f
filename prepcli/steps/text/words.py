"""Steps that change text word by word, and keep what is between the words."""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, ClassVar

import polars as pl

from prepcli.data.arrays import map_unique, mask, set_missing
from prepcli.data.batch import Batch, Context
from prepcli.data.errors import StateError
from prepcli.data.messages import quoted
from prepcli.data.words import WORD_REST, WORD_START, item_rows, text_chunks
from prepcli.stats.aggregation import Fitting, Params
from prepcli.steps.base import Traits, Values, require
from prepcli.steps.text.strings import TextRewrite
from prepcli.steps.text.word_lists import FUNCTION_WORDS, PROBE_WORDS, negations

_WORD = rf"{WORD_START}{WORD_REST}*(?:['’\x{{200c}}\x{{200d}}]{WORD_REST}+)*"
_LONGEST_WORD = 100  # Beyond it lie keys and encoded data, on which a lemmatizer is slow.


class WordList(Params, frozen=True):
    words: list[str]


class Fingerprint(Params, frozen=True):
    """How a library behaved at fit. In a state of format 1 nothing was recorded, so there are no probes."""

    probes: dict[str, str]  # Each probe word's result.
    checksum: int | None = None
    version: str | None = None  # For the error message alone: another version may give the same results.


class _WordByWord(TextRewrite, frozen=True):
    traits = Traits(fixed=True, keeps_role=True, preserves_units=True)

    def map_words(self, params: Any, words: pl.Series) -> pl.Series:
        """Change distinct words. A null removes the word."""
        raise NotImplementedError

    def rewritten(self, params: Any, text: pl.Series) -> pl.Series:
        # Splitting at spaces is far faster than a pattern, which then has only distinct chunks to search.
        change = partial(self._chunks, params)
        return pl.concat(
            [_map_and_join(run.str.split(" "), change, " ") for _, run in text_chunks(text, "word")]
        )

    def _chunks(self, params: Any, chunks: pl.Series) -> pl.Series:
        pieces = chunks.str.extract_all(f"{_WORD}|[^{WORD_START}]+")
        after = _map_and_join(pieces, partial(self._pieces, params), "")
        return set_missing(after, mask(after == "") & mask(chunks != ""))

    def _pieces(self, params: Any, pieces: pl.Series) -> pl.Series:
        is_word = pieces.str.contains(f"^{WORD_START}") & (pieces.str.len_chars() <= _LONGEST_WORD)
        return pieces.clone().scatter(is_word.arg_true(), self.map_words(params, pieces.filter(is_word)))


class StopWords(_WordByWord, frozen=True):
    """Remove stop words: a language's function words, and any more in `words`, in any letter case.

    Each language, by two-letter code, has a short list of articles, pronouns, conjunctions, prepositions and
    auxiliary verbs. No list has a negation, so "this is not good" becomes "not good". The words in `keep`
    stay. With `language: none`, only `words` are removed. The state saves the whole list, and `explain` shows
    it. Spaces and punctuation separate words; punctuation stays, so put `clean_text` first.
    """

    example = (
        "columns:\n  last_ticket: [clean_text, stop_words: {words: [please, thanks], keep: [how, where]}]"
    )

    language: str = "en"
    words: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_language(self.language, {*FUNCTION_WORDS, "none"})
        require(self.words or self.language != "none", "with `language: none`, give `words`")
        listed = _folded(self.words + self.keep)
        for odd in listed.filter(~listed.str.contains(f"^{_WORD}$")):
            require(False, f"{quoted(odd)} is not one word", "`regex_replace` takes out phrases and signs")

    def fit(self, context: Context) -> Fitting[WordList]:
        yield from ()
        return self.word_list(FUNCTION_WORDS.get(self.language, "").split())

    def word_list(self, base: Iterable[str]) -> WordList:
        """The words to remove: `base` less its negations, with `words`, and less `keep`."""
        standard, extra, kept = (set(_folded(list(each))) for each in (base, self.words, self.keep))
        negation = negations(self.language)
        standard = {word for word in standard if not negation.fullmatch(word)}
        return WordList(sorted((standard | extra) - kept))

    def map_words(self, params: WordList, words: pl.Series) -> pl.Series:
        return set_missing(words, mask(_folded(words).is_in(_folded(params.words).implode())))


class _LibraryNormalizer(_WordByWord, frozen=True):
    """Changes words by a library's rules, and stops if the installed rules are not those of the fit."""

    library: ClassVar[str]  # The name of its distribution.

    language: str = "en"

    def normalize_words(self, words: list[str]) -> list[str]:
        raise NotImplementedError

    def checksum(self, *words: str) -> int:
        """A number that changes with far more of the rules than the probe words exercise."""
        raise NotImplementedError

    def probe_words(self) -> list[str]:
        return PROBE_WORDS.get(self.language, "").split()

    def fit(self, context: Context) -> Fitting[Fingerprint]:
        from importlib.metadata import version

        yield from ()
        words = self.probe_words()
        probes = dict(zip(words, self.normalize_words(words), strict=True))
        return Fingerprint(probes, self.checksum(*words), version(self.library))

    def transform(self, params: Fingerprint, batch: Batch) -> list[Values]:
        if difference := self._difference(params):  # In each batch, as a worker has libraries of its own.
            raise StateError(
                f"{self.name}: the installed {self.library} differs from that of the fit: {difference}",
                hint=f"install {self.library}=={params.version}, or fit again and retrain the model",
            )
        return super().transform(params, batch)

    def _difference(self, saved: Fingerprint) -> str | None:
        words = list(saved.probes)
        for word, found in zip(words, self.normalize_words(words), strict=True):
            if found != saved.probes[word]:
                return f"{quoted(word)} becomes {quoted(found)}, not {quoted(saved.probes[word])}"
        if saved.checksum is not None and saved.checksum != self.checksum(*words):
            return f"its rules for {quoted(self.language)} have changed"
        return None


class Stem(_LibraryNormalizer, frozen=True):
    """Cut each word to its stem, in lower case: "Running" and "runs" become "run".

    The stemmers are Snowball's, by two-letter code. A stem need not be a word; `lemmatize` gives those. The
    state saves the stems of some probe words and a checksum of thousands more, and `apply` stops if the
    installed PyStemmer gives others.
    """

    example = "columns:\n  last_ticket: [clean_text, stem, ngrams: 20]"
    library = "PyStemmer"

    def __post_init__(self) -> None:
        _check_language(self.language, PROBE_WORDS)

    def normalize_words(self, words: list[str]) -> list[str]:
        from Stemmer import Stemmer

        # A stemmer cannot be shared between threads, and its cache is no use on distinct words.
        stems: list[str] = Stemmer(self.language, 0).stemWords(words)
        return stems

    @cache  # noqa: B019
    def checksum(self, *words: str) -> int:
        """Checksum the stems of each word with every ending of up to two letters. States depend on it."""
        letters = ["", *sorted({"'", *"".join(words).lower()})]
        variants = [word.lower() + one + two for word in words for one in letters for two in letters]
        return zlib.crc32(" ".join(self.normalize_words(variants)).encode())

    def map_words(self, params: Fingerprint, words: pl.Series) -> pl.Series:
        return pl.Series(self.normalize_words(_folded(words).to_list()), dtype=pl.String)


class Lemmatize(_LibraryNormalizer, frozen=True):
    """Replace each word with its lemma: "mice" becomes "mouse", and "was" becomes "be".

    The dictionaries are simplemma's, by language code, and set the letter case too. A word is looked up
    without its sentence, so it always gets the same lemma. With `keep_negations`, a negation such as "isn't"
    stays as it is where its lemma, "be", would say the opposite. The state saves the lemmas of some probe
    words and the size of the dictionary, and `apply` stops if the installed simplemma differs in those.
    """

    example = "columns:\n  last_ticket: [clean_text, lemmatize, ngrams: 20]"
    library = "simplemma"

    keep_negations: bool = True

    def __post_init__(self) -> None:
        from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

        _check_language(self.language, SUPPORTED_LANGUAGES)

    def normalize_words(self, words: list[str]) -> list[str]:
        from simplemma import lemmatize  # It remembers words from one partition to the next.

        return [lemmatize(word, self.language) for word in words]

    def checksum(self, *words: str) -> int:
        return len(self._dictionary())

    def probe_words(self) -> list[str]:
        dictionary = self._dictionary()
        return [*super().probe_words(), *islice(dictionary, 0, None, len(dictionary) // 12 + 1)]

    def _dictionary(self) -> Mapping[str, str]:
        from simplemma.strategies import DEFAULT_DICTIONARY_FACTORY

        return DEFAULT_DICTIONARY_FACTORY.get_dictionary(self.language)

    def map_words(self, params: Fingerprint, words: pl.Series) -> pl.Series:
        lemmas = pl.Series(self.normalize_words(words.to_list()), dtype=pl.String)
        if not self.keep_negations:
            return lemmas
        is_negation = negations(self.language).fullmatch
        lost = [
            bool(word != lemma and is_negation(word) and not is_negation(lemma))
            for word, lemma in zip(_folded(words), _folded(lemmas), strict=True)
        ]
        return words.zip_with(pl.Series(lost, dtype=pl.Boolean), lemmas)


def _map_and_join(lists: pl.Series, change: Callable[[pl.Series], pl.Series], separator: str) -> pl.Series:
    """Change each distinct item once, and join each list without the items that became null."""
    items = lists.explode(empty_as_null=True)
    rows = pl.Series(item_rows(lists.list.len().clip(1))).set_sorted()
    found = pl.LazyFrame({"row": rows, "item": map_unique(items, change) if items.count() else items})
    grouped = found.group_by("row", maintain_order=True).agg("item").collect(engine="in-memory")
    return grouped["item"].list.join(separator)


def _folded(words: pl.Series | Sequence[str]) -> pl.Series:
    lower = pl.Series(words, dtype=pl.String).str.to_lowercase()
    return lower.str.replace_all("’", "'", literal=True).str.normalize("NFC")


def _check_language(language: str, known: Collection[str]) -> None:
    require(language in known, f"there is no language {quoted(language)}", f"try {', '.join(sorted(known))}")
