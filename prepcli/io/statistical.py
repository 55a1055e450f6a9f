"""Stata and SAS files, which pandas reads whole."""

import re
import struct
import warnings
from contextlib import closing, suppress
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from prepcli.data.errors import DataError
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.settings import FileLayout, is_inherited
from prepcli.data.values.numbers import EXACT_INTEGERS
from prepcli.io.decoding import Decoder
from prepcli.io.frames import FrameSource, open_frame
from prepcli.io.inputs import Input
from prepcli.io.source import Source

MAX_BYTES = 2**30
_BETWEEN = "\n\x1e\n"
_CARD = 80  # A transport file is padded to a multiple of this.
_XPORT_ZERO = 16.0**-65  # What pandas can make of a zero.
_XPORT_UNITS = {  # Milliseconds, and the formats of the columns that count in them.
    86_400_000: rb"DATE|(?:YYMMDD|MMDDYY|DDMMYY)[BCDNPS]?|(?:[BE]|IS)8601DA|MONYY|(?:WEEK|WORD)DAT[EX]",
    1000: rb"DATETIME|DATEAMPM|(?:[BE]|IS)8601DT",
}
# pandas checks little, so damage shows as any of these.
_FAILURES = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, AssertionError, OSError)

# A pandas frame, and whether its encoding is unknown. Then each byte of its text is one character.
_Read = tuple[Any, bool]


def open_file(path: str, file: Input, layout: FileLayout, like: Source | None) -> Source:
    notes: list[Note] = []
    frame, is_undecoded = _read(_whole(file), file.name, layout, notes)
    found = open_frame(frame, file.name)
    columns = found.block().series()
    if is_undecoded:
        columns |= _decoded(columns, Decoder(file.name, layout, notes), file.name)
    table = pl.DataFrame({name: _narrowed(cells) for name, cells in columns.items()})
    source = FrameSource(table, file.name, found.converted_to_text())
    source.notes += [*found.notes, *notes]
    return source


def _whole(file: Input) -> bytes:
    data = BytesIO()
    with closing(file.chunks(final=True)) as chunks:
        for chunk in chunks:
            data.write(chunk)
            if data.tell() > MAX_BYTES:
                message = f"the file is larger than the limit of {MAX_BYTES // 2**30} GiB for Stata and SAS"
                raise DataError(message, at=file.name, hint="export it as CSV or Parquet")
    return data.getvalue()


def _read(data: bytes, name: str, layout: FileLayout, notes: list[Note]) -> _Read:
    is_xport, is_sas = data.startswith(b"HEADER"), data.startswith(b"\0")
    try:
        with warnings.catch_warnings(action="ignore"):
            if is_sas:
                return _read_sas(data, bool(layout.encoding) and not is_inherited(layout, "encoding"))
            return _read_xport(data, name) if is_xport else _read_stata(data, name, notes)
    except (*_FAILURES, StopIteration, struct.error) as error:
        message = f"the {'SAS' if is_sas or is_xport else 'Stata'} file is damaged or cut short"
        reason = str(error).strip().partition("\n")[0][:200]
        raise DataError(message, at=name, hint=f"the reader said: {reason}" if reason else None) from error


