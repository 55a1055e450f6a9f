"""Characters that look like a plain space or like nothing, as text copied from web pages has."""

import polars as pl

# Zero-width spaces, soft hyphens, direction marks and byte-order marks.
_INVISIBLE = r"[\u00ad\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
# Joiners shape emoji and several scripts, but mean nothing at an end or beside ASCII.
_JOINERS = r"[\u200c\u200d]+"
_IDLE_JOINERS = rf"(^|[\x00-\x7f]){_JOINERS}|{_JOINERS}($|[\x00-\x7f])"
_STYLED_LETTERS = r"([A-Za-z])[\ufe0e\ufe0f]+"  # These select the style of an emoji, and of no letter.
_SPACES = r"[\u00a0\u2000-\u200a\u202f\u205f]"


def without_invisibles(text: pl.Series) -> pl.Series:
    if not text.str.contains(f"{_INVISIBLE}|{_JOINERS}").any():
        return text
    return text.str.replace_all(_INVISIBLE, "").str.replace_all(_IDLE_JOINERS, "${1}${2}").str.strip_chars()


def normalized(text: pl.Series) -> pl.Series:
    """Trimmed and in NFC, with plain spaces and no invisible characters."""
    text = without_invisibles(text).str.replace_all(_STYLED_LETTERS, "${1}")
    return text.str.replace_all(_SPACES, " ").str.strip_chars().str.normalize("NFC")
