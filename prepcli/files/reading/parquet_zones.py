"""Parquet times at a fixed offset such as +05:30. Polars has such zones for whole hours only."""

from typing import Any

import polars as pl
import pyarrow as pa

from prepcli.core.errors import DataError
from prepcli.core.values.dates import offset_name
from prepcli.core.words import quoted

# The zones that keep one of these offsets all year.
_ZONES = {
    "-09:30": "Pacific/Marquesas",
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+08:45": "Australia/Eucla",
    "+09:30": "Australia/Darwin",
}


def with_named_zone(kind: Any) -> Any:
    zone = _ZONES.get(kind.tz) if pa.types.is_timestamp(kind) else None
    return pa.timestamp(kind.unit, zone) if zone else kind


def check_offsets(times: pl.Series, zone: str, name: str, file: str) -> None:
    """`times` were stored in `zone` and are held in another, which must give each the same time of day."""
    offsets = (times.dt.base_utc_offset() + times.dt.dst_offset()).dt.total_minutes().drop_nulls().unique()
    if other := next((own for own in map(offset_name, offsets) if own != zone), None):
        raise DataError(
            f"column {quoted(name)} is in the time zone {zone}, and would be read at {other}",
            at=file,
            hint="name the zone or offset to use, with `timezone` under `read:` (--timezone)",
        )
