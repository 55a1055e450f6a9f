import json

import pytest
import yaml
from jsonschema.validators import validator_for

from prepcli.steps.registry import MODULES, step_type
from tests.conformance.case import CASES
from tests.support import ROOT, Project

GOOD = {
    **{path.name: path.read_text(encoding="utf-8") for path in sorted((ROOT / "recipes").glob("*.yaml"))},
    **{f"example of {name}": step_type(name).example for name in MODULES},
    "scalars as text": "{id: 7, read: {missing: [null, -99, no]}, columns: {x: [impute: {value: 0}]}}",
    **{str(case): case.whole_recipe() for case in CASES},
}


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    schema = json.loads(Project(tmp_path_factory.mktemp("schema")).run("schema").stdout)
    return validator_for(schema)(schema)


def test_it_is_a_json_schema(validator):
    validator.check_schema(validator.schema)
    assert validator.schema["$schema"].startswith("http")


@pytest.mark.parametrize("name", GOOD)
def test_it_accepts_every_recipe_of_ours(validator, name):
    assert [error.message for error in validator.iter_errors(yaml.safe_load(GOOD[name]))] == []


@pytest.mark.parametrize(
    "recipe",
    [
        "colums: {}",
        "columns: {x: [scael]}",
        "columns: {x: [scael: minmax]}",
        "columns: {x: [scale: minmx]}",
        "columns: {x: [scale: {metod: minmax}]}",
        "columns: {x: [rare: 0.01]}",
        "columns: {x: [ordinal: {unseen: code}]}",
        "finish: [pca: {whiten: maybe}]",
        "split: {tset: 0.2}",
        "split: {test: 20}",
        "read: {separator: colon}",
        "task: regression",
        "id: [null]",
    ],
)
def test_it_rejects_typos(validator, recipe):
    assert not validator.is_valid(yaml.safe_load(recipe))
