"""The steps that choose or combine columns, tables and rows."""

import warnings

import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest, VarianceThreshold, r_regression
from sklearn.linear_model import LogisticRegression, OrthogonalMatchingPursuit
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from benchmarks.rivals.polars_files import split
from benchmarks.rivals.steps import each_part, estimator

N0, N1, PLAN, Y = map(pl.col, ["n0", "n1", "plan", "y"])


def _selected(frame, choose):
    parts = split(frame)
    names = choose(parts["train"])
    return {name: part.select(names) for name, part in parts.items()}


def drop_constant(frame):
    return _selected(frame, lambda train: VarianceThreshold().fit(train).get_feature_names_out().tolist())


def drop_sparse(frame):
    return _selected(frame, lambda train: [x.name for x in train if x.null_count() <= 0.5 * len(x)])


def _uncorrelated(train, correlations):
    high = np.triu(np.abs(correlations) > 0.95, 1).any(axis=0)
    return [name for name, is_high in zip(train.columns, high, strict=True) if not is_high]


def drop_correlated(frame):
    """pandas skips missing values pair by pair, as prepcli does."""
    return _selected(frame, lambda train: _uncorrelated(train, train.to_pandas().corr().to_numpy()))


def drop_correlated_wide(frame):
    return _selected(frame, lambda train: _uncorrelated(train, train.corr().to_numpy()))


def _best(frame, model):
    return _selected(
        frame, lambda train: [*model.fit(train.drop("y"), train["y"]).get_feature_names_out(), "y"]
    )


def select(frame):
    return _best(frame, SelectKBest(k=5))


def select_wide(frame):
    return _best(frame, SelectKBest(lambda x, y: np.abs(r_regression(x, y)), k=20))


def select_iv(frame):
    def information(train, name):
        decile = pl.col(name).qcut(10, allow_duplicates=True)
        counts = train.group_by(decile).agg(events=Y.sum(), others=pl.len() - Y.sum())
        events, others = ((pl.col(each) + 0.5) / pl.sum(each) for each in ("events", "others"))
        return counts.select(((events - others) * (events / others).log()).sum()).item()

    names = frame.drop("y").columns
    return _selected(
        frame, lambda train: [*sorted(names, key=lambda name: -information(train, name))[:5], "y"]
    )


def pca(frame):
    return estimator(frame, PCA(3))


def linear_score(frame):
    def fit(rows):
        terms = [
            pl.col(name).clip(rows[name].min(), rows[name].quantile(share)).alias(f"{name} {share}")
            for name in rows.drop("y").columns
            for share in (0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1)
        ]
        scaler = StandardScaler()
        x, y = scaler.fit_transform(rows.select(terms).to_numpy()), rows["y"].to_numpy()
        chosen = np.flatnonzero(OrthogonalMatchingPursuit().fit(x, y).coef_)
        model = LogisticRegression(C=0.4).fit(x[:, chosen], y)
        weights = model.coef_[0] / scaler.scale_[chosen]
        score = pl.sum_horizontal(terms[at] * weight for at, weight in zip(chosen, weights, strict=True))
        return score + (model.intercept_[0] - weights @ scaler.mean_[chosen])

    parts = split(frame)
    train = parts["train"].with_columns(fold=pl.int_range(pl.len()) % 5)
    rows, fold = train.sample(min(len(train), 10_000), seed=0), pl.col("fold")
    out_of_fold = [pl.when(fold == k).then(fit(rows.filter(fold != k).drop("fold"))) for k in range(5)]
    score = fit(rows.drop("fold"))
    return {
        name: train.select(Y, linear_score=pl.coalesce(out_of_fold))
        if name == "train"
        else part.select(Y, linear_score=score)
        for name, part in parts.items()
    }


def autoencode(frame):
    def fit(train):
        scaler = StandardScaler().fit(train)
        model = MLPRegressor(
            hidden_layer_sizes=(20, 3, 20), activation="tanh", solver="lbfgs", random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(rows := scaler.transform(train), rows)
        (w0, w1, *_), (b0, b1, *_) = model.coefs_, model.intercepts_
        return lambda part: pl.DataFrame(
            np.tanh(np.tanh(scaler.transform(part) @ w0 + b0) @ w1 + b1), orient="row"
        )

    return each_part(frame, fit)


def derive(frame):
    return split(frame.with_columns(ratio=(N0 + N1) / pl.col("n2")))


def drop(frame):
    return split(frame.drop("n0"))


def keep(frame):
    return split(frame.select("n0", "n1", "n2", "n3", "n4"))


def rename(frame):
    return split(frame.rename({"n0": "first"}))


def cast(frame):
    return split(frame.with_columns(pl.col("amount").cast(pl.Float64), pl.col("day").str.to_date()))


def require(frame):
    assert frame.select(((N0 >= 0) & N0.is_not_null() & PLAN.is_in(["p0", "p1", "p2", "p3"])).all()).item()
    return split(frame)


def join(frame):
    return split(frame.join(pl.read_parquet("customers.parquet"), "customer", "left", maintain_order="left"))


def aggregate(frame):
    amount = pl.col("amount")
    totals = (
        pl.read_parquet("orders.parquet")
        .group_by("customer")
        .agg(pl.len(), sum=amount.sum(), max=amount.max())
    )
    return split(frame.join(totals, "customer", "left", maintain_order="left"))


def filter(frame):
    return split(frame.filter(N0 > N1, PLAN != "p0"))


def dedupe(frame):
    return split(frame.unique(keep="first", maintain_order=True))


def drop_missing(frame):
    return split(frame.drop_nulls(["x0", "x1"]))


def _in_train(frame, change):
    parts = split(frame)
    return parts | {"train": change(parts["train"])}


def balance(frame):
    def undersampled(train):
        classes = train.partition_by("y")
        return pl.concat(each.sample(min(map(len, classes)), seed=0) for each in classes)

    return _in_train(frame, undersampled)


def balance_smote(frame):
    def oversampled(train):
        rng, few = np.random.default_rng(0), train.filter(y=1).drop("y").to_numpy()
        near = NearestNeighbors(n_neighbors=min(5, len(few) - 1)).fit(few).kneighbors(return_distance=False)
        own = rng.integers(len(few), size=len(train) - 2 * len(few))
        other = near[own, rng.integers(near.shape[1], size=len(own))]
        new = few[own] + rng.random((len(own), 1)) * (few[other] - few[own])
        return train.vstack(
            pl.DataFrame(new, train.columns[:-1], orient="row").with_columns(y=pl.lit(1, pl.Int64))
        )

    return _in_train(frame, oversampled)


def augment(frame):
    rng = np.random.default_rng(0)
    return _in_train(
        frame,
        lambda train: train.vstack(
            train.with_columns(x + rng.normal(0, 0.1 * x.std(), len(x)) for x in train)
        ),
    )
