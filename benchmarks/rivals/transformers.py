"""The benchmark's recipes as scikit-learn ColumnTransformers."""

import numpy as np
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline

from benchmarks.rivals import CATEGORIES, numbers


class Clip(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        self.n_features_in_, self.bounds_ = x.shape[1], np.percentile(x, [1, 99], axis=0)
        return self

    def transform(self, x):
        return np.clip(np.asarray(x), *self.bounds_)


def transformer(recipe, columns, library):
    xs, median = numbers(columns), SimpleImputer(strategy="median")
    scaled = ("x", make_pipeline(median, Clip(), pre.StandardScaler()), xs)
    one_hot = pre.OneHotEncoder(sparse_output=False, dtype=np.uint8, handle_unknown="ignore")
    steps = {
        "orders": [scaled, ("c", one_hot, CATEGORIES), ("t", pre.TargetEncoder(), ["merchant"])],
        "wide": [scaled],
        "skewed": [("x", make_pipeline(median, pre.PowerTransformer(), PCA(5)), xs)],
        "knn": [("x", make_pipeline(pre.StandardScaler(), KNNImputer()), xs)],
        "reviews": [("t", TfidfVectorizer(max_features=300), "text")],
    }[recipe]
    if recipe == "orders" and library == "pandas":
        steps.append(("m", MissingIndicator(features="all"), xs))
    model = ColumnTransformer(steps, remainder="passthrough", sparse_threshold=0)
    return model if recipe == "reviews" else model.set_output(transform=library)
