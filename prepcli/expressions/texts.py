"""Kernels for text. Positions count characters from 1."""

import re

import polars as pl

from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_ROW_BYTES
from prepcli.data.messages import quoted
from prepcli.expressions.terms import keep

FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}


def join(*parts: pl.Series, skip_gaps: bool = False) -> pl.Series:
    frame = pl.DataFrame({str(index): part for index, part in enumerate(parts)})
    return frame.select(pl.concat_str(pl.all(), ignore_nulls=skip_gaps)).to_series()


def substring(text: pl.Series, start: pl.Series, length: pl.Series | None = None) -> pl.Series:
    size = text.str.len_chars().cast(pl.Int64)
    begin = (size + start).zip_with(start < 0, start - 1)
    end = size if length is None else begin + keep(length, length >= 0)
    begin = begin.clip(lower_bound=0)
    count = (end - begin).clip(lower_bound=0)
    return keep(_select(pl.nth(0).str.slice(pl.nth(1), pl.nth(2)), text, begin, count), count.is_not_null())


def left(text: pl.Series, count: pl.Series) -> pl.Series:
    return _select(pl.nth(0).str.head(pl.nth(1)), text, count)


def right(text: pl.Series, count: pl.Series) -> pl.Series:
    return _select(pl.nth(0).str.tail(pl.nth(1)), text, count)


def pad_left(text: pl.Series, length: pl.Series, fill: str = " ") -> pl.Series:
    if len(fill) != 1:
        raise RecipeError(f"lpad fills with one character, not {quoted(fill)}")
    length = keep(length, (length >= 0) & (length <= 1000))
    return _select(pl.nth(0).str.pad_start(pl.nth(1), fill), text, length)


def replace(text: pl.Series, old: str, new: str) -> pl.Series:
    if not old:
        return text
    growth = len(new.encode()) - len(old.encode())
    if growth > 0:  # Nested calls could otherwise fill the memory.
        added = text.str.count_matches(old, literal=True).cast(pl.Int64) * growth
        text = keep(text, added + text.str.len_bytes() <= MAX_ROW_BYTES)
    return text.str.replace_all(old, new, literal=True)


def split_part(text: pl.Series, separator: str, position: pl.Series) -> pl.Series:
    if not separator:
        raise RecipeError("split_part needs a separator that is not empty")
    index = position - (position > 0).cast(pl.Int64)
    part = pl.nth(0).str.split(separator).list.get(pl.nth(1), null_on_oob=True).fill_null("")
    return keep(_select(part, text, index), text.is_not_null() & (position != 0))


def contains(text: pl.Series, part: pl.Series) -> pl.Series:
    return _select(pl.nth(0).str.contains(pl.nth(1), literal=True), text, part)


def starts_with(text: pl.Series, part: pl.Series) -> pl.Series:
    return _select(pl.nth(0).str.starts_with(pl.nth(1)), text, part)


def ends_with(text: pl.Series, part: pl.Series) -> pl.Series:
    return _select(pl.nth(0).str.ends_with(pl.nth(1)), text, part)


def matches(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return text.str.contains(pattern)
    except pl.exceptions.ComputeError as error:
        reason = re.search(r"^error: (.*)", str(error), re.MULTILINE)
        raise RecipeError(
            f"the pattern {quoted(pattern)} cannot be used: {reason[1] if reason else 'it is too large'}"
        ) from None


def like(text: pl.Series, pattern: str, any_case: bool) -> pl.Series:
    body = pl.escape_regex(pattern).replace("%", ".*").replace("_", ".")
    return matches(text, f"(?s{'i' * any_case})^{body}$")


def to_flag(text: pl.Series) -> pl.Series:
    words = text.str.strip_chars().str.to_lowercase()
    return words.replace_strict(FLAG_WORDS, default=None, return_dtype=pl.Boolean)


def _select(expression: pl.Expr, *operands: pl.Series) -> pl.Series:
    frame = pl.DataFrame({str(index): operand for index, operand in enumerate(operands)})
    return frame.select(expression).to_series()
