"""Reads and writes the state as JSON, and converts format 1 as it is read."""

import hashlib
import math
import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from prepcli.data.errors import RecipeError, StateError, UsageError
from prepcli.data.messages import quoted
from prepcli.data.values.numbers import EXACT_INTEGERS
from prepcli.recipe.state import FORMAT, ColumnSummary, SavedState

STATE_NAME = "state.json"
_MOST_INDENTED = 2**18  # Bytes of one step's parameters.
_PLACEHOLDER = b"-0e0"  # A number that msgspec never writes so.


class _FormatOnly(Struct):
    format: int | None = None


def encode_state(state: SavedState) -> bytes:
    """Indented JSON. Long parameters stay on one line, since indenting would double their size."""
    long = [step.params for step in state.steps if len(step.params) > _MOST_INDENTED]
    steps = [
        replace(step, params=Raw(_PLACEHOLDER)) if len(step.params) > _MOST_INDENTED else step
        for step in state.steps
    ]
    key = b'\n      "learned": '
    first, *rest = _indented(replace(state, steps=steps)).split(key + _PLACEHOLDER)
    return b"".join([first, *chain.from_iterable((key, *each) for each in zip(long, rest, strict=True))])


def _indented(state: SavedState) -> bytes:
    text = msgspec.json.format(msgspec.json.encode(state), indent=2) + b"\n"
    # In the summary of train, each list of numbers takes one line.
    steps, heading, train = text.rpartition(b'\n  "train": {')
    train = train.replace(b"[\n" + b" " * 10, b"[").replace(b"\n" + b" " * 8 + b"]", b"]")
    item = b",\n" + b" " * 10
    return (
        steps + heading + (item + b'"').join(part.replace(item, b", ") for part in train.split(item + b'"'))
    )


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def decode_state(content: bytes, name: str) -> SavedState:
    content = content.removeprefix(b"\xef\xbb\xbf")
    not_a_state = StateError(
        f"{name} is not a prepcli state", hint=f"`prepcli fit` writes one, as {STATE_NAME}"
    )
    try:
        version = msgspec.json.decode(content, type=_FormatOnly).format
        if version is None or version < 1:
            raise not_a_state
        if version > FORMAT:
            message = f"{name} has state format {version}, and this prepcli reads up to format {FORMAT}"
            raise StateError(message, hint="upgrade prepcli")
        state = msgspec.json.decode(_migrate(content) if version == 1 else content, type=SavedState)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise (damaged(name, error) if content.strip()[:1] in (b"", b"{") else not_a_state) from None
    if expect := state.expect:
        for option, problem in (*expect.problems(), *expect.column_problems(state.inputs)):
            raise damaged(name, f"its expectation `{option}` {problem}")
    return state


def damaged(name: str, cause: object) -> StateError:
    hint = "restore the file, or run `prepcli fit` again"
    return StateError(f"the state {name} is damaged or cut short: {cause}", hint=hint)


def state_path(path: str) -> str:
    """A folder that `fit` wrote stands for its state."""
    return str(Path(path, STATE_NAME)) if Path(path).is_dir() else path


def read_state(path: str) -> SavedState:
    return decode_state(state_bytes(path), path)


def state_bytes(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            start = file.read(1024)  # A table given in the state's place is not read whole.
            return start + file.read() if b"{" in start or not start.strip() else start
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"there is no state file {quoted(path)}", hint="`prepcli fit` writes one") from None


# The rest converts format 1.

Fields = dict[str, Any]  # Of a JSON object. Each value is `Raw` until a conversion replaces it.


class _OldStep(Struct, rename={"params": "learned"}):
    step: str
    options: Fields = {}
    params: Raw = Raw(b"null")
    table: dict[str, Fields] = {}


class _OldTrain(Struct):
    rows: int
    gaps: dict[str, int]
    sample: int = 0
    columns: dict[str, ColumnSummary] = {}


class _OldState(Struct):
    read: Fields
    inputs: dict[str, Fields]
    steps: list[_OldStep]
    train: _OldTrain


