import csv
import errno
import gzip
import io
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from prepcli.data.errors import DataError, UsageError
from prepcli.data.settings import WriteOptions
from prepcli.io.formats import encoder, format_of, write_table
from prepcli.io.parquet.footers import pop_footer


def write(file, name, frames, columns, **options):
    settings, format = WriteOptions(**options), format_of(name)
    encode = pickle.loads(pickle.dumps(encoder(name, format, settings)))
    write_table(name, format, settings, columns, file, map(encode, frames))


def written(frame, name="out.csv", step=None, **options):
    file = io.BytesIO()
    write(file, name, frame.iter_slices(step) if step else [frame], frame.columns, **options)
    return file.getvalue()


def cells(values, dtype=None, **options):
    return written(pl.DataFrame({"x": pl.Series(values, dtype=dtype)}), **options).decode().split("\n")[1:-1]


def indicators(count, rows):
    values = np.random.default_rng(0).integers(0, 2, (count, rows), np.int8)
    return {f"is_{number}": column for number, column in enumerate(values)}


def wide(rows):
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 9, (rows, 1100)) / 4)
    return frame.with_columns(
        text=pl.lit("a"), when=pl.lit(datetime(2024, 1, 2)), missing=pl.lit(None, pl.Int8)
    )


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, check=True, timeout=60
    ).stdout


@pytest.mark.parametrize("path", ["-", "a.csv", "A.CSV", "a.tsv", "a.csv.gz", "a.tsv.zst", os.devnull])
def test_names_that_mean_csv(path):
    assert format_of(path) == "csv"


def test_other_names():
    assert format_of("a.parquet") == format_of("a.csv.pq") == "parquet"
    with pytest.raises(UsageError, match=r"(?s)a\.xlsx.*\.csv\.gz.*\.parquet"):
        format_of("a.xlsx")


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0.1, 1.0, 0.1 + 0.2, 1e-7, None], None, ["0.1", "1.0", "0.30000000000000004", "1e-7", '""']),
        ([True, False], None, ["true", "false"]),
        ([None], None, ['""']),
        (["00501", None, "a,b", 'a"'], pl.Categorical, ["00501", '""', '"a,b"', '"a"""']),
        ([Decimal("1.10")], None, ["1.10"]),
        ([date(24, 1, 2)], None, ["0024-01-02"]),
        ([time(1, 2, 3), time(1, 2, 3, 500)], None, ["01:02:03", "01:02:03.000500"]),
        ([timedelta(days=1, seconds=3)], None, ["P1DT3S"]),
        (
            [datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 2, 3, 4, 5, 120_000)],
            None,
            ["2024-01-02T03:04:05", "2024-01-02T03:04:05.120"],
        ),
        (
            [1_704_164_645_000, None, -5_364_662_400_000],  # Paris was 9 minutes 21 seconds ahead in 1800.
            pl.Datetime("ms", "Europe/Paris"),
            ["2024-01-02T04:04:05+01:00", '""', "1800-01-01T00:00:00+00:00"],
        ),
    ],
)
def test_how_values_are_formatted(values, dtype, expected):
    assert cells(values, dtype) == expected


def test_floats_read_back_exactly():
    values = np.random.default_rng(0).integers(0, 2**64, 5000, np.uint64).view(np.float64)
    values = values[np.isfinite(values)].tolist()
    assert list(map(float, cells(values))) == values


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
@pytest.mark.parametrize("count", [0, 9, 40])
def test_text_and_runs_of_indicators_are_written_as_polars_would(name, separator, count):
    text = ["a,b", "a\tb", 'say "x"', "two\nlines", "a\rb", "", None, " é ", "plain"]
    near_indicators = {"two": [2] * 9, "minus": [-1] * 9, "missing": [None, *[1] * 8]}
    frame = pl.DataFrame({"a,\t": text, **indicators(count, 9), **near_indicators}).cast(
        dict.fromkeys(near_indicators, pl.Int8)
    )
    assert written(frame, name, step=4).decode() == frame.write_csv(separator=separator)


