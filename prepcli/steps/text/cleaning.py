"""Text without its noise."""

import html
from typing import Literal

import polars as pl

from prepcli.steps.text.rewriting import Rewrite, is_ascii

# Scripts that put no space after a link end it too.
LINK = r'(?i-u:(?:https?|ftp)://|\bwww\.)[^\s<>"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}、。，]+'
# Signs such as $ + = count; emoji, with their skin tones, do not.
PUNCTUATION = r"[\p{P}\p{Sm}\p{Sc}\p{Sk}--\p{Emoji_Modifier}]"

_MARKUP = (
    r"(?s)<!--.*?-->|(?i-u:<script\b).*?(?i-u:</script>)|(?i-u:<style\b).*?(?i-u:</style>)"
    r"|<[/!?]?[A-Za-z][A-Za-z0-9:-]*(?:\s[^<>]*)?/?>"
)
_ENTITY = r"&(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
# Joiners spell Persian and Indic words, and tags spell flags. Anywhere near ASCII, a joiner spells nothing.
_UNPRINTABLE = r"[\p{Cc}\p{Cf}\p{Co}\x{fffd}--\s\x{200c}\x{200d}\x{e0020}-\x{e007f}]+"
_STRAY_JOINERS = r"(^|[\x00-\x7f])[\x{200c}\x{200d}\x{e0020}-\x{e007f}]+"
# In other scripts, marks are vowels or make letters of their own.
_ACCENTED = r"([\p{Latin}\p{Greek}])\p{Mn}+"


class CleanText(Rewrite, frozen=True):
    """Take links, HTML and punctuation out of text, and put it in lower case.

    Unprintable characters and extra spaces always go. HTML goes first (tags, comments, scripts and styles;
    `&amp;` and its like are decoded), then links, then the rest, each leaving a space. Punctuation includes
    signs such as `$` and `+`, but not emoji. `accents` are those of Latin and Greek letters: every other
    script keeps its marks. A cell with nothing left becomes a gap.
    """

    name = "clean_text"
    example = "columns:\n  last_ticket: [clean_text: [links, punctuation, digits]]"

    remove: tuple[Literal["links", "html", "punctuation", "digits", "accents"], ...] = (
        "links",
        "html",
        "punctuation",
    )
    lower: bool = True

    def rewritten(self, learned: None, text: pl.Series) -> pl.Series:
        if "html" in self.remove:
            text = _decoded(text.str.replace_all(_MARKUP, " "))
        text = text.str.replace_all(_UNPRINTABLE, "")
        if "links" in self.remove:
            text = text.str.replace_all(LINK, " ")
        if self.lower:
            text = text.str.to_lowercase()
        text = text.str.replace_all(self._separators(), " ")
        if is_ascii(text):
            return text
        text = text.str.replace_all(_STRAY_JOINERS, "$1").str.replace_all("  +", " ")
        if "accents" in self.remove:
            text = text.str.normalize("NFD").str.replace_all(_ACCENTED, "$1")
        return text

    def _separators(self) -> str:
        """Matches no lone space, since it is the matches that take time."""
        gone = r"\s" + PUNCTUATION * ("punctuation" in self.remove) + r"\p{Nd}" * ("digits" in self.remove)
        return rf"[{gone}]{{2,}}|[[{gone}]--[ ]]"


def _decoded(text: pl.Series) -> pl.Series:
    entities = text.str.extract_all(_ENTITY).explode().drop_nulls().unique().to_list()
    return text.str.replace_many(entities, list(map(html.unescape, entities))) if entities else text
