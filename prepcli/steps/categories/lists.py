"""Reads text cells that hold a list, as Python, NumPy, JSON, PostgreSQL and DuckDB write one."""

import re

import numpy as np
import polars as pl

from prepcli.core.arrays import Integers, Mask, mask, per_distinct
from prepcli.core.values.meaning import made
from prepcli.core.values.reading import read_text
from prepcli.steps.text.tokens import owners

_STRING = r"""u?'(?:[^'\\]|\\.)*'|u?"(?:[^"\\]|\\.)*\""""
_NULL = "None|null|NULL|nan|NaN|<NA>"
_NUMBER = r"-?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?"
_LITERAL = rf"{_STRING}|{_NULL}|True|False|{_NUMBER}"
_SCALAR = rf"np\.\w+\((?:{_LITERAL})\)"  # NumPy 2 prints np.str_('x').
_BARE = r"""[^\s,'"\[\]{}][^,"\[\]{}]*"""
_ITEM = f"(?:{_STRING}|{_SCALAR}|{_BARE})"
_WITH_COMMAS = rf"\s*(?:{_ITEM}\s*(?:,\s*{_ITEM}\s*)*,?\s*)?"
_ARRAY = rf"\[\s*(?:{_LITERAL})(?:\s+(?:{_LITERAL}))+\s*\]"  # NumPy puts spaces between items.
_TUPLE = rf"\((?:(?:{_LITERAL})(?:,\s*(?:{_LITERAL}))+|(?:{_LITERAL}),)?\)|set\(\)"
_LIST = rf"(?s)^(?:\[{_WITH_COMMAS}\]|\{{{_WITH_COMMAS}\}}|{_ARRAY}|{_TUPLE})$"
_START = r"""^[\[{][\s\[{(]*['"]"""
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


def find_lists(cells: pl.Series) -> tuple[Mask, Mask]:
    """The cells that are a flat list, and those that only start like a list of strings."""
    whole, broken = np.zeros((2, len(cells)), bool)
    if (opened := mask(cells.str.contains(r"^(?:[\[{(]|set\()"))).any():
        cells = cells.filter(opened)
        whole[opened], broken[opened] = mask(cells.str.contains(_LIST)), mask(cells.str.contains(_START))
    return whole, broken & ~whole


def list_items(cells: pl.Series) -> tuple[Integers, pl.Series, Mask]:
    """For the items of flat lists, less the null and empty ones: the cell, the text, and if it was quoted."""
    inside = cells.str.strip_prefix("set").str.slice(1).str.head(-1)
    lists = inside.str.extract_all(f"(?s){_ITEM}")
    if (is_array := cells.str.contains(f"(?s)^{_ARRAY}$")).any():
        lists = inside.str.extract_all(f"(?s){_LITERAL}").zip_with(is_array, lists)
    items = lists.explode(empty_as_null=False)
    text = per_distinct(items, _values)
    kept = mask(text.is_not_null())
    quoted = mask(items.str.contains(r"""^(?:np\.\w+\()?u?['"]"""))
    return owners(lists.list.len())[kept], text.filter(kept), quoted[kept]


def _values(items: pl.Series) -> pl.Series:
    items = items.str.strip_chars().str.replace(r"(?s)^np\.\w+\((.*)\)$", "$1")
    items = items.set(items.str.contains(f"^(?:{_NULL})$"), None)
    quoted = items.str.contains(f"(?s)^(?:{_STRING})$").fill_null(False)
    text = items.str.strip_prefix("u").str.slice(1).str.head(-1).zip_with(quoted, items)
    if len(escaped := np.flatnonzero(mask(quoted & text.str.contains("\\", literal=True)))):
        text = text.scatter(escaped, list(map(_unescaped, text.gather(escaped))))
    return read_text(text, made("text"), "point").values


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)

    # JSON writes a character beyond U+FFFF as two surrogates.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
