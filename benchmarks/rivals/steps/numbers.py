"""The steps on numbers."""

import polars as pl
from sklearn import preprocessing as pre
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from benchmarks.rivals import numbers
from benchmarks.rivals.polars_files import split
from benchmarks.rivals.steps import each_part, estimator, with_columns


def impute(frame):
    return with_columns(frame, lambda train: [pl.col(x.name).fill_null(x[0]) for x in train.median()])


def _by_customer(frame, statistics, transform):
    """Join each customer's statistics of each column, with the overall ones for a customer that has none."""
    xs = numbers(frame.columns)
    wanted = {f"{x}_{i}": each for x in xs for i, each in enumerate(statistics(pl.col(x)))}

    def fit(train):
        table, overall = train.group_by("customer").agg(**wanted), train.select(**wanted).row(0, named=True)
        new = [
            transform(pl.col(x), *(pl.col(n).fill_null(overall[n]) for n in wanted if n.startswith(f"{x}_")))
            for x in xs
        ]
        return lambda part: part.join(table, "customer", "left", maintain_order="left").select(
            *new, "customer"
        )

    return each_part(frame, fit)


def impute_by(frame):
    return _by_customer(frame, lambda x: [x.median()], pl.Expr.fill_null)


def as_missing(frame):
    return split(frame.with_columns(pl.all().replace([0, -200], None)))


def impute_knn(frame):
    return estimator(frame, make_pipeline(pre.StandardScaler(), KNNImputer()))


def impute_iterative(frame):
    return estimator(frame, make_pipeline(pre.StandardScaler(), IterativeImputer(Ridge())))


def _quartiles(x):
    return [x.quantile(0.25, "linear"), x.quantile(0.75, "linear")]


def _clipped(x, low, high):
    return x.clip(low - 1.5 * (high - low), high + 1.5 * (high - low))


def outliers(frame):
    return with_columns(frame, lambda train: [_clipped(pl.col(x.name), *_quartiles(x)) for x in train])


def outliers_by(frame):
    return _by_customer(frame, _quartiles, _clipped)


def clip(frame):
    return split(frame.with_columns(pl.all().clip(0, 10)))


def scale(frame):
    return estimator(frame, pre.StandardScaler())


def scale_by(frame):
    return _by_customer(frame, lambda x: [x.mean(), x.std()], lambda x, mean, std: (x - mean) / std)


def scale_rows(frame):
    return estimator(frame, pre.Normalizer())


def quantile(frame):
    return estimator(frame, pre.QuantileTransformer(n_quantiles=min(1000, frame.height // 2), subsample=None))


def log(frame):
    return split(frame.with_columns(pl.all().log()))


def log1p(frame):
    return split(frame.with_columns(pl.all().log1p()))


def sqrt(frame):
    return split(frame.with_columns(pl.all().sqrt()))


def linear(frame):
    return split(frame.with_columns(pl.all() * 1.8 + 32))


def round(frame):
    return split(frame.with_columns(pl.all().round(1)))


def polynomial(frame):
    return estimator(frame, pre.PolynomialFeatures(include_bias=False, order="F"))


def power(frame):
    return estimator(frame, pre.PowerTransformer(standardize=False))


def bin(frame):
    return estimator(frame, pre.KBinsDiscretizer(encode="ordinal", quantile_method="linear", subsample=None))


def bin_tree(frame):
    def binned(train, name):
        model = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=5, min_samples_leaf=0.05)
        tree = model.fit(train.select(name), train["y"]).tree_
        return (
            pl.lit(pl.Series(sorted(tree.threshold[tree.feature >= 0])))
            .search_sorted(pl.col(name))
            .alias(name)
        )

    return with_columns(frame, lambda train: [binned(train, name) for name in train.drop("y").columns])


def spline(frame):
    return estimator(frame, pre.SplineTransformer())
