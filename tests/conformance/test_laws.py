"""The first five laws, over every step. case.py says how to add one, and test_no_future.py has the sixth."""

import pytest

from prepcli import testing
from prepcli.steps.base import HistoryStep, Invertible, Step, TableStep
from prepcli.steps.registry import MODULES, step_type
from tests.conformance import hostile, laws, records
from tests.conformance.case import CASES
from tests.conformance.elsewhere import digests, digests_elsewhere
from tests.conformance.trial import Trial, contents
from tests.support import ALL_CASES

LAWS = [
    laws.only_the_declared_rows_change,
    laws.the_counts_are_as_declared,
    records.a_record_gives_its_row_of_a_table,
    hostile.names_are_not_patterns,
    hostile.values_stay_text,
    laws.a_failed_run_changes_nothing,
    laws.the_bytes_are_the_same_on_any_cores,
]
FIRST_CASES = {case.step: case for case in reversed(CASES)}
# These are slow, and depend little on a step's options. So each step's first case has them.
ONCE_A_STEP = {
    hostile.names_are_not_patterns,
    hostile.values_stay_text,
    testing.values_are_not_paths,
    testing.fit_is_reproducible,
    "spilled",
    "elsewhere",
}
# These depend on the engine, and on a step only through what it fits.
ONCE_A_FITTED_STEP = {
    laws.a_failed_run_changes_nothing,
    laws.the_bytes_are_the_same_on_any_cores,
    "on a cluster",
}


def is_run(check, case):
    if ALL_CASES or check not in ONCE_A_STEP | ONCE_A_FITTED_STEP:
        return True
    step = step_type(case.step)
    is_fitted = step.fit is not Step.fit or issubclass(step, TableStep | HistoryStep)
    return case is FIRST_CASES[case.step] and (is_fitted or check in ONCE_A_STEP)


def skip_unless_run(check, case):
    if not is_run(check, case):
        pytest.skip("runs with PREPCLI_ALL_CASES=1")


def new_trial(case, folder):
    for module in case.needs:
        pytest.importorskip(module)
    return Trial(case, folder)


@pytest.fixture(scope="module", params=CASES, ids=str)
def trial(request, tmp_path_factory):
    return new_trial(request.param, tmp_path_factory.mktemp("trial"))


@pytest.fixture(scope="module")
def elsewhere(request, tmp_path_factory):
    selected = [item for item in request.session.items if "elsewhere" in item.fixturenames]
    cases = [item.callspec.params["trial"] for item in selected]
    cases = [case for case in cases if is_run("elsewhere", case)]
    with digests_elsewhere(cases, tmp_path_factory.mktemp("elsewhere")) as wait_for:
        yield wait_for


@pytest.mark.parametrize("law", LAWS, ids=lambda law: law.__name__)
def test_law(trial, law):
    skip_unless_run(law, trial.case)
    law(trial)


@pytest.mark.parametrize("check", testing.CHECKS, ids=lambda check: check.__name__)
def test_public_check(trial, check):
    if check is testing.own_target_does_not_leak and trial.case.sees_own_target:
        pytest.skip("the law leaves out what is fitted on every training target")
    skip_unless_run(check, trial.case)
    # This one makes a partition of each row.
    check(trial.short_step_trial if check is testing.apply_is_row_wise else trial.step_trial)


@pytest.mark.parametrize("way", ["spilled", "on a cluster"])
def test_every_way_to_fit_gives_the_same_bytes(trial, way, request):
    skip_unless_run(way, trial.case)
    means = {"memory": "1MB"} if way == "spilled" else {"cluster": request.getfixturevalue("cluster")}
    here, there = trial.fitted_in_partitions, trial.fit_in_partitions(**means)
    assert contents(there.out) == contents(here.out)
    assert there.summary["changes"] == here.summary["changes"]


def test_the_bytes_are_the_same_elsewhere(trial, elsewhere):
    skip_unless_run("elsewhere", trial.case)
    assert elsewhere(trial.case) == digests(trial)


def test_a_case_uses_its_step(trial):
    assert trial.case.step in {step["step"] for step in trial.fitted.state["steps"]}


@pytest.mark.parametrize("case", [case for case in CASES if case.inverts], ids=str)
def test_round_trip(case, tmp_path):
    laws.invert_restores_the_inputs(new_trial(case, tmp_path))


@pytest.mark.parametrize("step", MODULES)
def test_every_step_has_a_case(step):
    cases = [case for case in CASES if case.step == step]
    assert cases, "add one to tests/conformance/cases"
    assert not issubclass(step_type(step), Invertible) or any(case.inverts for case in cases)
