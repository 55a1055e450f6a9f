"""Every step by name. A family's module is imported when one of its steps is first asked for."""

from importlib import import_module

from prepcli.steps.base import Step

# The steps of each family and module, in the manual's order.
_FAMILIES = {
    "Missing values": {"impute": "impute as_missing", "impute_multivariate": "impute_knn impute_iterative"},
    "Numbers": {
        "numeric.outliers": "outliers clip",
        "numeric.scaling": "scale scale_rows quantile",
        "numeric.functions": "log log1p sqrt linear round polynomial",
        "numeric.power": "power",
        "numeric.bins": "bin",
    },
    "Categories": {
        "categorical.mapping": "rare replace",
        "categorical.encoding": "one_hot ordinal label frequency hash",
        "categorical.target_encoding": "target_encode",
        "categorical.multi_hot": "multi_hot",
        "categorical.similarity": "similarity fix_typos",
    },
    "Dates": {"datetime": "date_parts cyclical elapsed"},
    "Text": {
        "text.strings": "clean_text extract regex_replace url_parts text_stats",
        "text.words": "stop_words stem lemmatize",
        "text.ngrams": "ngrams",
        "text.embed": "embed",
    },
    "Feature selection and reduction": {
        "selection.pruning": "drop_constant drop_sparse drop_correlated",
        "selection.select": "select",
        "selection.decomposition": "pca autoencode",
    },
    "Columns": {
        "columns.derive": "derive drop keep rename",
        "columns.validation": "cast require",
        "columns.join": "join",
    },
    "Rows": {"filtering": "filter dedupe drop_missing", "resampling": "balance augment"},
}
MODULES = {n: module for own in _FAMILIES.values() for module, names in own.items() for n in names.split()}


def family(name: str) -> str:
    return next(family for family, modules in _FAMILIES.items() if MODULES[name] in modules)


def step_type(name: str) -> type[Step]:
    """A step's class is named after it: `one_hot` is `OneHot`."""
    module = import_module(f"prepcli.steps.{MODULES[name]}")
    found: type[Step] = getattr(module, "".join(word.capitalize() for word in name.split("_")))
    return found
