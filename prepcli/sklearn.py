"""A recipe as a step of a scikit-learn pipeline."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.api.frames import Fitted, PathLike, checked_recipe, fit_recipe
from prepcli.api.options import Options
from prepcli.core.choice import Choice
from prepcli.core.contract import RowStep
from prepcli.core.errors import DataError, RecipeError
from prepcli.core.extras import needs_extra
from prepcli.core.recipe import Item, Recipe
from prepcli.files.frames import open_frame
from prepcli.steps.columns.shape import Drop

with needs_extra("sklearn", "prepcli.sklearn"):
    import sklearn
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_is_fitted


class RecipeTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a recipe on all the rows that it is given, and gives the features alone.

    `y` is the recipe's target. `fit_transform` cross-fits, so it differs from `fit` and then `transform`
    where a step uses the target. Splitting is left to scikit-learn, and a step that drops or adds rows is
    refused, as `y` would not follow. The columns of an array are named x0, x1 and so on.
    """

    def __init__(self, recipe: PathLike | Mapping[str, Any]) -> None:
        self.recipe = recipe

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self._features(self._fit(X, y).train, X)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._features(self.state_.apply(_as_polars(X, self._inputs)), X)

    def inverse_transform(self, X: Any) -> Any:
        """Gives a table of the kind that `fit` was given. Steps with no inverse are skipped."""
        check_is_fitted(self)
        undone = self.state_.invert(_as_polars(X, self.state_.features))
        return _as_kind(undone, self._kind, X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array(self.state_.features, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any, y: Any) -> Fitted[pl.DataFrame]:
        table, recipe = _as_polars(X, None), checked_recipe(self.recipe)
        inputs = table.columns
        _drop_part_column(recipe, inputs)
        _keep_every_row(recipe)
        if y is not None:
            target = recipe.roles.target or "_" * max(map(len, inputs)) + "y"
            recipe.roles = replace(recipe.roles, target=target)
            table = table.with_columns(_as_target(y, table.height).alias(target))
        fitted = fit_recipe(recipe, table, {}, 0, Options())
        if fitted.train.height != table.height:
            raise DataError("some rows have no value for the target", hint="take them out of X and y first")
        self.state_, self._inputs, self.n_features_in_ = fitted.state, inputs, len(inputs)
        self._kind = type(X).__module__.partition(".")[0]
        if _is_table(X):
            self.feature_names_in_ = np.array(inputs, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return fitted

    def _features(self, table: pl.DataFrame, X: Any) -> Any:
        """Made here, as scikit-learn's wrapper would give every column one type."""
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        features = pl.DataFrame([table[name] for name in self.state_.features])
        return _as_kind(features, chosen or sklearn.get_config()["transform_output"], X)


def _drop_part_column(recipe: Recipe, inputs: list[str]) -> None:
    """It is no feature, though nothing is split by it here. X need not have it."""
    if recipe.split is None or (name := recipe.split.column) is None:
        return
    mappings = [getattr(item.step, "mapping", {}) for item in recipe.prepare]
    if name in inputs or any(name in (*mapping, *mapping.values()) for mapping in mappings):
        at = recipe.at("split.column")
        recipe.prepare.append(Item(Drop(), at, Choice((name,), at)))


def _keep_every_row(recipe: Recipe) -> None:
    items = [*recipe.prepare, *(item for entry in recipe.columns for item in entry.items), *recipe.finish]
    recipe.mistakes += [
        RecipeError(
            f"{item.step.name} drops or adds rows, which a transformer cannot do: y would not follow",
            at=item.at,
            hint="take it out of the recipe, and do it before the pipeline",
        )
        for item in items
        if isinstance(item.step, RowStep)
    ]
    if recipe.split:  # Its method and seed still govern the folds.
        method = (
            None
            if recipe.split.method in ("hash", "column") or not recipe.places.get("split")
            else recipe.split.method
        )
        recipe.split = replace(recipe.split, method=method, validation=0.0, test=0.0, column=None)


def _is_table(X: Any) -> bool:
    return hasattr(X, "columns")


def _as_polars(X: Any, names: list[str] | None) -> pl.DataFrame:
    if _is_table(X):
        source = open_frame(X, "X")
        return pl.DataFrame(source.block().series())
    array = (
        X.toarray()
        if hasattr(X, "toarray")
        else np.asarray(X, dtype=None if isinstance(X, np.ndarray) else object)
    )
    if array.ndim != 2 or (names is not None and array.shape[1] != len(names)):
        raise DataError(
            f"X must be a table{f' of {len(names)} columns' if names else ''}, not of shape {array.shape}"
        )
    names = names or [f"x{index}" for index in range(array.shape[1])]
    return pl.DataFrame({name: _series(array[:, index]) for index, name in enumerate(names)})


def _as_target(y: Any, rows: int) -> pl.Series:
    values = np.asarray(y)
    if values.shape not in ((rows,), (rows, 1)):
        raise DataError(f"y must have one value for each of the {rows:,} rows of X, not shape {values.shape}")
    return _series(values.ravel())


def _series(values: NDArray[Any]) -> pl.Series:
    if values.dtype != object:
        return pl.Series(values, nan_to_null=True)
    import pyarrow as pa

    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except pa.ArrowException:  # Words among numbers.
        return pl.Series(values.astype(str)).replace(["None", "nan", "<NA>"], None)


def _as_kind(table: pl.DataFrame, kind: str, like: Any) -> Any:
    if kind == "polars":
        return table
    if kind == "pandas":
        frame = table.to_pandas()
        return frame.set_axis(like.index) if hasattr(like, "iloc") else frame
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in table.dtypes):
        return np.stack([column.cast(pl.Float64).to_numpy() for column in table]).T
    return np.stack([column.to_numpy().astype(object) for column in table]).T
