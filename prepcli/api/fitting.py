"""`prepcli.fit`, on tables in memory or in files, and `prepcli.diff`."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from prepcli import engine
from prepcli.api.conversion import Library, check_library, converted, take_table, untouched_columns
from prepcli.api.frames import Allow, Fitted, Fold, State, load
from prepcli.api.opening import PathLike, load_recipe, open_any, open_data
from prepcli.api.provenance import Provenance
from prepcli.api.wording import index_hints, python_errors, python_summary
from prepcli.data.errors import UsageError
from prepcli.data.settings import Action
from prepcli.engine import Options
from prepcli.recipe.model import Recipe

if TYPE_CHECKING:
    from prepcli.analysis.diff import Diff


@python_errors()
def fit(
    recipe: PathLike | Mapping[str, Any],
    data: Any,
    *,
    validation: Any = None,
    test: Any = None,
    folds: int = 0,
    keep_layout: State | PathLike | None = None,
    on_bad_value: Action = "stop",
    max_bad: int | str = "5%",
    allow: Allow = (),
    to: Library | None = None,
    sparse: bool = False,
    features_only: bool = False,
) -> Fitted[Any]:
    """Split the data, fit the recipe on train alone, and transform each split.

    Args:
        recipe: The path of a YAML recipe, or the same as a dict.
        data: A pandas, Polars or PyArrow table, or the path of a table file, or a list of paths.
        validation: A table or path to use as the validation set, which is then not split from `data`.
        test: The same for the test set.
        folds: Also fit this many cross-validation folds of train and validation, from 2 to 1,000.
        keep_layout: An earlier state, or its path, whose columns, codes and selections are kept.
        on_bad_value: "stop", "missing" or "reject", as in `State.run`.
        max_bad: The most rows that may have bad values: a number, or a share such as "5%".
        allow: As in `State.apply`, for `expect` and for the tables given as `validation` and `test`.
        to: "pandas", "polars" or "arrow". By default it is the library of `data`, and Polars for a path.
        sparse: Give each split as a SciPy CSR matrix, as in `State.apply`.
        features_only: Leave out every column that has a role.

    Example:
        >>> recipe = {"split": {"test": 0.25, "validation": 0}, "columns": {"age": ["impute", "scale"]}}
        >>> fitted = fit(recipe, pl.DataFrame({"age": [23, 35, None, 41, 52, 29, 60, 47]}), to="pandas")
        >>> fitted.train.shape, fitted.test.shape
        ((6, 1), (2, 1))
    """
    if folds and not 2 <= folds <= 1000:
        raise UsageError(f"folds must be from 2 to 1,000, not {folds}")
    options = Options(
        validation=validation,
        test=test,
        on_bad_value=on_bad_value,
        max_bad=max_bad,
        allow=allow,
        format="npz" if sparse else None,
        features_only=features_only,
    )
    loaded = load_recipe(recipe)
    if keep_layout is not None:
        loaded.kept_plan = _opened(keep_layout)._plan
    tables = [*(data if isinstance(data, list | tuple) else [data]), *options.supplied().values()]
    return fit_recipe(loaded, data, options, folds, to, Provenance(loaded, recipe, tables))


def fit_recipe(
    recipe: Recipe,
    data: Any,
    options: Options,
    folds: int = 0,
    to: Library | None = None,
    provenance: Provenance | None = None,
) -> Fitted[Any]:
    check_library(to)
    with engine.run_in_memory(options) as run, provenance or nullcontext(), index_hints(data):
        sources = open_data(recipe, data)
        supplied = {name: open_any(each, recipe.read, name) for name, each in options.supplied().items()}
        if provenance:
            provenance.check_unchanged()
        fitting, content, summary = run.fit(recipe, sources, supplied, folds)

        def table(name: str, state: State) -> Any:
            if name not in run.frames and name not in run.matrices:
                return None
            source = supplied.get(name, sources[0])
            return take_table(
                run, name, source, untouched_columns(state._plan, source), fitting.first_rows.get(name, 0), to
            )

        state = State(content, manifest=provenance.manifest(content, summary) if provenance else None)
        states = {prefix: State(each) for prefix, each in fitting.fold_states.items()}
        each = [Fold(table(f"{p}train", own), table(f"{p}validation", own), own) for p, own in states.items()]
        train, validation, test = (table(name, state) for name in ("train", "validation", "test"))
    return Fitted(train, validation, test, state, each, python_summary(summary), converted(run.rejects, to))


@python_errors()
def diff(old: State | PathLike, new: State | PathLike) -> "Diff":
    """What differs between two states. The result has the fields of `prepcli diff --json`.

    Args:
        old: A state, or the path of one.
        new: The same, for the state that may replace it.

    Example:
        >>> recipe = {"split": "none", "columns": {"c": ["label"]}}
        >>> old, new = (fit(recipe, pl.DataFrame({"c": own})).state for own in (["b", "c"], ["a", "b", "c"]))
        >>> found = diff(old, new)
        >>> found.same_layout, found.codes[0].renumbered
        (False, {'b': (0, 1), 'c': (1, 2)})
    """
    from prepcli.analysis.diff import diff_states

    before, after = _opened(old), _opened(new)
    return diff_states((before._record, before._plan), (after._record, after._plan))


def _opened(state: State | PathLike) -> State:
    return state if isinstance(state, State) else load(state)
