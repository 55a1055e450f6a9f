"""The models of `compare`, and the form in which each takes the features."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Mask, floats
from prepcli.data.errors import needs_extra

with needs_extra("sklearn", "`compare`"):
    from scipy.sparse import csr_matrix, hstack
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.feature_selection import f_classif, f_regression
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
    from sklearn.preprocessing import OneHotEncoder

SPARSE_FOR_TREES = 1000  # The trees take only dense columns, so they get no more of the sparse ones.
_NEIGHBORS = 15
_MOST_CATEGORIES = 255  # The trees take no more in one column.


def category_codes(train: pl.Series, held_out: pl.Series) -> Floats:
    """Codes by falling frequency in train. The rarest categories of a column with too many share one."""
    codes = floats(pl.concat([train, held_out]).to_physical().cast(pl.Float64))
    filled = ~np.isnan(codes)
    present = codes[filled].astype(np.int64)
    counts = np.bincount(present[: train.count()], minlength=present.max() + 1)
    ranks = np.full(len(codes), np.nan)
    ranks[filled] = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_CATEGORIES - 1)[present]
    return ranks


class Models:
    """Each is fitted on the first rows, which have a `target`, and predicts the rest.

    A prediction is a number, or the probability of each class. No model scales the features: that is the
    recipe's work, and is what is compared.
    """

    def __init__(
        self,
        dense: Floats,
        categorical: Mask,
        sparse: Any,
        target: NDArray[Any],
        weights: Floats | None,
        classes: int,
        seed: int,
    ) -> None:
        """`categorical` marks the `dense` columns that hold codes. `sparse` is a CSR matrix, or None."""
        self._dense, self._categorical, self._sparse = dense, categorical, sparse
        self._target, self._weights, self._classes, self._seed = target, weights, classes, seed
        self._rows = len(target)

    def by_name(self) -> dict[str, Callable[[], Floats]]:
        return {"linear": self._linear, "neighbors": self._neighbors, "trees": self._trees}

    def _linear(self) -> Floats:
        model = LogisticRegression(max_iter=500) if self._classes else Ridge()
        return self._predictions(model, self._complete)

    def _neighbors(self) -> Floats:
        count, target, features = min(_NEIGHBORS, -(-self._rows // 4)), self._target, self._complete
        model = (KNeighborsClassifier if self._classes else KNeighborsRegressor)(count)
        if self._weights is None:
            return self._predictions(model, features)
        # It takes no weights, so they weigh its votes.
        model.fit(features[: self._rows], target)
        nearest = model.kneighbors(features[self._rows :], return_distance=False)
        shares = self._weights[nearest] / self._weights[nearest].sum(axis=1, keepdims=True)
        votes = [target[nearest] == code for code in range(self._classes)] or target[nearest]
        return np.asarray((shares * votes).sum(axis=-1).T)

    def _trees(self) -> Floats:
        features, leaf = self._dense, min(20, -(-self._rows // 10))
        if self._sparse is not None:
            known = self._sparse[: self._rows]
            scores = np.nan_to_num((f_classif if self._classes else f_regression)(known, self._target)[0])
            scores[known.getnnz(axis=0) < leaf] = -1  # No tree could split on so rare a column.
            count = min(max(int(np.count_nonzero(scores >= 0)), 1), SPARSE_FOR_TREES)
            best = np.argsort(-scores, kind="stable")[:count]
            features = np.hstack([features, self._sparse[:, best].toarray()])
        model = (HistGradientBoostingClassifier if self._classes else HistGradientBoostingRegressor)(
            max_iter=50,
            learning_rate=0.15,
            max_leaf_nodes=15,
            min_samples_leaf=leaf,
            categorical_features=np.flatnonzero(self._categorical) if self._categorical.any() else None,
            early_stopping=False,
            random_state=self._seed % 2**32,
        )
        return self._predictions(model, features)

    @cached_property
    def _complete(self) -> Any:
        """The features with train's medians for missing values, and with categories one-hot encoded."""
        if not self._dense.shape[1]:
            return self._sparse
        fill, codes = SimpleImputer(strategy="median"), self._categorical
        if codes.any():
            fill = make_column_transformer((fill, ~codes), (OneHotEncoder(handle_unknown="ignore"), codes))
        filled = fill.fit(self._dense[: self._rows]).transform(self._dense)
        return filled if self._sparse is None else hstack([csr_matrix(filled), self._sparse], "csr")

    def _predictions(self, model: Any, features: Any) -> Floats:
        weighted = {} if self._weights is None else {"sample_weight": self._weights}
        model.fit(features[: self._rows], self._target, **weighted)
        if self._classes:  # A fold's train may lack a class.
            return np.asarray(
                model.predict_proba(features[self._rows :]) @ np.eye(self._classes)[model.classes_]
            )
        return np.asarray(model.predict(features[self._rows :]))
