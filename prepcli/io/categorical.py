"""Frames as Arrow tables whose categories have no order.

Polars marks an Enum as ordered, and LightGBM takes an ordered pandas Categorical for a number.
"""

from base64 import b64encode
from typing import Any

import polars as pl


def to_arrow(frame: pl.DataFrame) -> Any:
    table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pl.Enum):
            import pyarrow as pa

            field = table.field(index)
            unordered = pa.dictionary(field.type.index_type, field.type.value_type)
            chunks = [pa.DictionaryArray.from_arrays(c.indices, c.dictionary) for c in table[index].chunks]
            table = table.set_column(index, field.with_type(unordered), pa.chunked_array(chunks, unordered))
    return table


def parquet_metadata(frame: pl.DataFrame) -> dict[str, str]:
    """The Arrow schema for a Parquet file of such rows, if Polars' own will not do."""
    if not any(isinstance(dtype, pl.Enum) for dtype in frame.dtypes):
        return {}
    return {"ARROW:schema": b64encode(to_arrow(frame.head(0)).schema.serialize()).decode()}
