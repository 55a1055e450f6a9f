"""Converts a state of format 1 to format 2, so that the engine reads one format.

Whatever format 1 left implicit is written as an explicit value. The conversion works on the JSON document
and leaves the parts that it does not change undecoded, so a large state costs little more than a copy. The
caller validates the result as it does any state.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from prepcli.core.errors import RecipeError

Fields = dict[str, Any]  # Of a JSON object. Each value is `Raw` until a conversion replaces it.


class _Step(msgspec.Struct):
    step: str
    options: Raw = Raw(b"{}")


class _Steps(msgspec.Struct):
    steps: list[_Step]


def migrate(content: bytes) -> bytes:
    """Raises `msgspec.DecodeError` if the document is damaged."""
    document: Fields = msgspec.json.decode(content, type=dict[str, Raw])
    document["format"] = 2
    steps = msgspec.json.decode(content, type=_Steps).steps
    if any(step.step in _STEP_CONVERSIONS for step in steps):
        records = msgspec.json.decode(document["steps"], type=list[Raw])
        document["steps"] = list(map(_converted, steps, records))
    return msgspec.json.encode(document)


def _converted(step: _Step, record: Raw) -> Fields | Raw:
    if step.step not in _STEP_CONVERSIONS:
        return record
    try:
        changes = _STEP_CONVERSIONS[step.step](bytes(step.options))
    except (msgspec.ValidationError, RecipeError) as error:
        cause = getattr(error, "message", error)
        raise msgspec.ValidationError(f"the options of {step.step}: {cause}") from None
    return msgspec.json.decode(record, type=dict[str, Raw]) | changes


@lru_cache(maxsize=16)
def _stop_words(options: bytes) -> Fields:
    """Format 1 took the lists of Stopwords ISO. Models were trained without those words, so they still go,
    except for the negations.
    """
    from stopwordsiso import stopwords

    from prepcli.steps.text.words import StopWords

    step = msgspec.json.decode(options, type=StopWords)
    return {"learned": step.word_list(stopwords(step.language))}


def _stem(options: bytes) -> Fields:
    """What the library gave at fit is unknown, so there is nothing to compare the installed one with."""
    return {"learned": {"probes": {}}}


def _lemmatize(options: bytes) -> Fields:
    return _stem(options) | {"options": msgspec.json.decode(options, type=Fields) | {"keep_negations": False}}


# By the name of a step: from its options as JSON to the fields of its record that are added or replaced.
_STEP_CONVERSIONS: dict[str, Callable[[bytes], Fields]] = {
    "stop_words": _stop_words,
    "stem": _stem,
    "lemmatize": _lemmatize,
}
