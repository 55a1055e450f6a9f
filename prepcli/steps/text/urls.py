"""Links to their parts."""

from typing import Annotated, Literal

import polars as pl
from msgspec import Meta

from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made
from prepcli.core.contract import Values
from prepcli.steps.options import require
from prepcli.steps.text.rewriting import TextStep

Part = Literal["domain", "host", "tld", "scheme", "port", "path", "query", "fragment"]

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
    """A column `c_part` for each part of a link.

    `host` is in lower case, `domain` is the host without a leading `www.`, and `tld` is its last label. The
    scheme may be left out, as in `example.com/a`. A part that a link lacks is a gap, and so is every part of
    a cell that is no link. To find a link within a text, put `extract` first.
    """

    name = "url_parts"
    example = (
        "columns:\n  last_ticket:\n    - extract: {pattern: 'https?://\\S+', as: link}\n"
        "    - url_parts: [domain, path]"
    )

    parts: Annotated[tuple[Part, ...], Meta(min_length=1)] = ("domain",)

    def __post_init__(self) -> None:
        require(len(set(self.parts)) == len(self.parts), "a part is listed twice")

    def outputs(self, context: Context) -> list[Made]:
        return [Made(f"{context.name}_{part}", "number" if part == "port" else "text") for part in self.parts]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        cell = pl.first()
        link = pl.when(cell.str.contains(_BARE)).then("//" + cell).otherwise(cell)
        groups = batch.column.to_frame().select(link.str.extract_groups(_URL)).to_series().struct.unnest()
        batch.count(
            Event.UNMATCHED, batch.column.count() - groups["host"].count() - groups["address"].count()
        )
        found = groups.select(_PARTS[part].alias(part) for part in self.parts)
        return list(found.with_columns(pl.col(pl.String).replace("", None)))
