"""Plans, fits and runs recipes. The names below are all that other packages may import of it.

Each module is loaded when one of its names is first used, so that `apply` does not load the code of `fit`.
"""
# ruff: noqa: F401
# mypy: implicit-reexport

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "bad_values": "Action BadValueLog BadValuePolicy",
    "budget": "cores cpu_quota",
    "check": "FileScan",
    "column_summary": "NewSummary",
    "dataset": "Dataset",
    "draft": "Draft",
    "explain": "Explanation StepDetails explain_plan",
    "fit": "FitRun fit_fold",
    "graph": "StepNode",
    "guard": "Guard allowed count_outcomes hint_for",
    "invert": "Inversion",
    "names": "DeclaredTypes",
    "plan": "Plan",
    "saving": "restore saved_steps",
    "schemas": "infer_schemas overridden_inputs",
    "sinks": "FileSink FitFolder FrameSink ROW_NUMBER TableSink write_rejects",
    "splitter": "outer_folds",
    "summary": "Change FitSummary Summary new_missing",
    "survey": "Query Survey values_of",
    "train_sample": "TrainSample",
    "transform": "ApplyRun",
    "workspace": "Progress Workspace",
}

if TYPE_CHECKING:
    from prepcli.engine.bad_values import Action, BadValueLog, BadValuePolicy
    from prepcli.engine.budget import cores, cpu_quota
    from prepcli.engine.check import FileScan
    from prepcli.engine.column_summary import NewSummary
    from prepcli.engine.dataset import Dataset
    from prepcli.engine.draft import Draft
    from prepcli.engine.explain import Explanation, StepDetails, explain_plan
    from prepcli.engine.fit import FitRun, fit_fold
    from prepcli.engine.graph import StepNode
    from prepcli.engine.guard import Guard, allowed, count_outcomes, hint_for
    from prepcli.engine.invert import Inversion
    from prepcli.engine.names import DeclaredTypes
    from prepcli.engine.plan import Plan
    from prepcli.engine.saving import restore, saved_steps
    from prepcli.engine.schemas import infer_schemas, overridden_inputs
    from prepcli.engine.sinks import ROW_NUMBER, FileSink, FitFolder, FrameSink, TableSink, write_rejects
    from prepcli.engine.splitter import outer_folds
    from prepcli.engine.summary import Change, FitSummary, Summary, new_missing
    from prepcli.engine.survey import Query, Survey, values_of
    from prepcli.engine.train_sample import TrainSample
    from prepcli.engine.transform import ApplyRun
    from prepcli.engine.workspace import Progress, Workspace
else:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
