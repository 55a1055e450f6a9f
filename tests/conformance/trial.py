"""A case in a folder, and the comparisons that the laws make."""

import dataclasses
import itertools
import pkgutil
from functools import cached_property

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

from tests.conformance.table import make_table
from tests.support import Project

TABLE, OTHER_TABLE = make_table(0), make_table(1)
TOLERANT = "--on-bad-value", "missing", "--max-bad", "100%"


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

    def fit(self, table=None, *arguments, options=None, **changes):
        """In a new folder, with these changes to the case."""
        recipe = dataclasses.replace(self.case, **changes).whole_recipe()
        return self.project(options).fit(recipe, self.table if table is None else table, *arguments)

    @cached_property
    def fitted(self):
        return self.fit()

    @cached_property
    def home(self):
        """The project that holds `fitted`."""
        return Project(self.fitted.out.parent)

    @cached_property
    def new(self):
        return self.table.drop("part")

    @cached_property
    def applied(self):
        return self.home.apply(self.new, out="applied.parquet")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_values(found, wanted, tolerance=0.0):
    found, wanted = (table.with_columns(cs.integer().cast(pl.Float64)) for table in (found, wanted))
    assert_frame_equal(
        found, wanted, check_dtypes=False, check_exact=not tolerance, rel_tol=tolerance, abs_tol=tolerance
    )


def assert_same_cells(found, wanted, tolerance=0.0):
    """For two CSV files, read as text: a part of a table could otherwise be read as another type."""
    assert found.columns == wanted.columns
    assert found.height == wanted.height
    for name in found.columns:
        for one, other in zip(found[name], wanted[name], strict=True):
            if one != other:
                assert tolerance and one and other, f"{name}: {one} is not {other}"
                assert float(one) == pytest.approx(float(other), rel=tolerance, abs=tolerance), name


def assert_same_json(found, wanted, tolerance):
    if isinstance(wanted, dict):
        assert list(found) == list(wanted)
        found, wanted = list(found.values()), list(wanted.values())
    if isinstance(wanted, list):
        assert len(found) == len(wanted)
        for one, other in zip(found, wanted, strict=True):
            assert_same_json(one, other, tolerance)
    else:
        assert found == (
            pytest.approx(wanted, rel=tolerance, abs=tolerance) if type(wanted) is float else wanted
        )


def cells(path):
    return pl.read_csv(path.read_bytes(), infer_schema=False)
