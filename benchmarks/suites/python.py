"""The `orders` recipe on a pandas DataFrame, against the same ColumnTransformer, inside one process."""

import statistics
import time
from itertools import product

import pandas as pd

import prepcli
from benchmarks import tables
from benchmarks.reports import table
from benchmarks.rivals.pandas_files import split, with_date_parts
from benchmarks.timing import RECIPES, BenchmarkError

RUNS = 5
ROWS = 1_000_000
ONE_ROW_CALLS = 20  # In each run.


def run(settings):
    made = tables.make("orders", settings.rows(ROWS), settings.seed)
    frame = made.to_pandas()
    tools = {"prepcli": _prepcli} if settings.alone else {"prepcli": _prepcli, "scikit-learn": _sklearn}
    fitted = {name: fit(frame)[0] for name, fit in tools.items()}  # This also pays for the imports.
    rows = []
    for job, _ in settings.jobs(["fit", "apply", "one-row", "record"]):
        is_single = job in ("one-row", "record")
        data = frame.head(1) if is_single else frame
        records = made.head(ONE_ROW_CALLS).to_dicts()  # Plain Python values, as a web handler has.
        times = {name: [] for name in tools}
        for _, (name, fit) in product(range(settings.runs), tools.items()):
            for call in range(ONE_ROW_CALLS if is_single else 1):
                given = records[call % len(records)] if job == "record" else data
                start = time.perf_counter()
                parts = fit(given)[1] if job == "fit" else [fitted[name](given)]
                times[name].append(time.perf_counter() - start)
                if job != "record" and sum(map(len, parts)) != len(data):
                    raise BenchmarkError(f"{name} lost rows in {job}")
        found = {name: statistics.median(each) for name, each in times.items()}
        rows.append({"job": job, "rows": f"{len(data):,}"})
        rows[-1] |= {name: f"{seconds * 1000:,.2f} ms" for name, seconds in found.items()}
        if not settings.alone:
            rows[-1]["times as fast"] = f"{found['scikit-learn'] / found['prepcli']:.2f}"
    return table(rows)


def _prepcli(frame):
    """The function that applies the fit, and the three splits."""
    fitted = prepcli.fit(RECIPES / "orders.yaml", frame)
    return fitted.state.apply, [fitted.train, fitted.validation, fitted.test]


def _sklearn(frame):
    from benchmarks.rivals.transformers import transformer

    train, *held_out = split(with_date_parts(frame)).values()
    model = transformer("orders", train.columns, "pandas")
    parts = [model.fit_transform(train, train["y"]), *map(model.transform, held_out)]

    def apply(new):
        rows = pd.DataFrame([new]).astype(frame.dtypes) if isinstance(new, dict) else new
        return model.transform(with_date_parts(rows))

    return apply, parts
