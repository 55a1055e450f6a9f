"""One job in one tool: TOOL RECIPE fit|apply DATA FOLDER. A tool imports only what it needs."""

import pickle
import sys
from functools import partial
from pathlib import Path

from benchmarks.rivals import CATEGORIES, numbers


def floor(recipe, mode, source, state, path):
    """No steps: the table is only read, split if it is a fit, and written."""
    from benchmarks.rivals.polars_files import scan, split, write

    for name, part in (split(scan(source).collect()) if mode == "fit" else {"new": scan(source)}).items():
        write(part, path(name))


def polars_ds(recipe, mode, source, state, path):
    from polars_ds.pipeline import Blueprint, Pipeline

    from benchmarks.rivals.polars_files import scan, split, write

    if mode == "apply":
        fitted = Pipeline.from_json(state.read_text())
        write(fitted.transform(scan(source, recipe), return_lazy=True), path("new"))
        return
    parts = split(scan(source, recipe).collect())
    xs = numbers(parts["train"].columns)
    plan = Blueprint(parts["train"], target="y").impute(xs, "median")
    plan = plan.winsorize(xs, 0.01, 0.99, "linear").scale(xs, "standard")
    if recipe == "orders":
        plan = plan.one_hot_encode(CATEGORIES).target_encode(["merchant"], target="y", default="mean")
    fitted = plan.materialize()
    state.write_text(fitted.to_json())
    for name, part in parts.items():
        write(fitted.transform(part.lazy(), return_lazy=True), path(name))


def gators(recipe, mode, source, state, path):
    from gators.clippers import QuantileClipper
    from gators.encoders import OneHotEncoder, TargetEncoder
    from gators.imputers import NumericImputer
    from gators.scalers import StandardScaler

    from benchmarks.rivals.polars_files import scan, split, write

    def through(steps, frame):
        for step in steps:
            frame = step.transform(frame)
        return frame

    if mode == "apply":
        write(through(pickle.loads(state.read_bytes()), scan(source, recipe).collect()), path("new"))
        return
    parts = split(scan(source, recipe).collect())
    train = parts.pop("train")
    xs = numbers(train.columns)
    steps = [
        NumericImputer(strategy="median", subset=xs),
        QuantileClipper(subset=xs, lower_quantile=0.01, upper_quantile=0.99),
        StandardScaler(subset=xs),
    ]
    if recipe == "orders":
        steps += [OneHotEncoder(subset=CATEGORIES), TargetEncoder(subset=["merchant"])]
    for step in steps:
        train = step.fit(train, train["y"]).transform(train)
    state.write_bytes(pickle.dumps(steps))
    write(train, path("train"))
    for name, part in parts.items():
        write(through(steps, part), path(name))


def sklearn(library, recipe, mode, source, state, path):
    if library == "polars":
        from benchmarks.rivals.polars_files import scan, split, write

        parts = {"new": scan(source, recipe).collect()}
    else:
        from benchmarks.rivals.pandas_files import read, split, write

        parts = {"new": read(source, recipe)}
    if mode == "fit":
        from benchmarks.rivals.transformers import transformer

        parts = split(parts.pop("new"))
        train = parts.pop("train")
        model = transformer(recipe, train.columns, library)
        write(model.fit_transform(train, train["y"]), path("train"))
        state.write_bytes(pickle.dumps(model))
    else:
        model = pickle.loads(state.read_bytes())
    for name, part in parts.items():
        write(model.transform(part), path(name))


TOOLS = {
    "floor": floor,
    "polars-ds": polars_ds,
    "gators": gators,
    "sklearn-polars": partial(sklearn, "polars"),
    "sklearn-pandas": partial(sklearn, "pandas"),
}

if __name__ == "__main__":
    tool, recipe, mode, data, folder = sys.argv[1:]
    source = Path(data)
    TOOLS[tool](recipe, mode, source, Path(folder, "state"), lambda name: Path(folder, name + source.suffix))
