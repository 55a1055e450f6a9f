"""Steps broken on purpose, to show that the checks can fail."""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from prepcli import testing
from prepcli.data.arrays import floats
from prepcli.steps import ColumnStep, Invertible, aggregate, registry
from prepcli.steps.categorical.target_encoding import TargetEncode
from tests.conformance import hostile, laws
from tests.conformance.case import Case
from tests.conformance.trial import Trial

_runs = itertools.count()


class Sound(ColumnStep, frozen=True):
    name = "broken"

    def transform(self, params, batch):
        return [batch.numbers()]


class Shifts(Sound, frozen=True):
    params_type = float

    def transform(self, params, batch):
        return [batch.numbers() - params]


class PeeksAtTheFile(Shifts, frozen=True):
    def fit(self, context):
        yield from ()
        return pl.read_csv("data.csv")[context.column.name].mean()


class EncodesInSample(TargetEncode, frozen=True):
    name = "broken"

    def transform_train(self, params, batch, scratch):
        return self.transform(params, batch)


class CentersEachBatch(Sound, frozen=True):
    def transform(self, params, batch):
        return [batch.numbers() - batch.numbers().mean()]


class FillsUncounted(Sound, frozen=True):
    def transform(self, params, batch):
        return [np.nan_to_num(batch.numbers())]


class ClipsUncounted(Sound, frozen=True):
    def transform(self, params, batch):
        return [np.minimum(batch.numbers(), 180)]


class LosesNegatives(Sound, frozen=True):
    def transform(self, params, batch):
        return [np.sqrt(batch.numbers())]


class FitsAtRandom(Shifts, frozen=True):
    def fit(self, context):
        yield from ()
        return float(next(_runs))


class FitsPerCore(Shifts, frozen=True):
    def fit(self, context):
        yield from ()
        return float(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1)


class FitsOnOnePartition(Shifts, frozen=True):
    def fit(self, context):
        return (yield from aggregate(lambda batch: float(batch.numbers().mean()), lambda parts: parts[0]))


class OpensValues(Sound, frozen=True):
    reads = "text"

    def transform(self, params, batch):
        sizes = [len(pl.read_csv(cell)) if cell and os.path.isfile(cell) else 0.0 for cell in batch.column]  # noqa: PTH113
        return [np.array(sizes, float)]


class TakesNamesForPatterns(Sound, frozen=True):
    def prepared(self, context):
        return context.column.name

    def transform(self, params, batch):
        found = batch.column.to_frame(batch.prepared).select(pl.col(batch.prepared))
        return [floats(found.to_series()) if found.width else np.zeros(len(batch))]


class ForgetsTheSign(Invertible, frozen=True):
    name = "broken"

    def transform(self, params, batch):
        return [np.abs(batch.numbers())]

    inverse_transform = transform


BROKEN = [
    (PeeksAtTheFile, "height", testing.held_out_rows_do_not_leak, {}),
    (EncodesInSample, "town", testing.own_target_does_not_leak, {}),
    (EncodesInSample, "town", testing.own_target_does_not_leak, {"target": "price"}),
    (CentersEachBatch, "height", testing.apply_is_row_wise, {}),
    (CentersEachBatch, "height", testing.fit_and_apply_agree, {}),
    (FillsUncounted, "age", testing.every_change_is_counted, {}),
    (ClipsUncounted, "height", laws.the_counts_are_as_declared, {"counts": {"clipped": "height > 180"}}),
    (LosesNegatives, "height", testing.extreme_numbers_are_counted, {}),
    (FitsAtRandom, "height", laws.the_bytes_are_the_same_on_any_cores, {}),
    (FitsAtRandom, "height", testing.fit_is_reproducible, {}),
    (OpensValues, "town", testing.values_are_not_paths, {}),
    (FitsPerCore, "height", laws.the_bytes_are_the_same_on_any_cores, {}),
    (FitsOnOnePartition, "height", testing.fit_is_reproducible, {}),
    (TakesNamesForPatterns, "height", hostile.names_are_not_patterns, {}),
    pytest.param(
        *(OpensValues, "town", hostile.values_stay_text, {}),
        marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what is opened"),
    ),
    (ForgetsTheSign, "change", laws.invert_restores_the_inputs, {"inverts": ["change"]}),
]


@pytest.mark.parametrize(("step", "column", "law", "fields"), BROKEN)
def test_a_broken_step_fails_its_law(step, column, law, fields, monkeypatch, tmp_path):
    monkeypatch.setitem(registry.MODULES, "broken", "numeric.scaling")
    monkeypatch.setattr("prepcli.steps.numeric.scaling.Broken", step, raising=False)
    trial = Trial(Case("broken", "", f"columns: {{{column}: [broken]}}", **fields), tmp_path)
    assert trial.applied.status == 0
    if law in testing.CHECKS:
        trial = trial.step_trial
        monkeypatch.chdir(trial.folder)
    with pytest.raises(AssertionError) as failure:
        law(trial)
    # It must be the law that objects, and not a run that ended badly.
    assert Path(failure.traceback[-1].path).name != "support.py"
