"""Numbers as people spell them: 1,234.5, 1.234,5, 1 234,5, $65,548, (20), 7E-3 and 12%."""

from typing import Literal

import polars as pl

from prepcli.core.arrays import only_gaps

# "either" is for a file that gives no clue: a cell is then read only if both marks agree on it.
Mark = Literal["point", "comma", "either"]

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc})"
_SIGN = "[-+−]"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:[\s'’][0-9]{{3}})+"
    if thousands == ",":
        grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # Lakhs and crores.
    digits = rf"(?:(?:{grouped}|[0-9]+)(?:{decimal}[0-9]*)?|{decimal}[0-9]+)"
    amount = rf"(?:{_CURRENCY}\s*{digits}|{digits}(?:[eE]{_SIGN}?[0-9]+|\s*(?:{_CURRENCY}|%))?)"
    signed = rf"(?:{_SIGN}\s*)?{amount}|{_CURRENCY}\s*{_SIGN}\s*{digits}"
    bracketed = rf"\(\s*{amount}\s*\)|{_CURRENCY}\s*\(\s*{digits}\s*\)|\({digits}\)\s*(?:{_CURRENCY}|%)"
    return f"^(?:{signed}|{bracketed})$"


PATTERNS = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


def parse_numbers(text: pl.Series, mark: Mark) -> pl.Series:
    """Trimmed text as floats, null where it is no number. "inf" and "nan" are read as they say."""
    quick = _with_point(text, mark).cast(pl.Float64, strict=False)
    if quick.null_count() == text.null_count():
        return quick
    rest = (quick.is_null() & text.is_not_null()).arg_true()
    return quick.scatter(rest, plain_numbers(text.gather(rest), mark).cast(pl.Float64, strict=False))


def plain_numbers(text: pl.Series, mark: Mark) -> pl.Series:
    """Each number with its digits as they came, but a point and no trimmings; null where it is none."""
    if mark == "either":
        point, comma = plain_numbers(text, "point"), plain_numbers(text, "comma")
        return point.fill_null(comma).set((point != comma).fill_null(False), None)
    plain = only_gaps(text.dtype, len(text))
    found = text.str.contains(PATTERNS[mark]).arg_true()
    if found.is_empty():
        return plain
    cell = pl.first()
    digits = cell.str.replace_all("−", "-", literal=True).str.replace("(", "-", literal=True)
    digits = digits.str.replace(_CURRENCY, "").str.replace_all(r"[\s'’)%]", "")
    digits = digits.str.replace_all("," if mark == "point" else ".", "", literal=True)
    digits = digits.str.replace(",", ".", literal=True)
    # An exponent moves the point with one rounding; dividing by 100 would take two.
    hundredths = (digits + "e-2").cast(pl.Float64, strict=False).cast(pl.String)
    respelt = pl.when(cell.str.contains("%", literal=True)).then(hundredths).otherwise(digits)
    return plain.scatter(found, text.gather(found).to_frame().select(respelt).to_series())


def fits_both_marks(text: pl.Series) -> pl.Series:
    return text.str.contains(PATTERNS["point"]) & text.str.contains(PATTERNS["comma"])


def _with_point(text: pl.Series, mark: Mark) -> pl.Series:
    """Text that a plain cast reads rightly or not at all."""
    if mark == "point":
        return text
    text = text.str.replace(".", "_", literal=True)
    return text.str.replace(",", ".", literal=True) if mark == "comma" else text
