"""Convert values to text, normalize text, and find the missing-value markers in it."""

import numpy as np
import polars as pl

from prepcli.data.arrays import FEW_ROWS, map_unique, mask, out_of_calendar, set_missing
from prepcli.data.errors import DataError
from prepcli.data.schema import MARKERS, ColumnSchema

_LOWERCASE_MARKERS = ["", *sorted({marker.lower() for marker in MARKERS})]
# Zero-width spaces, soft hyphens, direction marks and byte-order marks.
_INVISIBLE = r"[\u00ad\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
# Joiners shape emoji and several scripts, but mean nothing at an end or beside ASCII.
_JOINERS = r"[\u200c\u200d]+"
_IDLE_JOINERS = rf"(^|[\x00-\x7f]){_JOINERS}|{_JOINERS}($|[\x00-\x7f])"
_STYLED_LETTERS = r"([A-Za-z])[\ufe0e\ufe0f]+"  # These select the style of an emoji, and of no letter.
_SPACES = r"[\u00a0\u2000-\u200a\u202f\u205f]"
# A spreadsheet's formula for a text. Text that would itself start a formula stays inside it.
_TEXT_FORMULA = r'^="((?:[^-+=@"\s][^"]*|[-+][0-9 .,]+)?)"$'


def without_formulas(text: pl.Series) -> pl.Series:
    """With 00501 for ="00501", which exports write to keep leading zeros. The same series if it has none."""
    if len(text) <= FEW_ROWS and not any(cell and cell[0] == "=" for cell in text.to_list()):
        return text
    if not ((text >= '="') & (text < "=#")).any():  # "#" follows the quote, and comparing is fast.
        return text
    return text.str.replace(_TEXT_FORMULA, "${1}").replace("", None)


def without_invisibles(text: pl.Series) -> pl.Series:
    if not text.str.contains(f"{_INVISIBLE}|{_JOINERS}").any():
        return text
    return text.str.replace_all(_INVISIBLE, "").str.replace_all(_IDLE_JOINERS, "${1}${2}").str.strip_chars()


def _is_trimmed_ascii(text: pl.Series) -> bool:
    """Only that has as many characters, once trimmed, as it had bytes. A pattern is far slower on prose."""
    return not (text.str.strip_chars().str.len_chars() != text.str.len_bytes()).any()


def normalized(text: pl.Series) -> pl.Series:
    """Trimmed and in NFC, with plain spaces and no invisible characters."""
    if _is_trimmed_ascii(text):
        return text
    text = without_invisibles(text).str.replace_all(_STYLED_LETTERS, "${1}")
    return text.str.replace_all(_SPACES, " ").str.strip_chars().str.normalize("NFC")


def clean_text(text: pl.Series, schema: ColumnSchema) -> pl.Series:
    """`normalized` text, with the column's missing-value markers set to null."""
    if len(text) <= FEW_ROWS and not schema.missing and all(map(_is_clean, text.to_list())):
        return text
    if not _is_trimmed_ascii(text):
        text = map_unique(text, normalized)
    if schema.type != "text":
        return map_unique(text, lambda text: text.set(is_marker(text, schema), None))
    markers = ["", *(marker for marker in MARKERS if marker not in schema.levels), *(schema.missing or ())]
    return set_missing(text, mask(text.is_in(markers)))


def _is_clean(cell: str | None) -> bool:
    return cell is None or (
        cell.isascii() and cell == cell.strip() and cell.lower() not in _LOWERCASE_MARKERS
    )


def is_marker(text: pl.Series, schema: ColumnSchema) -> pl.Series:
    """The cells that are missing values in a number, date or boolean column."""
    return text.str.to_lowercase().is_in(_LOWERCASE_MARKERS) | text.is_in(schema.missing or ())


def as_text(cells: pl.Series) -> pl.Series:
    """Typed values as a CSV file would have them."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype in (pl.Date, pl.Datetime) and (infinite := out_of_calendar(cells)).any():
        words = pl.Series(np.where(mask(cells.to_physical() < 0), "-infinity", "infinity"))
        return words.zip_with(pl.Series(infinite), as_text(set_missing(cells, infinite)))
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone is None:
        return iso_text(cells)
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if is_string_list(cells.dtype):
        return json_text(cells)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise DataError(f"has {cells.dtype} values, which no step can read")
    return cells.cast(pl.String)


def json_text(cells: pl.Series) -> pl.Series:
    objects = cells.to_frame("v").to_struct().struct.json_encode()
    return set_missing(objects.str.slice(len('{"v":')).str.head(-1), mask(cells.is_null()))


def fits_json(cells: pl.Series) -> bool:
    """Whether all values, however nested, are of the types that JSON has."""
    if cells.dtype == pl.List:
        return fits_json(cells.alias("").explode(empty_as_null=True))
    if cells.dtype == pl.Struct:
        return all(map(fits_json, cells.struct.unnest()))
    if cells.dtype.is_float():
        return not cells.is_infinite().any()
    return cells.dtype.is_integer() or cells.dtype in (pl.String, pl.Boolean, pl.Null)


def is_string_list(dtype: pl.DataType) -> bool:
    """Lists that are all empty have no type of item, and count too."""
    return isinstance(dtype, pl.List) and dtype.inner in (pl.String, pl.Null)


def iso_text(dates: pl.Series) -> pl.Series:
    """Times in ISO format. Midnight is written as the date alone."""
    return dates.dt.to_string("%Y-%m-%dT%H:%M:%S%.f").str.strip_suffix("T00:00:00")
