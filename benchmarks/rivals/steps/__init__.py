"""Each job of `benchmarks/steps/` as a user would write it, in the module that is named after its file.

A script takes a Polars frame, and returns its train, validation and test parts. It finds any other file in
the working directory.
"""

import polars as pl
from scipy import sparse

from benchmarks.rivals.polars_files import split


def each_part(frame, fit):
    """`fit` takes train, and returns the function that transforms a part."""
    parts = split(frame)
    transform = fit(parts["train"])
    return {name: transform(part) for name, part in parts.items()}


def with_columns(frame, fit):
    """`fit` takes train, and returns expressions."""
    parts = split(frame)
    expressions = fit(parts["train"])
    return {name: part.with_columns(expressions) for name, part in parts.items()}


def estimator(frame, model, column=None):
    """A scikit-learn transformer, on one column as a list or else on all but the target `y`."""
    parts = {}
    for name, part in split(frame).items():
        x, y = (
            part[column].to_list() if column else part.drop("y", strict=False),
            part.get_column("y", default=None),
        )
        values = model.fit_transform(x, y) if name == "train" else model.transform(x)
        values = pl.DataFrame(values.toarray(order="F") if sparse.issparse(values) else values, orient="row")
        parts[name] = values if y is None else values.with_columns(y)
    return parts
