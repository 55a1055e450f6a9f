"""A recipe as a step of a scikit-learn pipeline."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.api.fitting import fit_recipe
from prepcli.api.frames import Allow, Fitted
from prepcli.api.opening import PathLike, load_recipe
from prepcli.api.wording import python_errors
from prepcli.data.errors import DataError, RecipeError, needs_extra
from prepcli.data.messages import quoted
from prepcli.engine import Options
from prepcli.io.categorical import to_arrow
from prepcli.io.frames import ArraySource, FrameSource, open_frame
from prepcli.recipe.model import Item, Recipe, Selector
from prepcli.steps.base import HistoryStep, RowStep
from prepcli.steps.columns.derive import Drop

with needs_extra("sklearn", "prepcli.sklearn"):
    import sklearn
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils.validation import check_array, check_is_fitted


class InputError(DataError, ValueError):
    """`X`, `y` or `input_features` has the wrong shape or names. scikit-learn expects a `ValueError`."""


# Folds that differ by design, by group or in time, bring these, and a stop there would score NaN.
_BETWEEN_FOLDS = ("unseen", "clipped")


class RecipeTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a recipe on all the rows that it is given, and returns the features alone.

    `y` is the recipe's target. `fit_transform` cross-fits, so it differs from `fit` and then `transform`
    where a step uses the target. Splitting is left to scikit-learn, and a step that drops or adds rows is
    refused, as `y` would not follow. The columns of an array are named x0, x1 and so on.

    Args:
        recipe: The path of a YAML recipe, or the same as a dict.
        allow: `transform` raises `DataError` if a step leaves most rows unmatched, unseen, filled or clipped,
            unlike those of `fit`. The outcomes named here only warn.
        sparse_output: Return a SciPy CSR matrix. Wide outputs, such as those of `ngrams`, then stay sparse.

    Example:
        >>> RecipeTransformer({"columns": {"x0": ["impute"]}}).fit_transform([[1.0], [None], [3.0]]).ravel()
        array([1., 2., 3.])
    """

    allow: Allow = _BETWEEN_FOLDS  # For stored pickles of 0.1.0, which have none.
    sparse_output = False

    def __init__(
        self,
        recipe: PathLike | Mapping[str, Any],
        *,
        allow: Allow = _BETWEEN_FOLDS,
        sparse_output: bool = False,
    ) -> None:
        self.recipe = recipe
        self.allow = allow
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self._features(self._fit(X, y).train, X)

    @python_errors("on_bad_value", "rejects")
    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        table = _as_polars(_source(X, self._inputs))
        return self._features(self.state_._apply(table, self._options(), None).table, X)

    def inverse_transform(self, X: Any) -> Any:
        """Gives a table of the kind that `fit` was given. Steps with no inverse are skipped."""
        check_is_fitted(self)
        undone = self.state_.invert(_as_polars(_source(X, self.state_.features)))
        return _as_kind(undone, self._kind, X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """`input_features` must be the names that `fit` saw. If it saw none, they replace x0, x1 ..."""
        check_is_fitted(self)
        try:  # It checks the given names against those of `fit`, and gives one for each input.
            given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        except ValueError as error:
            raise InputError(str(error)) from None
        names = self.state_.features
        if input_features is not None and not hasattr(self, "feature_names_in_"):
            new = dict(zip(self._inputs, map(str, given), strict=True))
            names = [self._renamed(name, new) for name in names]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    @python_errors("on_bad_value", "rejects")
    def _fit(self, X: Any, y: Any) -> Fitted[pl.DataFrame]:
        source, recipe = _source(X, None), load_recipe(self.recipe)
        table, inputs = _as_polars(source), source.columns
        _drop_split_column(recipe, inputs)
        _keep_every_row(recipe)
        if y is not None:
            target = recipe.roles.target or "y" * (max(map(len, inputs)) + 1)
            recipe.roles = replace(recipe.roles, target=target)
            table = table.with_columns(_as_target(y, table.height).alias(target))
        fitted = fit_recipe(recipe, FrameSource(table, "X", source.converted_to_text()), self._options())
        if fitted.train.shape[0] != table.height:
            raise InputError("some rows have no value for the target", hint="take them out of X and y first")
        self.state_, self._inputs, self.n_features_in_ = fitted.state, inputs, len(inputs)
        self._kind = type(X).__module__.partition(".")[0]
        headings = list(getattr(X, "column_names" if self._kind == "pyarrow" else "columns", []))
        if headings and all(isinstance(heading, str) for heading in headings):
            self.feature_names_in_ = np.array(headings, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return fitted

    def _options(self) -> Options:
        return Options(allow=self.allow, format="npz" if self.sparse_output else None)

    def _renamed(self, output: str, new: Mapping[str, str]) -> str:
        """With the new name of each input that it is made from. A category that looks like one stays."""
        words = re.split(r"([\W_])", output)
        found = {word for word in words if word in new}
        if len(found) > 1:
            plan = self.state_._plan
            slots = plan.graph.upstream(c.slot for c in plan.outputs if output in (c.members or [c.name]))[1]
            found &= {plan.inputs[slot].name for slot in slots}
        places = {words.index(word) for word in found}
        return "".join(new[word] if place in places else word for place, word in enumerate(words))

    def _features(self, table: pl.DataFrame, X: Any) -> Any:
        """Made here, as scikit-learn's wrapper would give every column one type."""
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        if self.sparse_output:
            if chosen not in (None, "default"):
                raise InputError(f"`sparse_output` gives no {chosen} table", hint="take out `set_output`")
            return type(table)(table)  # Without the target, which it has as an attribute.
        features = pl.DataFrame([table[name] for name in self.state_.features])
        return _as_kind(features, chosen or sklearn.get_config()["transform_output"], X)


def _drop_split_column(recipe: Recipe, inputs: list[str]) -> None:
    """It is no feature, though nothing is split by it here. X need not have it."""
    if recipe.split is None or (name := recipe.split.column) is None:
        return
    if name in inputs or any(item.step and name in item.step.traits.names for item in recipe.prepare):
        at = recipe.at("split.column")
        recipe.prepare.append(Item(Drop(), at, Selector((name,), at)))


def _keep_every_row(recipe: Recipe) -> None:
    items = recipe.items()
    if recipe.read.unpivot:
        recipe.add_mistake("read.unpivot", "`unpivot` adds rows, which a transformer cannot do")
    recipe.mistakes += [
        RecipeError(
            f"{item.step.name} drops or adds rows, which a transformer cannot do: y would not follow",
            at=item.at,
            hint="take it out of the recipe, and do it before the pipeline",
        )
        for item in items
        if isinstance(item.step, RowStep)
    ]
    recipe.mistakes += [
        RecipeError(
            f"{item.step.name} looks at earlier rows, which a transformer is not given",
            at=item.at,
            hint="make these features before the pipeline, with `prepcli.clean` or `prepcli.fit`",
        )
        for item in items
        if isinstance(item.step, HistoryStep)
    ]
    if recipe.split:  # Its method and seed still govern the folds.
        method = (
            None
            if recipe.split.method in ("hash", "column") or not recipe.locations.get("split")
            else recipe.split.method
        )
        recipe.split = replace(recipe.split, method=method, validation=0.0, test=0.0, column=None)


def _source(X: Any, names: list[str] | None) -> FrameSource:
    """`names` are those to give an array's columns, or None when fitting."""
    if hasattr(X, "columns"):
        return open_frame(X, "X")
    try:
        array = X.toarray() if hasattr(X, "toarray") else _as_array(X)
        array = check_array(array, dtype=None, ensure_all_finite=False, ensure_min_samples=int(names is None))
    except ValueError as error:
        raise InputError(str(error)) from None
    if names is not None and array.shape[1] != len(names):
        raise InputError(
            f"X has {array.shape[1]} features, but RecipeTransformer is expecting {len(names)} features "
            "as input"
        )
    return ArraySource(array, names or [f"x{index}" for index in range(array.shape[1])], "X")


def _as_polars(source: FrameSource) -> pl.DataFrame:
    return pl.DataFrame(source.block().series())


def _as_target(y: Any, rows: int) -> pl.Series:
    values = _as_array(y)
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"y must have one value for each of the {rows:,} rows of X, not shape {values.shape}"
        )
    return _as_polars(ArraySource(values.reshape(rows, 1), ["y"], "y")).to_series()


def _as_array(values: Any) -> NDArray[Any]:
    """Lists stay objects. Among text, NumPy would turn NaN into "nan", and a number into text."""
    return np.asarray(values, dtype=None if hasattr(values, "__array__") else object)


def _as_kind(table: pl.DataFrame, kind: str, like: Any) -> Any:
    if kind == "polars":
        return table
    if kind == "pandas":
        frame = to_arrow(table).to_pandas()
        return frame.set_axis(like.index) if hasattr(like, "iloc") else frame
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in table.dtypes):
        return np.stack([column.cast(pl.Float64).to_numpy() for column in table]).T
    if nested := [column.name for column in table if column.dtype.is_nested()]:
        raise InputError(
            f"column {quoted(nested[0])} holds lists or records, which an array cannot",
            hint="drop it in the recipe, or use `set_output`",
        )
    return np.stack([column.to_numpy().astype(object) for column in table]).T
