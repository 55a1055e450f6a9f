"""Text as integer codes of its words, characters or n-grams. Only distinct ones are ever spelt out."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Integers, distinct
from prepcli.core.held import distinct_codes
from prepcli.core.levels import Levels

Unit = Literal["word", "char"]

# Python's \w, and combining marks after it.
WORD_START, WORD_REST = r"[\p{L}\p{N}_]", r"[\p{L}\p{M}\p{N}_]"
# Long runs share the work on distinct words. Characters have few kinds, and gain more from fitting the cache.
_RUN_BYTES = {"word": 2**22, "char": 2**18}


class Terms(NamedTuple):
    """One entry for each time that a term stands in a row."""

    rows: Integers
    codes: Integers
    names: pl.Series  # By code. They are distinct, and in no fixed order.


class Tally(NamedTuple):
    """How often each term stands in each row, sorted by row and then by code."""

    rows: Integers
    codes: Integers
    counts: Integers


def runs(text: pl.Series, unit: Unit) -> Iterator[tuple[int, pl.Series]]:
    """Runs of rows, each with its first row's number. Tokens take many times the memory of their text."""
    ends = np.cumsum(text.str.len_bytes().fill_null(0).to_numpy(), dtype=np.int64)
    cuts = np.flatnonzero(np.diff(ends // _RUN_BYTES[unit])) + 1
    for start, end in pairwise([0, *cuts.tolist(), len(text)]):
        yield start, text.slice(start, end - start)


def grams(text: pl.Series, unit: Unit, sizes: tuple[int, int]) -> Iterator[Terms]:
    """The n-grams of each size, in lower case."""
    text = text.fill_null("")
    single = _words(text) if unit == "word" else _characters(text)
    joined = " " + single.names if unit == "word" and sizes[1] > 1 else single.names
    terms, starts, base = single, np.arange(len(single.rows) if sizes[1] > 1 else 0), max(len(joined), 1)
    for size in range(1, sizes[1] + 1):
        if size > 1:  # An n-gram is a shorter one and the next token in its row.
            goes_on = np.append(single.rows, -1)[starts + size - 1] == terms.rows
            starts = starts[goes_on]
            keys, codes = distinct(terms.codes[goes_on] * base + single.codes[starts + size - 1])
            names = terms.names.gather(keys // base) + joined.gather(keys % base)
            terms = Terms(terms.rows[goes_on], codes, names)
        if size >= sizes[0]:
            yield terms


def tally(rows: Integers, codes: Integers, size: int) -> Tally:
    """Of codes below `size`."""
    bits = size.bit_length()
    keys = (rows << bits) | codes
    if keys.max(initial=0) < 2**31:  # These sort twice as fast.
        keys = keys.astype(np.int32)
    keys.sort()
    edges = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=edges[1:-1])
    starts = np.flatnonzero(edges)
    keys = keys[starts[:-1]].astype(np.int64)
    return Tally(keys >> bits, keys & ((1 << bits) - 1), np.diff(starts))


def known_tally(text: pl.Series, unit: Unit, sizes: tuple[int, int], known: Levels) -> Tally:
    """Of the known n-grams alone, by their codes there."""
    rows, codes = [], []
    for terms in grams(text, unit, sizes):
        found = known.exact_codes(terms.names)[terms.codes]
        kept = np.flatnonzero(found >= 0)
        rows.append(terms.rows[kept])
        codes.append(found[kept])
    return tally(np.concatenate(rows), np.concatenate(codes), len(known))


def owners(sizes: pl.Series) -> Integers:
    """The row of each item, given how many each row has."""
    return np.repeat(np.arange(len(sizes)), sizes.to_numpy())


def _words(text: pl.Series) -> Terms:
    """Splitting at spaces is far faster than a pattern, which then has only the distinct chunks to search."""
    split = text.str.split(" ")
    chunks, chunk_codes = distinct_codes(split.explode(empty_as_null=False))
    rows = owners(split.list.len())
    found = chunks.str.to_lowercase().str.extract_all(f"{WORD_START}{WORD_REST}+")
    names, codes = distinct_codes(found.explode(empty_as_null=False))
    sizes = found.list.len().to_numpy().astype(np.int64)
    if (sizes == 1).all():
        return Terms(rows, codes[chunk_codes], names)
    each = sizes[chunk_codes]
    shifts = np.cumsum(sizes)[chunk_codes] - np.cumsum(each)
    places = np.repeat(shifts, each) + np.arange(each.sum())
    return Terms(np.repeat(rows, each), codes[places], names)


def _characters(text: pl.Series) -> Terms:
    text = text.str.to_lowercase().str.replace_all(r"\s\s+", " ")
    whole: str = text.str.join("").item()
    points, codes = distinct(np.frombuffer(whole.encode("utf-32-le"), "<u4").astype(np.int64))
    return Terms(owners(text.str.len_chars()), codes, pl.Series(list(map(chr, points)), dtype=pl.String))
