"""A case in a folder, run through the command line or through `prepcli.testing`."""

import itertools
import pkgutil
from dataclasses import replace
from functools import cached_property

import polars as pl

from prepcli.api import Options
from prepcli.testing import SPLITS, StepTrial, assert_same_values
from tests.conformance.table import make_table
from tests.support import Project

TABLE = make_table()
TOLERANT = "--on-bad-value", "missing", "--max-bad", "100%"


class HistoryTrial(StepTrial):
    """The laws as they hold for history: the split is by time, and `apply` always has the same history."""

    @cached_property
    def split(self):
        return super().split.cast(pl.Enum(SPLITS)).sort().cast(pl.String)

    def apply(self, rows, options=None, **formats):
        self.rows.write_csv(history := self.folder / "history.csv")
        return super().apply(rows, replace(options or Options(), history=str(history)), **formats)


class Trial:
    def __init__(self, case, folder):
        self.case, self.folder, self.table = case, folder, case.choose(TABLE)
        self._numbers = itertools.count()

    def project(self, options=None):
        project = Project(self.folder / str(next(self._numbers)), options)
        for name, text in self.case.files.items():
            project.write(name, text)
        if self.case.setup:
            pkgutil.resolve_name(self.case.setup)(project.folder)
        return project

    def fit(self, options=None):
        """In a new folder."""
        return self.project(options).fit(self.case.whole_recipe(), self.table)

    def fit_in_partitions(self, **options):
        """In a few, so that there is something to merge."""
        return self.fit(Options(partition_rows=25, **options))

    @cached_property
    def step_trial(self):
        case, table = self.case, self.table.drop("id", "part")
        time, tolerances = "clock" if case.time else None, (1e-12 * case.matrix, case.tolerance)
        kind, table = (
            (HistoryTrial, table.head(18)) if case.needs_history else (StepTrial, table)
        )  # For speed.
        return kind(case.recipe, table, self.project().folder, case.target, time, *tolerances)

    @cached_property
    def short_step_trial(self):
        """The same fit, applied to the first rows alone. They hold every sort of value that the table has."""
        short = replace(self.step_trial, table=self.step_trial.table.head(18))
        vars(short)["fitted"] = self.step_trial.fitted
        return short

    @cached_property
    def fitted(self):
        return self.fit()

    @cached_property
    def fitted_in_partitions(self):
        return self.fit_in_partitions()

    @cached_property
    def home(self):
        """The project that holds `fitted`."""
        return Project(self.fitted.out.parent)

    @cached_property
    def new(self):
        return self.table.drop("part")

    @cached_property
    def applied(self):
        return self.home.apply(self.new, *self.case.apply_flags, out="applied.parquet")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


assert_same_cells = assert_same_values


def cells(path):
    return pl.read_csv(path.read_bytes(), infer_schema=False)