def _read_stata(data: bytes, name: str, notes: list[Note]) -> _Read:
    release = re.match(rb"<stata_dta><header><release>([0-9]+)", data)
    if release and b"</stata_dta>" not in data[-100:]:  # Or the value labels, which come last, would be lost.
        raise ValueError("the closing tag is missing")
    is_undecoded = not release or int(release[1]) < 118
    with suppress(ValueError):
        return pd.read_stata(BytesIO(data)), is_undecoded
    frame, coded = pd.read_stata(BytesIO(data), convert_categoricals=False), []

    def label(columns: list[str]) -> None:
        """pandas refuses a column in which two codes share a label. Halving finds those."""
        try:
            frame[columns] = pd.read_stata(BytesIO(data), columns=columns)
        except ValueError:
            if len(columns) == 1:
                coded.append(quoted(columns[0]))
            else:
                label(columns[: len(columns) // 2])
                label(columns[len(columns) // 2 :])

    label(list(frame.columns))
    text = f"{name}: kept the codes of {listed(coded)}, as the value labels do not tell them apart"
    notes.append(Note(text, warning=True))
    return frame, is_undecoded


def _read_sas(data: bytes, has_encoding: bool) -> _Read:
    with pd.read_sas(BytesIO(data), format="sas7bdat", encoding="latin-1", iterator=True) as reader:
        is_undecoded = has_encoding or reader.inferred_encoding.startswith("unknown")
    encoding = "latin-1" if is_undecoded else "infer"
    return pd.read_sas(BytesIO(data), format="sas7bdat", encoding=encoding), is_undecoded


def _read_xport(data: bytes, name: str) -> _Read:
    if not data.startswith(b"HEADER RECORD*******LIBRARY"):
        hint = "save it as version 5, or as .sas7bdat"
        raise DataError("SAS transport files of version 8 or 9 are not supported", at=name, hint=hint)
    if data.count(b"HEADER RECORD*******MEMBER  HEADER RECORD") > 1:
        raise DataError("the SAS transport file holds several tables", at=name, hint="export them one by one")
    with pd.read_sas(BytesIO(data), format="xport", encoding="latin-1", iterator=True) as reader:
        # pandas takes blank text in the last rows for padding, and so counts too few.
        filled = max(len(data) - _CARD + 1, len(data[:-_CARD]) + len(data[-_CARD:].rstrip(b" ")))
        reader.nobs = -((reader.record_start - filled) // reader.record_length)
        if len(data) % _CARD or reader.record_start + reader.nobs * reader.record_length > len(data):
            raise ValueError("its last row is incomplete")
        frame = reader.read() if reader.nobs > 0 else pd.DataFrame(columns=reader.columns)
    for column, field in zip(frame.columns, reader.fields, strict=True):
        if field["ntype"] == "numeric" and len(frame):
            frame[column] = frame[column].replace(_XPORT_ZERO, 0)
            for unit, formats in _XPORT_UNITS.items():
                if re.fullmatch(formats, field["nform"].upper()):
                    ticks = (frame[column] * unit).round().to_numpy()
                    frame[column] = np.datetime64("1960", "ms") + ticks.astype("m8[ms]")
    return frame, True


def _decoded(columns: dict[str, pl.Series], decoder: Decoder, name: str) -> dict[str, pl.Series]:
    """The text columns in their true encoding, which is found as that of a CSV file is."""
    texts = {name: cells.alias("") for name, cells in columns.items() if cells.dtype == pl.String}
    values = pl.concat([pl.Series(dtype=pl.String), *texts.values()])
    if not (raw := values.filter(values.str.contains(r"[^\x00-\x7f]")).unique(maintain_order=True).to_list()):
        return {}
    try:
        text = b"".join(decoder.to_utf8(iter([_BETWEEN.join(raw).encode("latin-1")]))).decode()
    except DataError as error:
        error.at = name
        raise
    return {name: cells.replace(raw, text.split(_BETWEEN)) for name, cells in texts.items()}


def _narrowed(cells: pl.Series) -> pl.Series:
    """Empty text is missing. pandas gives integers with missing values as floats, and dates as times."""
    cells = cells.alias("")
    if cells.dtype == pl.String:
        return cells.set(cells == "", None)
    if cells.dtype.is_float() and cells.count():
        is_whole = (cells == cells.floor()) & (cells.abs() < EXACT_INTEGERS)
        return cells.cast(pl.Int64) if is_whole.all() else cells
    if cells.dtype == pl.Datetime and (cells == cells.dt.truncate("1d")).all():
        return cells.cast(pl.Date)
    return cells.cast(pl.Int64) if cells.dtype.is_integer() else cells
