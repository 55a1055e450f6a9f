"""Steps that clean, search, measure and split whole strings."""

import html
import re
from typing import Annotated, Any, Literal

import polars as pl
from msgspec import Meta, field

from prepcli.data.arrays import map_unique, mask, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.steps.base import ColumnStep, Traits, Values, pattern_groups, require


class TextStep(ColumnStep, frozen=True):
    reads = "text"
    takes = ("text",)


class TextRewrite(TextStep, frozen=True):
    """Rewrites text, and leaves it as the reader would: trimmed, in NFC, and missing if empty."""

    traits = Traits(keeps_role=True, preserves_units=True)

    def rewritten(self, params: Any, text: pl.Series) -> pl.Series:
        """Rewrite distinct values, none of which is missing."""
        raise NotImplementedError

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "text")]

    def transform(self, params: Any, batch: Batch) -> list[Values]:
        before = batch.column
        after = map_unique(before, lambda text: _tidy(self.rewritten(params, text)) if len(text) else text)
        batch.count(Event.REPLACED, mask(after != before))
        batch.count(Event.SET_MISSING, after.null_count() - before.null_count())
        return [after]


def is_ascii(text: pl.Series) -> bool:
    return bool(text.str.len_bytes().sum() == text.str.len_chars().sum())


def _tidy(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    return set_missing(text if is_ascii(text) else text.str.normalize("NFC"), mask(text == ""))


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


class CleanText(TextRewrite, frozen=True):
    """Clean text: remove links, HTML and punctuation, and convert it to lower case.

    Unprintable characters and extra spaces are always removed. HTML goes first (tags, comments, scripts and
    styles; entities such as `&amp;` are decoded), then links, then the rest, each leaving a space.
    Punctuation includes signs such as `$` and `+`, but not emoji. `accents` are those of Latin and Greek
    letters: every other script keeps its marks. A value with nothing left becomes missing.
    """

    example = "columns:\n  last_ticket: [clean_text: [links, punctuation, digits]]"

    remove: tuple[Literal["links", "html", "punctuation", "digits", "accents"], ...] = (
        "links",
        "html",
        "punctuation",
    )
    lower: bool = True

    def rewritten(self, params: None, text: pl.Series) -> pl.Series:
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
        """A pattern for what becomes one space. It skips lone spaces, because matches take the time."""
        removed = r"\s" + PUNCTUATION * ("punctuation" in self.remove) + r"\p{Nd}" * ("digits" in self.remove)
        return rf"[{removed}]{{2,}}|[[{removed}]--[ ]]"


def _decoded(text: pl.Series) -> pl.Series:
    entities = text.str.extract_all(_ENTITY).explode().drop_nulls().unique().to_list()
    return text.str.replace_many(entities, list(map(html.unescape, entities))) if entities else text


_REFERENCE = re.compile(r"\$(?:\$|\{([^}]*)\}|([0-9]+|[A-Za-z_]\w*))|\\([0-9]+)|\\\\|\$", re.ASCII)


class Extract(TextStep, frozen=True):
    """Extract the first group of a regular expression's first match, or a column for each named group.

    A pattern without groups gives the whole match, and no match gives a missing value. Named groups give
    their names to the columns, after `as` and `_` if there is an `as`. The syntax is that of Rust's regex
    library: it has no look-around or back-references, and so it takes linear time.
    """

    example = "columns:\n  last_ticket: [extract: {pattern: '^(\\w+)', as: topic}]"
    traits = Traits(adds_information=True)

    pattern: str

    def __post_init__(self) -> None:
        pattern_groups(self.pattern)

    def outputs(self, context: Context) -> list[OutputColumn]:
        prefix = f"{context.name}_" if context.alias else ""
        return [OutputColumn(prefix + name if name else context.name, "text") for name in context.prepared]

    def prepared(self, context: Context) -> dict[str, int]:
        """The number of each named group, or else that of the one to take."""
        groups = pattern_groups(self.pattern)
        named = {group: index for index, group in enumerate(groups, 1) if not group.isdigit()}
        return named or {"": min(len(groups), 1)}

    def transform(self, params: None, batch: Batch) -> list[Values]:
        found = batch.column.to_frame().select(
            pl.first().str.extract(self.pattern, index).str.strip_chars().replace("", None).alias(str(index))
            for index in batch.prepared.values()
        )
        matched = found.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
        batch.count(Event.UNMATCHED, batch.column.count() - matched)
        return list(found)


class RegexReplace(TextRewrite, frozen=True):
    r"""Replace every match of a regular expression, by default with nothing.

    In `with`, `$1` or `\1` is the first group, `${name}` a named one, `$0` the whole match, `$$` a dollar
    sign and `\\` a backslash. The syntax of the pattern is that of `extract`. The result is trimmed, and a
    value with nothing left becomes missing.
    """

    example = "columns:\n  last_ticket: [regex_replace: {pattern: '[0-9]+', with: NUMBER}]"

    pattern: str
    replacement: str = field(default="", name="with")

    def __post_init__(self) -> None:
        self._template()

    def rewritten(self, params: None, text: pl.Series) -> pl.Series:
        # The group keeps Polars from taking a plain pattern, and with it the template, literally.
        return text.str.replace_all(f"(?:){self.pattern}", self._template())

    def _template(self) -> str:
        """Translate `with` for Rust, which reads `$1x` as the group "1x" and ignores unknown groups."""
        names = pattern_groups(self.pattern)
        groups = {*names, *map(str, range(len(names) + 1))}

        def translate(found: re.Match[str]) -> str:
            if found.lastindex is None:
                return "\\" if found[0] == "\\\\" else "$$"
            require(
                found[found.lastindex] in groups,
                f"`with` has {found[0]}, but the pattern has no such group",
                "write $$ for a dollar sign",
            )
            return f"${{{found[found.lastindex]}}}"

        return _REFERENCE.sub(translate, self.replacement)


Stat = Literal["characters", "words", "lines", "digits", "capitals", "punctuation", "links"]

_text = pl.first().str
_STATS = {
    "characters": _text.len_chars(),
    "words": _text.count_matches(r"\S+"),
    "lines": _text.count_matches(r"\r\n|[\r\n]") + 1,
    "digits": _text.count_matches(r"\p{Nd}"),
    "capitals": _text.count_matches(r"\p{Lu}"),
    "punctuation": _text.count_matches(PUNCTUATION),
    "links": _text.count_matches(LINK),
}


class TextStats(TextStep, frozen=True):
    """Count a text's characters, words and so on: a column `c_stat` for each of `stats`.

    Characters are Unicode code points in NFC, and words are separated by spaces. Punctuation and links are
    those that `clean_text` removes, so count them before it. A missing value stays missing.
    """

    example = "columns:\n  last_ticket: [text_stats: [characters, words, capitals], impute: {value: 0}]"

    stats: Annotated[tuple[Stat, ...], Meta(min_length=1)] = ("characters", "words")

    def __post_init__(self) -> None:
        require(len(set(self.stats)) == len(self.stats), "a count is listed twice")

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(f"{context.name}_{stat}", "number") for stat in self.stats]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        counts = (_STATS[stat].cast(pl.Int32).alias(stat) for stat in self.stats)
        return list(batch.column.to_frame().select(counts))


