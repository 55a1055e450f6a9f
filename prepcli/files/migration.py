"""Converts a state of format 1 to format 2, so that the engine reads one format.

Whatever format 1 left implicit is written as an explicit value. The conversion works on the JSON document
and leaves the parts that it does not change undecoded, so a large state costs little more than a copy. The
caller validates the result as it does any state.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from prepcli.core.errors import RecipeError
from prepcli.core.state import ColumnSummary
from prepcli.core.values.numbers import EXACT_INTEGERS

Fields = dict[str, Any]  # Of a JSON object. Each value is `Raw` until a conversion replaces it.


class _Step(Struct):
    step: str
    options: Raw = Raw(b"{}")
    learned: Raw = Raw(b"null")
    table: dict[str, Fields] = {}


class _Train(Struct):
    rows: int
    gaps: dict[str, int]
    sample: int = 0
    columns: dict[str, ColumnSummary] = {}


class _State(Struct):
    read: Fields
    inputs: dict[str, Fields]
    steps: list[_Step]
    train: _Train


def migrate(content: bytes) -> bytes:
    """Raises `msgspec.DecodeError` if the document is damaged."""
    document: Fields = msgspec.json.decode(content, type=dict[str, Raw])
    state = msgspec.json.decode(content, type=_State)
    decimal = state.read.pop("decimal", None)
    # \N was no missing-value marker, so a step may have learned it as a category.
    has_backslash_n = rb'"\\N"' in bytes(document["steps"])
    # The recipe's `timezone` was saved with every column, and train's own offset only with its column.
    zones = [(column.get("type"), column.get("timezone")) for column in state.inputs.values()]
    is_named = all(zone for kind, zone in zones if kind not in ("flag", "other")) and any(
        zone for kind, zone in zones if kind != "date"
    )
    for name, column in state.inputs.items():
        column |= _column(column, has_backslash_n, is_named) | _from_train(name, column, state.train)
        if decimal and column.get("type") in ("number", "text"):
            column["decimal"] = decimal
    document |= {"format": 2, "read": state.read, "inputs": state.inputs}
    if any(step.step in _CONVERSIONS for step in state.steps):
        records = msgspec.json.decode(document["steps"], type=list[Raw])
        document["steps"] = list(map(_converted, state.steps, records))
    return msgspec.json.encode(document)


def _column(column: Fields, has_backslash_n: bool, zone_is_named: bool) -> Fields:
    found: Fields = {}
    if has_backslash_n and column.get("type") == "text" and isinstance(column.get("levels", []), list):
        found["levels"] = [*column.get("levels", []), "\\N"]
    if zone := str(column.get("timezone") or ""):
        is_offset = re.fullmatch(r"[-+]\d\d:\d\d|Etc/GMT[-+]\d+", zone) is not None
        stored = str(column.get("stored"))
        if (stored.startswith("time(") and "," in stored) or (is_offset and stored == "text"):
            found["same_offset"] = is_offset and zone != "+00:00" and not zone_is_named
        else:  # Train's times had no offset.
            found["naive_times"] = "local"
    return found


def _from_train(name: str, column: Fields, train: _Train) -> Fields:
    """What the summary of train shows of a number column's cells."""
    summary = train.columns.get(name)
    if column.get("type") != "number" or summary is None or not 0 < train.sample <= train.rows:
        return {}
    # Words gave the sample no value, but were not counted as missing.
    share = train.sample / train.rows
    expected = max(train.gaps.get(name, 0), 0) * share
    return {
        "words": train.sample - summary.values > expected + 4 * math.sqrt(expected * (1 - share)),
        "exact": max(map(abs, summary.range or [0])) >= EXACT_INTEGERS and column.get("stored") != "float64",
    }


def _converted(step: _Step, record: Raw) -> Fields | Raw:
    if step.step not in _CONVERSIONS:
        return record
    try:
        changes = _CONVERSIONS[step.step](step)
    except (msgspec.ValidationError, RecipeError) as error:
        cause = getattr(error, "message", error)
        raise msgspec.ValidationError(f"the record of {step.step}: {cause}") from None
    return msgspec.json.decode(record, type=dict[str, Raw]) | changes


def _options(step: _Step) -> Fields:
    return msgspec.json.decode(step.options, type=Fields)


@lru_cache(maxsize=16)
def _stop_words(options: bytes) -> Fields:
    """Format 1 took the lists of Stopwords ISO. Models were trained without those words, so they still go,
    except for the negations.
    """
    from stopwordsiso import stopwords

    from prepcli.steps.text.words import StopWords

    step = msgspec.json.decode(options, type=StopWords)
    return {"learned": step.word_list(stopwords(step.language))}


def _stem(step: _Step) -> Fields:
    """What the library gave at fit is unknown, so there is nothing to compare the installed one with."""
    return {"learned": {"probes": {}}}


def _lemmatize(step: _Step) -> Fields:
    return _stem(step) | {"options": _options(step) | {"keep_negations": False}}


def _join(step: _Step) -> Fields:
    """Format 1 shows that a table's times were dates only where their saved type is date."""
    dates = step.table.get(str(_options(step).get("as_of", "")), {}).get("stored") == "date"
    # Times are compared with the data's on one clock, so any offset will do.
    table = {name: own | _column(own, False, zone_is_named=True) for name, own in step.table.items()}
    return {"table": table, "learned": {"midnight_is_date": True} if dates else None}


def _multi_hot(step: _Step) -> Fields:
    """Outputs that are named for pieces of lists, such as "['x'", need the plain split that made them."""
    tags = msgspec.convert(msgspec.json.decode(step.learned, type=Fields).get("levels"), list[str])
    pieces = any(tag.startswith(("[", "{", "('", '("', "()", "set()")) for tag in tags)
    return {"options": _options(step) | {"lists": not pieces}}


def _fix_typos(step: _Step) -> Fields:
    """Saved fixes that merge different names are dropped."""
    import polars as pl

    from prepcli.steps.categories.misspelling import are_typos
    from prepcli.steps.categories.typos import FixTypos, Spellings

    learned = msgspec.json.decode(step.learned, type=Spellings)
    similarity = msgspec.json.decode(step.options, type=FixTypos).similarity
    old, new = (pl.Series(list(side), dtype=pl.String) for side in (learned.fixes, learned.fixes.values()))
    right = are_typos(old.str.to_lowercase(), new.str.to_lowercase(), similarity)
    kept = {spelling: learned.fixes[spelling] for spelling in old.filter(right)}
    return {"learned": Spellings(kept, learned.levels, [*learned.spared, *old.filter(~right)])}


# By the name of a step: the fields of its record that are added or replaced.
_CONVERSIONS: dict[str, Callable[[_Step], Fields]] = {
    "stop_words": lambda step: _stop_words(bytes(step.options)),
    "stem": _stem,
    "lemmatize": _lemmatize,
    "join": _join,
    "multi_hot": _multi_hot,
    "fix_typos": _fix_typos,
}
