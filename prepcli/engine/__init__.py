"""Plans, fits and runs recipes. The names below are all that other packages may import of it.

Each module is loaded when one of its names is first used, so that `apply` does not load the code of `fit`.
"""
# ruff: noqa: F401
# mypy: implicit-reexport

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "check": "FileScan",
    "column_summary": "NewSummary",
    "dataset": "Dataset",
    "draft": "Draft",
    "explain": "Explanation explain_plan",
    "fold_tables": "FoldTable fit_fold",
    "graph": "StepNode",
    "names": "DeclaredTypes",
    "options": "Options",
    "plan": "Plan",
    "records": "RecordTransformer",
    "runs": "Run run_in_memory run_to_files",
    "saving": "restore saved_steps",
    "schemas": "infer_schemas",
    "summary": "FitSummary Summary",
    "survey": "Query Survey",
    "train_sample": "TrainSample",
}

if TYPE_CHECKING:
    from prepcli.engine.check import FileScan
    from prepcli.engine.column_summary import NewSummary
    from prepcli.engine.dataset import Dataset
    from prepcli.engine.draft import Draft
    from prepcli.engine.explain import Explanation, explain_plan
    from prepcli.engine.fold_tables import FoldTable, fit_fold
    from prepcli.engine.graph import StepNode
    from prepcli.engine.names import DeclaredTypes
    from prepcli.engine.options import Options
    from prepcli.engine.plan import Plan
    from prepcli.engine.records import RecordTransformer
    from prepcli.engine.runs import Run, run_in_memory, run_to_files
    from prepcli.engine.saving import restore, saved_steps
    from prepcli.engine.schemas import infer_schemas
    from prepcli.engine.summary import FitSummary, Summary
    from prepcli.engine.survey import Query, Survey
    from prepcli.engine.train_sample import TrainSample
else:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
