"""Tells a typo from a different name that happens to look alike."""

import numpy as np
import polars as pl

from prepcli.core.arrays import Mask, mask
from prepcli.steps.text.tokens import owners

USUAL_SIMILARITY = 0.8
_MOST_EDITS = 2
_CODE = r"[^\p{L}\p{M}]|^[ivx]+$"  # It has a digit or a symbol, or is a Roman numeral.
# A number keeps its sign and marks, and a symbol is a word of its own. Other punctuation only separates.
_WORD = r"""(?:-?\.?\p{N}(?:[.,]\p{N})?|[\p{L}\p{M}])+|-\B|[^\s.,;:'\x{2019}"()/_-]"""


def are_typos(values: pl.Series, categories: pl.Series, similarity: float) -> Mask:
    """Whether each value is a typo of the category beside it. Both are in lower case."""
    ours, theirs = values.str.extract_all(_WORD), categories.str.extract_all(_WORD)
    found = mask(ours.list.join("") == theirs.list.join("")).copy()
    aligned = ~found & mask(ours.list.len() == theirs.list.len())
    ours, theirs = ours.filter(aligned), theirs.filter(aligned)
    pairs = np.flatnonzero(aligned)[owners(ours.list.len())]
    ours, theirs = ours.explode(empty_as_null=False), theirs.explode(empty_as_null=False)
    differs = mask(ours != theirs)
    differs = differs & (np.bincount(pairs[differs], minlength=len(found)) == 1)[pairs]
    if differs.any():
        found[pairs[differs]] = _are_misspelt_words(ours.filter(differs), theirs.filter(differs), similarity)
    return found


def _are_misspelt_words(ours: pl.Series, theirs: pl.Series, similarity: float) -> Mask:
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cpdist

    edits = cpdist(ours.to_list(), theirs.to_list(), scorer=OSA.distance)
    length = np.maximum(ours.str.len_chars().to_numpy(), theirs.str.len_chars().to_numpy())
    allowed = np.minimum((1 - min(similarity, USUAL_SIMILARITY) + 1e-6) * length, _MOST_EDITS)
    # In four letters, a swapped or doubled letter is a typo, but another letter tends to make another word.
    allowed[(allowed < 1) & (length == 4) & mask(_letters(ours) == _letters(theirs))] = 1
    both = ours + theirs
    found: Mask = (edits <= allowed) & ~mask(both.str.contains(_CODE))
    if similarity >= USUAL_SIMILARITY:
        swapped = ours.str.head(2) == theirs.str.head(2).str.reverse()
        found &= mask(((ours.str.head(1) == theirs.str.head(1)) | swapped) & ~both.str.contains(r"\p{Han}"))
    return found


def _letters(words: pl.Series) -> pl.Series:
    return words.str.split("").list.unique().list.sort().list.join("")
