"""Parse formatted numbers: 1,234.5, 1.234,5, 1 234,5, $65,548, (20), 7.25-, 7E-3 and 12%."""

from functools import cache
from typing import Literal

import numpy as np
import polars as pl

from prepcli.data.arrays import FEW_ROWS, Floats, Mask, all_missing, floats, mask, set_missing
from prepcli.data.values.text import as_text, without_invisibles

# The decimal mark to parse with. With "either", a cell is parsed unless the two marks give different numbers.
# With "undecided", nor is a cell with a decimal comma, since it may be a list of codes.
Mark = Literal["point", "comma", "either", "undecided"]

EXACT_INTEGERS = 2.0**53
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
    # 12- may be a code, and 12.- is a round price. An apostrophe keeps a spreadsheet from seeing a formula.
    marked = rf"(?:(?:{grouped})(?:{decimal}[0-9]+)?|[0-9]*{decimal}[0-9]+)[-−]"
    negative = rf"{_CURRENCY}\s*{marked}|{marked}(?:\s*(?:{_CURRENCY}|%))?|'-{amount}"
    return f"^(?:{signed}|{bracketed}|{negative})$"


PATTERNS = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


def parse_numbers(text: pl.Series, mark: Mark) -> pl.Series:
    """Parse trimmed text as floats, with null where it is not a number. "inf" and "nan" are floats too."""
    return parse_amounts(text, mark)[0]


def parse_amounts(text: pl.Series, mark: Mark) -> tuple[pl.Series, pl.Series | None]:
    """As `parse_numbers`, and the currency of each number if any has one."""
    # A plain cast must either read a cell rightly or fail.
    plain = text if mark == "point" else text.str.replace(".", "_", literal=True)
    plain = plain.str.replace(",", ".", literal=True) if mark == "comma" else plain
    quick = plain.cast(pl.Float64, strict=False)
    if quick.null_count() == text.null_count():
        return quick, None
    rest = (quick.is_null() & text.is_not_null()).arg_true()
    cells = text.gather(rest)
    numbers = plain_numbers(cells, mark).cast(pl.Float64, strict=False)
    signs = currencies(cells, numbers)
    return quick.scatter(rest, numbers), None if signs is None else text.clear(len(text)).scatter(rest, signs)


def currencies(text: pl.Series, numbers: pl.Series) -> pl.Series | None:
    """The currency sign of each cell that gave a number, or None if no cell has one."""
    if numbers.null_count() == len(numbers):
        return None
    signs = text.str.extract(_CURRENCY, 0).set(numbers.is_null(), None)
    return signs.str.normalize("NFKC") if signs.count() else None


def are_exact(values: Floats) -> bool:
    """Whether all values are finite, and too small for a whole number to have been rounded to one of them."""
    if values.size <= FEW_ROWS:
        return not np.count_nonzero(np.abs(values) >= EXACT_INTEGERS)
    ends = np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)
    return bool(max(ends) < EXACT_INTEGERS)


def _all_digits(cells: pl.Series, mark: Mark) -> pl.Series:
    """`plain_numbers` of text or typed values, without a plus or trailing zeros after the point."""
    digits = plain_numbers(as_text(cells).str.strip_chars(), mark if cells.dtype == pl.String else "point")
    return digits.str.strip_prefix("+").str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")


def long_digits(cells: pl.Series, values: pl.Series, mark: Mark, among: Mask, fractions: bool) -> pl.Series:
    """All the digits of the whole numbers `among` some rows, and of `fractions` that their floats round.

    It is null for other cells.
    """
    digits = _all_digits(cells, mark)
    is_long = among & mask(digits.str.contains("^-?[0-9]+$"))
    if fractions:
        significant = digits.str.replace(".", "", literal=True).str.strip_chars_start("-0").str.len_bytes()
        is_rounded = (significant > 15) & (digits != values.cast(pl.String))
        is_long |= mask(is_rounded & digits.str.contains(r"\.[0-9]+$"))
    return set_missing(digits, ~is_long)


def rounding_errors(cells: pl.Series, numbers: Floats, mark: Mark) -> Floats:
    """What each whole number lost when it became a float. Only those from 2^53 up lose anything."""
    errors, long = np.zeros(len(numbers)), np.flatnonzero(np.abs(numbers) >= EXACT_INTEGERS)
    if len(long) and not cells.dtype.is_float():
        exact = _all_digits(cells.gather(long), mark).cast(pl.Int128, strict=False)
        rounded = pl.Series(numbers[long]).cast(pl.Int128, strict=False)
        errors[long] = floats((exact - rounded).cast(pl.Float64).fill_null(0))
    return errors


def whole_numbers(numbers: pl.Series, errors: pl.Series, dtype: type[pl.DataType] = pl.Int64) -> pl.Series:
    """Floats and their `rounding_errors` as exact integers; null where one has a fraction or does not fit."""
    numbers = numbers.cast(pl.Float64)
    whole = numbers.cast(pl.Int128, strict=False) + errors.cast(pl.Int128, strict=False)
    return whole.cast(dtype, strict=False).set((numbers != numbers.floor()).fill_null(False), None)


def plain_numbers(text: pl.Series, mark: Mark) -> pl.Series:
    """Numbers as plain text: the same digits, a decimal point and no other formatting. Others are null."""
    if mark in ("either", "undecided"):
        point, comma = plain_numbers(text, "point"), plain_numbers(text, "comma")
        ambiguous = (point != comma).fill_null(False)
        if mark == "undecided":
            ambiguous |= point.is_null()
        return point.fill_null(comma).set(ambiguous, None)
    text = without_invisibles(text)
    plain = all_missing(text.dtype, len(text))
    found = text.str.contains(PATTERNS[mark]).arg_true()
    if found.is_empty():
        return plain
    reformatted = _reformatted(mark, text.str.contains("[0-9][-−]").any())
    return plain.scatter(found, text.gather(found).to_frame().select(reformatted).to_series())


@cache
def _reformatted(mark: Mark, has_trailing_minus: bool) -> pl.Expr:
    cell = pl.first()
    digits = cell.str.replace_all("−", "-", literal=True).str.replace("(", "-", literal=True)
    digits = digits.str.replace(_CURRENCY, "").str.replace_all(r"[\s'’)%]", "")
    digits = digits.str.replace_all("," if mark == "point" else ".", "", literal=True)
    digits = digits.str.replace(",", ".", literal=True)
    if has_trailing_minus:
        digits = digits.str.replace("^(.+)-$", "-${1}")
    # An exponent moves the point with one rounding; dividing by 100 would take two.
    hundredths = (digits + "e-2").cast(pl.Float64, strict=False).cast(pl.String)
    return pl.when(cell.str.contains("%", literal=True)).then(hundredths).otherwise(digits)


def fits_a_mark(text: pl.Series) -> pl.Series:
    """The cells that are numbers with some decimal mark."""
    return text.str.contains(PATTERNS["point"]) | text.str.contains(PATTERNS["comma"])
