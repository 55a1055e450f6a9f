"""Steps from other packages, starting with the one in docs/plugins.md."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from prepcli.steps import registry
from prepcli.testing import check_step
from tests.support import ROOT

PAGE = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
STEP, PYPROJECT, TEST = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
(RECIPE,) = re.findall("`(columns: .*)`", PAGE)
DATA = "key,income\n1,100\n2,\n3,200\n4,600\n"  # The mean is 300.


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does. Building it would need a build backend from the network."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)

    def install(code=STEP, pyproject=PYPROJECT):
        project = tomllib.loads(pyproject)["project"]
        name, version = project["name"], project["version"]
        (site / "prepcli_above_mean.py").write_text(code)
        (info := site / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        for group, entries in project["entry-points"].items():
            lines = [f"[{group}]", *(f"{key} = {value}" for key, value in entries.items())]
            (info / "entry_points.txt").write_text("\n".join(lines))
        registry._entry_points.cache_clear()
        return info

    yield install
    sys.modules.pop("prepcli_above_mean", None)
    registry._entry_points.cache_clear()


def test_the_step_on_the_page_is_short():
    assert len(STEP.splitlines()) < 30


def test_the_name_and_the_type_of_the_parameters_have_defaults(install, project):
    code = STEP.replace('    name = "above_mean"\n', "").replace("    params_type = Mean\n", "")
    code = code.replace("Params, aggregate", "Fitting, Params, aggregate")
    install(code.replace("fit(self, context)", "fit(self, context) -> Fitting[Mean]"))
    assert project.fit(RECIPE, DATA).learned("above_mean") == {"mean": 300}


def test_fit_and_apply_then_uninstall(install, project):
    info = install()
    fitted = project.fit(RECIPE, DATA)
    assert fitted.train["income"].to_list() == [0, None, 0, 1]
    assert fitted.state["steps"][0]["package"] == "prepcli-above-mean"
    assert fitted.learned("above_mean") == {"mean": 300}
    assert "above_mean" in project.run("explain", "fitted").stdout

    command = [
        sys.executable,
        "-m",
        "prepcli",
        "apply",
        "fitted",
        project.write("new.csv", "key,income\n5,400\n6,401\n"),
    ]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, info.parent]))}
    done = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True, check=True)
    assert [float(line.split(",")[1]) for line in done.stdout.split()[1:]] == [0, 1]

    shutil.rmtree(info)
    registry._entry_points.cache_clear()
    error = project.apply(DATA, status=2).stderr
    assert all(words in error for words in ('"above_mean"', '"prepcli-above-mean"', "install"))
    assert 'no step "above_mean"' in project.fit(RECIPE, DATA, status=2).stderr


@pytest.mark.parametrize("code", [STEP, re.sub(r' *(example =|""").*', "", STEP)], ids=["whole", "bare"])
def test_it_is_in_the_manual_and_the_schema(install, project, code):
    install(code)
    assert "above_mean" in project.run("steps").stdout
    assert "margin" in project.run("steps", "above_mean").stdout
    assert "above_mean" in project.run("schema").stdout


def test_its_options_are_checked(install, project):
    install()
    assert "margin" in project.fit("columns: {income: [above_mean: {margn: 1}]}", DATA, status=2).stderr


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import no_such_module", "cannot be loaded: No module named"),
        ("AboveMean = 1", "not a subclass"),
        (STEP.replace('"above_mean"', '"other"'), "with that `name`"),
    ],
    ids=["import", "type", "name"],
)
def test_a_broken_package_is_a_clear_error(install, project, code, words):
    install(code)
    error = project.fit(RECIPE, DATA, status=2).stderr
    assert words in error
    assert "prepcli-above-mean" in error
    project.fit("columns: {income: [scale]}", DATA)


def test_two_packages_cannot_share_a_name(install, project):
    install()
    install(pyproject=PYPROJECT.replace("prepcli-above-mean", "rival"))
    assert "prepcli-above-mean, rival" in project.fit(RECIPE, DATA, status=2).stderr


def test_a_package_cannot_replace_a_built_in_step(install, project):
    install(STEP.replace("above_mean", "sqrt"), PYPROJECT.replace("above_mean =", "sqrt ="))
    assert project.fit("columns: {x: [sqrt]}", "x\n9\n").train["x"].to_list() == [3]


def test_built_in_steps_never_search_for_packages(project):
    registry._entry_points.cache_clear()
    project.fit("columns: {income: [impute]}\nfinish:\n  - scale: {method: robust, columns: income}", DATA)
    project.apply(DATA)
    assert registry._entry_points.cache_info().misses == 0


def test_the_test_on_the_page_passes(install):
    install()
    exec(f"{TEST}\ntest_above_mean()", {})


IN_SAMPLE = """
from prepcli.steps import Traits

class AboveMean(AboveMean, frozen=True):
    traits = Traits(uses_target=True)

    def fit(self, context):
        return Mean((yield from aggregate(lambda batch: float(batch.target.numbers().sum()), sum)))

    def transform(self, params, batch):
        return [batch.numbers() + params.mean]
"""
BROKEN = {
    "own_target_does_not_leak": STEP + IN_SAMPLE,
    "apply_is_row_wise": STEP.replace("values > params.mean", "values > values.mean()"),
    "fit_is_reproducible": STEP.replace("(measure, sum)", "(measure, lambda parts: parts[0])"),
}


@pytest.mark.parametrize("check", BROKEN)
def test_a_broken_step_fails_its_check(install, check):
    install(BROKEN[check])
    table = {"x": [n * n for n in range(12)], "y": [n + 0.5 for n in range(12)]}
    with pytest.raises(AssertionError, match=f"above_mean fails {check}"):
        check_step("above_mean", table, target="y")


@pytest.mark.parametrize("classes", [["a", "b", "b"], [0, 1, 1], [True, False, False]])
def test_check_step_takes_any_classes(classes):
    check_step("target_encode", {"x": list("ppqrq" * 6), "y": classes * 10}, {"folds": 2}, target="y")


def test_check_step_needs_rows_for_every_split():
    with pytest.raises(ValueError, match="need 12"):
        check_step("scale", {"x": [1, 2, 3]})
