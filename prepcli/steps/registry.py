"""Every step by name. A family's module is imported when one of its steps is first asked for."""

from importlib import import_module

from prepcli.core.contract import Step

# Module, then its heading in the manual and its steps.
FAMILIES = {
    "missing": ("Gaps", "impute", "as_missing"),
    "outliers": ("Outliers", "outliers", "clip"),
    "scaling": ("Scale and shape", "scale"),
    "curves": ("Scale and shape", "log", "log1p", "sqrt"),
    "power": ("Scale and shape", "power"),
    "levels": ("Categories", "rare", "replace"),
    "encoding": ("Categories", "one_hot", "ordinal", "label"),
    "target_encoding": ("Categories", "target_encode"),
    "dates": ("Dates", "date_parts"),
    "text.cleaning": ("Text", "clean_text"),
    "text.patterns": ("Text", "extract"),
    "text.ngrams": ("Text", "ngrams"),
    "pca": ("Several columns", "pca"),
    "formulas": ("Expressions", "derive", "filter"),
    "pruning": ("Selection", "drop_constant", "drop_sparse", "drop_correlated"),
    "shape": ("Columns", "drop", "keep", "rename"),
    "rows": ("Rows", "dedupe", "drop_missing"),
}
MODULES = {name: module for module, (_, *names) in FAMILIES.items() for name in names}


def step_type(name: str) -> type[Step]:
    """A step's class is named after it: `one_hot` is `OneHot`."""
    module = import_module(f"prepcli.steps.{MODULES[name]}")
    found: type[Step] = getattr(module, "".join(word.capitalize() for word in name.split("_")))
    return found