def _migrate(content: bytes) -> bytes:
    """Convert a state of format 1. Raise `msgspec.DecodeError` if it is damaged."""
    document: Fields = msgspec.json.decode(content, type=dict[str, Raw])
    state = msgspec.json.decode(content, type=_OldState)
    decimal = state.read.pop("decimal", None)
    # \N was no missing-value marker, so a step may have saved it as a category.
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
    records = msgspec.json.decode(document["steps"], type=list[dict[str, Raw]])
    steps = [record | _changes(step) for record, step in zip(records, state.steps, strict=True)]
    changes = {"format": 2, "read": state.read, "inputs": state.inputs, "steps": steps}
    return msgspec.json.encode(document | changes)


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


def _from_train(name: str, column: Fields, train: _OldTrain) -> Fields:
    """Infer a number column's `words` and `exact` from the summary of train."""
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


def _changes(step: _OldStep) -> Fields:
    try:
        return _CONVERSIONS[step.step](step) if step.step in _CONVERSIONS else {}
    except (msgspec.ValidationError, RecipeError) as error:
        cause = getattr(error, "message", error)
        raise msgspec.ValidationError(f"the record of {step.step}: {cause}") from None


def _stop_words(step: _OldStep) -> Fields:
    """Format 1 took the lists of Stopwords ISO. Models were trained without those words, so they still go,
    except for the negations.
    """
    from stopwordsiso import stopwords

    from prepcli.steps.text.words import StopWords

    options = msgspec.convert(step.options, StopWords)
    return {"learned": options.word_list(stopwords(options.language))}


def _stem(step: _OldStep) -> Fields:
    """Format 1 saved no probes, so the installed library cannot be compared with the one at fit."""
    return {"learned": {"probes": {}}}


def _lemmatize(step: _OldStep) -> Fields:
    return _stem(step) | {"options": step.options | {"keep_negations": False}}


def _join(step: _OldStep) -> Fields:
    """Format 1 shows that a table's times were dates only where their saved type is date."""
    dates = step.table.get(str(step.options.get("as_of", "")), {}).get("stored") == "date"
    # Times are compared with the data's on one clock, so any offset will do.
    table = {name: own | _column(own, False, zone_is_named=True) for name, own in step.table.items()}
    return {"table": table, "learned": {"midnight_is_date": True} if dates else None}


def _multi_hot(step: _OldStep) -> Fields:
    """Outputs that are named for pieces of lists, such as "['x'", need the plain split that made them."""
    tags = msgspec.convert(msgspec.json.decode(step.params, type=Fields).get("levels"), list[str])
    pieces = any(tag.startswith(("[", "{", "('", '("', "()", "set()")) for tag in tags)
    return {"options": step.options | {"lists": not pieces}}


def _fix_typos(step: _OldStep) -> Fields:
    """Saved fixes that merge different names are dropped."""
    import polars as pl

    from prepcli.steps.categorical.similarity import FixTypos, Spellings, are_typos

    params = msgspec.json.decode(step.params, type=Spellings)
    similarity = msgspec.convert(step.options, FixTypos).similarity
    old, new = (pl.Series(list(side), dtype=pl.String) for side in (params.fixes, params.fixes.values()))
    right = are_typos(old.str.to_lowercase(), new.str.to_lowercase(), similarity)
    kept = {spelling: params.fixes[spelling] for spelling in old.filter(right)}
    return {"learned": Spellings(kept, params.levels, [*params.spared, *old.filter(~right)])}


def _per_group(fields: tuple[str, ...], step: _OldStep) -> Fields:
    """Format 1 had each group's parameters under its name. With no `fields`, they are plain values."""
    if step.options.get("by") is None:
        return {}
    params = msgspec.json.decode(step.params, type=Fields)
    by = msgspec.convert(params.get("by", {}), dict[str, Fields] if fields else Fields)
    lists = {name: [own.get(name) for own in by.values()] for name in fields} or list(by.values())
    return {"learned": params | {"groups": list(by), "by": lists if by else None}}


# By the name of a step: the fields of its record that are added or replaced.
_CONVERSIONS: dict[str, Callable[[_OldStep], Fields]] = {
    "stop_words": _stop_words,
    "stem": _stem,
    "lemmatize": _lemmatize,
    "join": _join,
    "impute": partial(_per_group, ()),
    "outliers": partial(_per_group, ("low", "high")),
    "scale": partial(_per_group, ("center", "scale")),
    "multi_hot": _multi_hot,
    "fix_typos": _fix_typos,
}
