"""One scikit-learn estimator, from Parquet to three Parquet splits: CODE DATA FOLDER.

CODE holds its own imports and sets `model`.
"""

import sys
from pathlib import Path

import polars as pl
from scipy import sparse

from benchmarks.rivals.polars_files import split, write

PIECE_ROWS = 20_000


def features(part, model):
    x = part.drop("y", strict=False)
    first = model.steps[0][1] if hasattr(model, "steps") else model
    return x.to_series().to_list() if first.__sklearn_tags__().input_tags.two_d_array is False else x


def write_result(values, others, path):
    if not sparse.issparse(values):
        write(pl.DataFrame(values).hstack(others), path)
        return
    import pyarrow.parquet as pq

    # A sparse result is made dense a piece at a time, or it would not fit in memory.
    def piece(start):
        dense = pl.DataFrame(values[start : start + PIECE_ROWS].toarray(order="F"), orient="row")
        return dense.hstack([each.slice(start, PIECE_ROWS) for each in others]).to_arrow()

    first = piece(0)
    with pq.ParquetWriter(path, first.schema, compression="snappy") as writer:
        writer.write_table(first)
        for start in range(PIECE_ROWS, values.shape[0], PIECE_ROWS):
            writer.write_table(piece(start))


if __name__ == "__main__":
    code, data, folder = sys.argv[1:]
    exec(code, names := {})
    model = names["model"]
    for name, part in split(pl.read_parquet(data)).items():
        x, y = features(part, model), part.get_column("y", default=None)
        values = model.fit_transform(x, y) if name == "train" else model.transform(x)
        write_result(values, [] if y is None else [y], Path(folder, f"{name}.parquet"))
