"""Every step by name. A family's module is imported when one of its steps is first asked for."""

from importlib import import_module

from prepcli.core.contract import Step

# Module, then its heading in the manual and its steps.
FAMILIES = {
    "missing": ("Gaps", "impute", "as_missing"),
    "neighbors": ("Gaps", "impute_knn"),
    "chained": ("Gaps", "impute_iterative"),
    "outliers": ("Outliers", "outliers", "clip"),
    "scaling": ("Scale and shape", "scale"),
    "curves": ("Scale and shape", "log", "log1p", "sqrt"),
    "power": ("Scale and shape", "power"),
    "ranks": ("Scale and shape", "quantile"),
    "bins": ("Scale and shape", "bin"),
    "units": ("Scale and shape", "linear", "round"),
    "levels": ("Categories", "rare", "replace"),
    "encoding": ("Categories", "one_hot", "ordinal", "label"),
    "target_encoding": ("Categories", "target_encode"),
    "frequency": ("Categories", "frequency"),
    "hashing": ("Categories", "hash"),
    "tags": ("Categories", "multi_hot"),
    "text.similarity": ("Categories", "similarity"),
    "text.typos": ("Categories", "fix_typos"),
    "dates": ("Dates", "date_parts"),
    "times": ("Dates", "cyclical", "elapsed"),
    "text.cleaning": ("Text", "clean_text"),
    "text.patterns": ("Text", "extract", "regex_replace"),
    "text.urls": ("Text", "url_parts"),
    "text.measures": ("Text", "text_stats"),
    "text.words": ("Text", "stop_words", "stem", "lemmatize"),
    "text.ngrams": ("Text", "ngrams"),
    "text.embedding": ("Text", "embed"),
    "pca": ("Several columns", "pca"),
    "autoencoder": ("Several columns", "autoencode"),
    "products": ("Several columns", "polynomial"),
    "row_scaling": ("Several columns", "scale_rows"),
    "formulas": ("Expressions", "derive", "filter"),
    "pruning": ("Selection", "drop_constant", "drop_sparse", "drop_correlated"),
    "selection": ("Selection", "select"),
    "shape": ("Columns", "drop", "keep", "rename"),
    "casting": ("Columns", "cast"),
    "checking": ("Columns", "require"),
    "joining": ("Columns", "join"),
    "rows": ("Rows", "dedupe", "drop_missing"),
    "balancing": ("Rows", "balance"),
    "augmenting": ("Rows", "augment"),
}
MODULES = {name: module for module, (_, *names) in FAMILIES.items() for name in names}


def step_type(name: str) -> type[Step]:
    """A step's class is named after it: `one_hot` is `OneHot`."""
    module = import_module(f"prepcli.steps.{MODULES[name]}")
    found: type[Step] = getattr(module, "".join(word.capitalize() for word in name.split("_")))
    return found