def test_a_table_of_indicators_alone():
    frame = pl.DataFrame(indicators(20, 5))
    assert written(frame).decode() == frame.write_csv()


@pytest.mark.parametrize("name", ["*", "^a.*$", "", 'a"\n'])
@pytest.mark.parametrize(
    "value", [1.5, "a,b", date(2024, 1, 2), datetime(1960, 1, 2, tzinfo=UTC), timedelta(1)]
)
def test_names_are_never_patterns(name, value):
    frame, plain = (pl.DataFrame({first: [value], "ab": [2], **indicators(20, 1)}) for first in (name, "x"))
    rows, expected = (list(csv.reader(io.StringIO(written(f, float=32).decode()))) for f in (frame, plain))
    assert rows == [frame.columns, expected[1]]
    table = pq.read_table(io.BytesIO(written(frame, "a.parquet", float=32)))
    assert table.to_pydict() == frame.to_dict(as_series=False)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([b"\xff"]),
        pl.Series([[float("inf")]]),
        pl.Series([{"a": b"x"}]),
        pl.Series([object()]),
        pl.Series([2**31 - 1]).cast(pl.Date),
        pl.Series([-(2**62)]).cast(pl.Datetime("ms")),
    ],
)
def test_what_csv_cannot_hold_is_refused_by_name(column):
    with pytest.raises(DataError, match=r'(?s)column "odd".*Parquet.*`drop`'):
        written(pl.DataFrame({"fine": [1], "odd": column}))


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_too_large_for_32_bits(name):
    with pytest.raises(DataError, match=r'column "x" holds -1e\+39'):
        written(pl.DataFrame({"x": [float("inf"), None, -1e39]}), name, float=32)


def test_32_bit_floats():
    assert cells([1 / 3, float("inf")], float=32) == ["0.33333334", "inf"]
    data = written(pl.DataFrame({"x": [0.5], "n": [2**40]}), "a.pq", float=32)
    assert pl.read_parquet(data).dtypes == [pl.Float32, pl.Int64]


def test_compressed_csv():
    frame = pl.DataFrame({"n": range(100), "text": ["é,"] * 100})
    zipped = written(frame, "a.csv.gz", step=30)
    assert gzip.decompress(zipped) == written(frame)
    assert zipped[4:8] == bytes(4)  # The timestamp.
    packed = pa.BufferReader(written(frame, "a.tsv.zst", step=30))
    assert pa.CompressedInputStream(packed, "zstd").read() == written(frame, "a.tsv")


def test_no_rows():
    frame = pl.DataFrame(schema={"a": pl.Int8, "b": pl.String})
    assert written(frame) == gzip.decompress(written(frame, "a.csv.gz")) == b"a,b\n"
    for empty in (frame, wide(1).clear()):
        assert_frame_equal(pl.read_parquet(written(empty, "a.parquet")), empty)


def test_no_columns():
    with pytest.raises(DataError, match="no column is left"):
        written(pl.DataFrame())


def test_an_encoder_can_be_shared_by_threads():
    frames = list(pl.DataFrame({"n": range(900), **indicators(20, 900)}).iter_slices(50))
    encode = encoder("a.csv", "csv", WriteOptions())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(encode, frames)) == list(map(encode, frames))


@pytest.mark.parametrize(
    ("options", "codec"),
    [({}, "SNAPPY"), ({"compression": "zstd"}, "ZSTD"), ({"compression": "none"}, "UNCOMPRESSED")],
)
def test_parquet_keeps_values_and_types(options, codec):
    odd = {
        "bytes": [b"\xff", None],
        "list": [[1], []],
        "struct": [{"a": 1}, None],
        "sum": [Decimal("1.10")] * 2,
    }
    for frame in (pl.DataFrame(odd), wide(2)):
        data = written(frame, "a.parquet", step=1, **options)
        assert_frame_equal(pl.read_parquet(data), frame)
        assert pq.read_metadata(io.BytesIO(data)).row_group(0).column(0).compression == codec


