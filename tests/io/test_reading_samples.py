"""Public files, which lie beside the project and not in it."""

import csv
import json
from decimal import Decimal

import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from prepcli.data.errors import DataError
from prepcli.data.values.numbers import plain_numbers
from tests.io.reading_helpers import SHARED, needs_shared, read_path

pytestmark = needs_shared


def listed(start):
    lines = (SHARED / "SOURCES.tsv").read_text().splitlines() if SHARED.exists() else []
    files = [file for file in csv.DictReader(lines, delimiter="\t") if file["path"].startswith(start)]
    return [pytest.param(file, id=file["path"]) for file in files]


@pytest.mark.parametrize("file", listed("real/"))
def test_real_files_have_their_shape(file):
    table = read_path(SHARED / file["path"])
    columns = [name for name in table.columns if name not in table.source.unnamed or any(table.column(name))]
    assert (len(table.rows), len(columns)) == (int(file["true_rows"]), int(file["true_columns"]))
    assert not table.warnings


def test_the_london_payments_add_up():
    amounts = pl.Series(read_path(SHARED / "real/london_gla_payments.csv").column("Amount"))
    assert sum(map(Decimal, plain_numbers(amounts, "point"))) == Decimal("31620696.57")


@pytest.mark.parametrize("file", listed("formats/csv-spectrum/csvs/"))
def test_csv_spectrum(file):
    path = SHARED / file["path"]
    expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
    table = read_path(path)
    assert [
        dict(zip(table.columns, [cell or "" for cell in row], strict=True)) for row in table.rows
    ] == expected


@pytest.mark.parametrize("file", listed("formats/parquet/"))
def test_parquet_files_keep_their_values(file):
    path = SHARED / file["path"]
    if path.stem == "int96_from_spark":  # Its writer overflowed on the year 290,000.
        with pytest.raises(DataError, match="is not supported"):
            read_path(path)
        return
    frame = pl.concat(pl.DataFrame(block.series()) for block in read_path(path).blocks)
    assert frame.shape == (int(file["true_rows"]), int(file["true_columns"]))
    assert_frame_equal(frame, pl.from_arrow(pq.ParquetFile(path).read()), check_exact=True)
