"""A step's options and fitted parameters, as short text for the report of `fit`."""

from collections.abc import Mapping
from typing import Any

from prepcli.data.messages import counted, figure, term

_MOST_NUMBERS, _MOST_NAMES, _MOST_RECORDS = 12, 8, 3
_CATEGORIES = {"by": ("group", "groups"), "levels": ("category", "categories")}
_BY_POSITION = ("events", "non_events")  # They mean nothing without the whole list of categories.


def describe(value: Any, common: Mapping[str, int] | None = None, key: str = "") -> str:
    """With `common`, the counts of some categories in lower case, no other category or group is named."""
    if key in _BY_POSITION or value in (None, "", [], (), {}):
        return ""
    if not isinstance(value, dict | list | tuple):
        text = figure(value, 4) if isinstance(value, float) else str(value)
        text = text.lower() if isinstance(value, bool) else text
    elif common is not None and key in _CATEGORIES:
        return _categories(value, common, *_CATEGORIES[key])
    elif not (
        text := _entries(value, common, key) if isinstance(value, dict) else _items(value, common, key)
    ):
        return f"{len(value):,} {term(key) or 'values'}" if key or not isinstance(value, dict) else ""
    return f"{term(key)}: {text}" if key else text


def _categories(found: Any, common: Mapping[str, int], noun: str, plural: str) -> str:
    """The most frequent categories in their own order, each with its parameters if it has any."""

    def count(name: str) -> int:
        return common.get(name.lower(), int(name.isdigit() and len(name) < 3))  # Such as a bin's number.

    shown = set(sorted(filter(count, found), key=count, reverse=True)[:_MOST_NAMES])
    texts = [name for name in found if name in shown]
    if isinstance(found, dict):
        texts = [f"{name} → {_enclosed(found[name], common)}" for name in texts]
    rest = f" and {len(found) - len(shown):,} more" * (len(shown) < len(found))
    return counted(len(found), noun, plural) + (f" ({', '.join(texts)}{rest})" if texts else "")


def _enclosed(value: Any, common: Mapping[str, int] | None) -> str:
    text = describe(value, common) or "none"
    return f"{{{text}}}" if isinstance(value, dict) else text


def _entries(entries: dict[str, Any], common: Mapping[str, int] | None, key: str) -> str:
    if key and len(entries) > _MOST_NAMES:
        return ""
    if common is not None and entries.keys() == {"levels", "shares"}:  # Two lists that belong together.
        entries = {"levels": dict(zip(entries["levels"], entries["shares"], strict=True))}
    return ", ".join(filter(None, (describe(each, common, name) for name, each in entries.items())))


def _items(items: Any, common: Mapping[str, int] | None, key: str) -> str:
    """Nothing for a long list of words, or for rows that a step keeps, as they may be private."""
    if common is not None and key == "values":
        return ""
    if isinstance(items[0], dict | list | tuple):
        rest = f" and {len(items) - _MOST_RECORDS:,} more" * (len(items) > _MOST_RECORDS)
        return ", ".join(_enclosed(each, common) for each in items[:_MOST_RECORDS]) + rest
    are_numbers = all(isinstance(each, int | float) for each in items)
    if len(items) <= (_MOST_NUMBERS if are_numbers else _MOST_NAMES):
        return f"[{', '.join(map(describe, items))}]"
    if not are_numbers:
        return ""
    return f"{len(items):,} values from {figure(min(items), 4)} to {figure(max(items), 4)}"