@pytest.mark.parametrize("make", [wide, lambda rows: pl.DataFrame({"long": ["x" * 9000] * rows})])
def test_parquet_bytes_do_not_depend_on_the_pieces(make):
    frame = make(8000)
    whole = written(frame, "a.parquet")
    assert pq.read_metadata(io.BytesIO(whole)).num_row_groups > 1
    assert written(frame, "a.parquet", step=1700) == whole
    assert_frame_equal(pl.read_parquet(whole), frame)


def test_bytes_do_not_depend_on_the_core_count():
    code = """
import hashlib, io, os, polars as pl
from prepcli.io.formats import *
n = pl.int_range(300_000)
frame = pl.select(n=n, x=n / 7, text=(n % 99).cast(pl.String), missing=pl.when(n % 3 > 0).then(n))
step = 200_000 // int(os.environ["POLARS_MAX_THREADS"])
for name, rows in ("a.parquet", step), ("a.csv", step), ("a.csv.zst", 200_000):
    file, how = io.BytesIO(), (name, format_of(name), WriteOptions())
    pieces = (encoder(*how)(piece.lazy().sort("n").collect()) for piece in frame.iter_slices(rows))
    write_table(*how, frame.columns, file, pieces)
    print(hashlib.sha256(file.getvalue()).hexdigest())
"""
    assert python(code, POLARS_MAX_THREADS="1") == python(code, POLARS_MAX_THREADS="8") != b""


def test_writing_imports_no_more_than_it_needs():
    code = """
import datetime, io, sys, polars as pl
from prepcli.io.outputs import Outputs
from prepcli.io.formats import *
indicators = {str(n): pl.Series([1], dtype=pl.Int8) for n in range(30)}
narrow = pl.DataFrame({"a": ["x"], "b": [datetime.date.min], **indicators})
wide = pl.DataFrame({str(n): [0.5] for n in range(2000)})
for name, frame in zip(["a.csv", "a.csv.gz", "a.csv.zst", "a.pq", "a.pq"], [narrow] * 4 + [wide]):
    how = name, format_of(name), WriteOptions()
    write_table(*how, frame.columns, io.BytesIO(), [encoder(*how)(frame)])
    print(sorted({"pandas", "pyarrow"} & sys.modules.keys()))
"""
    assert python(code).decode().splitlines() == ["[]"] * 5


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("frame", [pl.DataFrame({"n": range(100_000)}), wide(200)], ids=["narrow", "wide"])
@pytest.mark.parametrize("good", [0, 3])
def test_an_error_from_the_pieces_is_passed_on(name, frame, good):
    error, threads, file = KeyboardInterrupt(), set(), io.BytesIO()

    def frames():
        for _ in range(good):
            threads.add(threading.current_thread())
            yield frame
        raise error

    with pytest.raises(KeyboardInterrupt) as caught:
        write(file, name, frames(), frame.columns)
    assert caught.value is error
    assert threads <= {threading.current_thread()}
    assert not any(thread.name.startswith("parquet") for thread in threading.enumerate())
    assert not file.getvalue()[4:].endswith(b"PAR1")
    assert good or not file.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("frame", [pl.DataFrame({"n": range(100_000)}), wide(2000)], ids=["narrow", "wide"])
def test_a_failed_write_keeps_its_errno_and_stops_early(name, frame):
    class Full(io.RawIOBase):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    frames = iter([frame] * 1000)
    with pytest.raises(OSError, match="No space") as caught:
        write(Full(), name, frames, frame.columns)
    assert caught.value.errno == errno.ENOSPC
    assert len(list(frames)) > 500


@pytest.mark.parametrize("step", [1, 3, 8, 14, 100])
def test_the_footer_is_found_however_the_end_of_a_file_is_cut(step):
    footer = b"footer" + (6).to_bytes(4, "little") + b"PAR1"
    whole = b"the last pages" + footer
    end = [whole[at : at + step] for at in range(0, len(whole), step)]
    assert (pop_footer(end), b"".join(end)) == (footer, b"the last pages")
