"""Every step by name, built in or from the entry point `prepcli.steps`. Each is imported on first use."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.steps.base import Step

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# The steps of each family and module, in the manual's order.
_FAMILIES = {
    "Missing values": {"impute": "impute as_missing", "impute_multivariate": "impute_knn impute_iterative"},
    "Numbers": {
        "numeric.outliers": "outliers clip",
        "numeric.scaling": "scale scale_rows quantile",
        "numeric.functions": "log log1p sqrt linear round polynomial power",
        "numeric.bins": "bin",
        "numeric.spline": "spline",
    },
    "Categories": {
        "categorical.mapping": "rare replace",
        "categorical.encoding": "one_hot ordinal label category frequency hash",
        "categorical.target_encoding": "target_encode",
        "categorical.woe": "woe",
        "categorical.multi_hot": "multi_hot",
        "categorical.similarity": "similarity fix_typos",
    },
    "Dates": {"datetime": "date_parts cyclical elapsed", "holidays": "holidays"},
    "Text": {
        "text.strings": "clean_text extract regex_replace url_parts text_stats",
        "text.words": "stop_words stem lemmatize",
        "text.ngrams": "ngrams",
        "text.tokenize": "tokenize",
        "text.embed": "embed",
    },
    "Images": {"image": "image"},
    "Feature selection and reduction": {
        "selection": "drop_constant drop_sparse drop_correlated select",
        "decomposition": "pca autoencode",
        "linear_score": "linear_score",
    },
    "Columns": {
        "columns.derive": "derive drop keep rename",
        "columns.validation": "cast require",
    },
    "Earlier rows and other tables": {
        "history.earlier_rows": "lag rolling fill_forward",
        "history.join": "join",
        "history.aggregate": "aggregate",
    },
    "Rows": {"rows": "filter dedupe drop_missing balance augment"},
}
MODULES = {n: module for own in _FAMILIES.values() for module, names in own.items() for n in names.split()}


def step_names() -> list[str]:
    """The built-in steps, and then those of other packages."""
    return [*MODULES, *_entry_points()]


def is_step(name: str | None) -> bool:
    return name in MODULES or name in _entry_points()


def package_of(name: str) -> str | None:
    """The package that provides a step, or None if it is built in."""
    if name in MODULES:
        return None
    return ", ".join(sorted({entry.dist.name for entry in _entry_points()[name] if entry.dist}))


def family(name: str) -> str:
    if name not in MODULES:
        return f"From {package_of(name)}"
    return next(family for family, modules in _FAMILIES.items() if MODULES[name] in modules)


def step_type(name: str) -> type[Step]:
    """A built-in step's class is named after it: `one_hot` is `OneHot`."""
    if name not in MODULES:
        return _provided(name)
    module = import_module(f"prepcli.steps.{MODULES[name]}")
    found: type[Step] = getattr(module, "".join(word.capitalize() for word in name.split("_")))
    return found


@cache
def _entry_points() -> dict[str, list["EntryPoint"]]:
    """The search is slow, so a recipe of built-in steps never makes it. Those cannot be replaced."""
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for entry in sorted(entry_points(group="prepcli.steps"), key=lambda entry: entry.name):
        if entry.name not in MODULES:
            found.setdefault(entry.name, []).append(entry)
    return found


def _provided(name: str) -> type[Step]:
    entry, *others = _entry_points()[name]
    subject = f"the step {quoted(name)} of {package_of(name)}"
    if others:
        raise UsageError(f"several packages provide {subject}", hint="uninstall all but one of them")
    try:
        found = entry.load()
    except Exception as error:  # Whatever another package's import raises.
        raise UsageError(f"{subject} cannot be loaded: {error}", hint="reinstall that package") from error
    if not (isinstance(found, type) and issubclass(found, Step) and getattr(found, "name", None) == name):
        raise UsageError(f"{subject} is not a subclass of `Step` with that `name`")
    return found