UrlPart = Literal["domain", "host", "tld", "scheme", "port", "path", "query", "fragment"]

_URL = (
    r"^(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?//(?:[^\s/?#]*@)?"
    r"(?:\[(?P<address>[0-9A-Fa-f:.]+)\]|(?P<host>[^\s/?#:@\[\]]+))(?::(?P<port>[0-9]{0,5}))?"
    r"(?P<path>/[^?#]*)?(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?$"
)
# Without a scheme, only a name with a dot and a likely ending shows that it is a link.
_BARE = r"^(?:[\w-]+\.)+\p{L}[\w-]+(?::[0-9]+)?(?:[/?#]|$)"

_host = pl.coalesce("host", "address").str.to_lowercase().str.strip_chars_end(".")
_PARTS = {
    "domain": _host.str.strip_prefix("www."),
    "host": _host,
    "tld": _host.str.extract(r"\.([^.0-9][^.]*)$"),
    "scheme": pl.col("scheme").str.to_lowercase(),
    "port": pl.col("port").cast(pl.Int32, strict=False),
    **{part: pl.col(part).str.strip_chars() for part in ("path", "query", "fragment")},
}


class UrlParts(TextStep, frozen=True):
    """Split a URL into its domain, path and so on: a column `c_part` for each of `parts`.

    `host` is in lower case, `domain` is the host without a leading `www.`, and `tld` is its last label. The
    scheme may be left out, as in `example.com/a`. A part that a URL lacks is missing, and so is every part of
    a value that is not a URL. To find a URL within a text, put `extract` first.
    """

    example = (
        "columns:\n  last_ticket:\n    - extract: {pattern: 'https?://\\S+', as: link}\n"
        "    - url_parts: [domain, path]"
    )

    parts: Annotated[tuple[UrlPart, ...], Meta(min_length=1)] = ("domain",)

    def __post_init__(self) -> None:
        require(len(set(self.parts)) == len(self.parts), "a part is listed twice")

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [
            OutputColumn(f"{context.name}_{part}", "number" if part == "port" else "text")
            for part in self.parts
        ]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        value = pl.first()
        link = pl.when(value.str.contains(_BARE)).then("//" + value).otherwise(value)
        groups = batch.column.to_frame().select(link.str.extract_groups(_URL)).to_series().struct.unnest()
        batch.count(
            Event.UNMATCHED, batch.column.count() - groups["host"].count() - groups["address"].count()
        )
        found = groups.select(_PARTS[part].alias(part) for part in self.parts)
        return list(found.with_columns(pl.col(pl.String).replace("", None)))
