"""Every step by name. A family's module is imported when one of its steps is first asked for."""

from importlib import import_module

from prepcli.core.contract import Step

# The steps in each module, in the manual's order. A module's package is its steps' family.
_STEPS = {
    "gaps.missing": "impute as_missing",
    "gaps.neighbors": "impute_knn",
    "gaps.chained": "impute_iterative",
    "numbers.outliers": "outliers clip",
    "numbers.scaling": "scale",
    "numbers.curves": "log log1p sqrt",
    "numbers.power": "power",
    "numbers.ranks": "quantile",
    "numbers.bins": "bin",
    "numbers.units": "linear round",
    "categories.levels": "rare replace",
    "categories.encoding": "one_hot ordinal label",
    "categories.target_encoding": "target_encode",
    "categories.frequency": "frequency",
    "categories.hashing": "hash",
    "categories.tags": "multi_hot",
    "categories.similarity": "similarity",
    "categories.typos": "fix_typos",
    "dates.parts": "date_parts",
    "dates.times": "cyclical elapsed",
    "text.cleaning": "clean_text",
    "text.patterns": "extract regex_replace",
    "text.urls": "url_parts",
    "text.measures": "text_stats",
    "text.words": "stop_words stem lemmatize",
    "text.ngrams": "ngrams",
    "text.embedding": "embed",
    "combining.pca": "pca",
    "combining.autoencoder": "autoencode",
    "combining.products": "polynomial",
    "combining.row_scaling": "scale_rows",
    "selection.pruning": "drop_constant drop_sparse drop_correlated",
    "selection.ranking": "select",
    "columns.formulas": "derive",
    "columns.shape": "drop keep rename",
    "columns.casting": "cast",
    "columns.checking": "require",
    "columns.joining": "join",
    "rows.dropping": "filter dedupe drop_missing",
    "rows.balancing": "balance",
    "rows.augmenting": "augment",
}
MODULES = {name: module for module, names in _STEPS.items() for name in names.split()}


def family(name: str) -> str:
    return MODULES[name].partition(".")[0].capitalize()


def step_type(name: str) -> type[Step]:
    """A step's class is named after it: `one_hot` is `OneHot`."""
    module = import_module(f"prepcli.steps.{MODULES[name]}")
    found: type[Step] = getattr(module, "".join(word.capitalize() for word in name.split("_")))
    return found
