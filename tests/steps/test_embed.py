import json
import shutil
import sys
from hashlib import sha256
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from prepcli.steps.text import embed as network
from tests.steps import small_model
from tests.steps.texts import apply, error_of_damaged, fit

for module in ("onnx", "onnxruntime", "tokenizers", "huggingface_hub"):
    pytest.importorskip(module)

REAL = "Xenova/all-MiniLM-L6-v2"
POOLING = "1_Pooling/config.json"
SHARED = "config_sentence_transformers.json"
PROMPTED = {SHARED: {"prompts": {"query": "thanks ", "passage": "the "}, "default_prompt_name": "query"}}
COMMIT = "a" * 40


def modules(*names):
    return {"modules.json": [{"type": f"sentence_transformers.models.{name}"} for name in names]}


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, (1.5, 2, 0)),
        (modules("Transformer", "Pooling", "Normalize"), (0.6, 0.8, 0)),
        ({POOLING: {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}}, (3, 0, 0)),
        ({POOLING: {"pooling_mode_max_tokens": True, "include_prompt": True}}, (3, 4, 0)),
        ({POOLING: {"pooling_mode": "lasttoken"}}, (0, 4, 0)),
        (
            {
                "modules.json": [{"type": "Pooling", "path": "pool"}],
                "pool/config.json": {"pooling_mode": "cls"},
            },
            (3, 0, 0),
        ),
        (PROMPTED, (1 / 3, 4 / 3, 5 / 3)),
        (PROMPTED | {POOLING: {"pooling_mode": "mean", "include_prompt": False}}, (1.5, 2, 0)),
        ({SHARED: {"prompts": {"query": "thanks "}, "default_prompt_name": None}}, (1.5, 2, 0)),
    ],
)
def test_pooling_is_the_models_own(project, settings, wanted):
    small_model.write(project.folder, settings)
    made = fit(project, "embed: model", ["late parcel", None]).train
    assert made.columns == ["k", "t_0", "t_1", "t_2"]
    assert made.rows() == [(0, *wanted), (1, None, None, None)]
    assert apply(project, []).table.columns == made.columns


def test_long_texts_are_cut_and_counted(project):
    small_model.write(
        project.folder, {"sentence_bert_config.json": {"max_seq_length": 3, "do_lower_case": True}}
    )
    long = "late " * 3 + "parcel " * 50_000
    fitted = fit(project, "embed: model", [long, long, "LATE late late"])
    assert fitted.train.drop("k").rows() == [(3, 0, 0)] * 3
    assert fitted.count("clipped") == 2


def test_a_folder_moves_with_its_state_and_may_not_change(project):
    small_model.write(project.folder / "a")
    project.write("a/recipe.yaml", "split: none\ncolumns: {t: [embed: model]}")
    fitted = project.run("fit", "a/recipe.yaml", project.write("t.csv", "t\nlate\n"), "-o", "a/fitted")
    assert fitted.state["steps"][0]["options"]["model"] == "../model"
    shutil.move(project.folder / "a", project.folder / "b")
    assert project.run("apply", "b/fitted/state.json", "t.csv", "-o", "out.csv").table.rows() == [(3, 0, 0)]
    small_model.write(project.folder / "b", scale=2)
    network._load.cache_clear()
    assert (
        "has changed since the fit" in project.run("apply", "b/fitted/state.json", "t.csv", status=2).stderr
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (modules("Transformer", "Dense"), "Dense module"),
        ({POOLING: {"pooling_mode_weightedmean_tokens": True}}, "not supported"),
        ({"modules.json": [1]}, "settings that cannot be read"),
        ({"modules.json": [{"type": "Pooling", "path": "1_Pooling"}]}, "pooling is unknown"),
        ({SHARED: {"prompts": {}, "default_prompt_name": "query"}}, '"query" is not among'),
        ({SHARED: {"prompts": {"query": 1}}}, "settings that cannot be read"),
        ({"tokenizer.json": {}}, "cannot be loaded"),
    ],
)
def test_models_that_cannot_be_used(project, settings, words):
    small_model.write(project.folder, settings)
    assert words in fit(project, "embed: model", ["late"], status=2).stderr


def test_truncate_dim_keeps_the_first_values_of_the_normalized_vector(project):
    small_model.write(project.folder, modules("Normalize") | {SHARED: {"truncate_dim": 1}})
    fit(project, "embed: model", ["late"])
    assert apply(project, ["late parcel"]).table.rows() == [(0, 0.6)]


@pytest.mark.parametrize("weights", ["model.onnx_data", "table.bin"])
def test_external_weights_may_not_change(project, weights):
    small_model.write(project.folder, weights=weights)
    assert fit(project, "embed: model", ["late"]).train.rows() == [(0, 3, 0, 0)]
    small_model.write(project.folder, scale=2, weights=weights)
    network._load.cache_clear()
    assert "has changed since the fit" in apply(project, ["late"], status=2).stderr
    (project.folder / "model" / weights).unlink()
    assert f"has no {weights}" in apply(project, ["late"], status=2).stderr


def test_weights_outside_the_folder_are_refused(project):
    small_model.write(project.folder, weights="../table.bin")
    assert "outside its folder" in fit(project, "embed: model", ["late"], status=2).stderr


@pytest.mark.parametrize("content", [b"", b"\xff location"])
def test_a_damaged_network(project, content):
    small_model.write(project.folder)
    project.write("model/model.onnx", content)
    assert "cannot be loaded" in fit(project, "embed: model", ["late"], status=2).stderr


class Cache:
    """The hub's cache, with one commit of the model "some/model"."""

    def __init__(self, folder):
        self.folder, self.repository = folder, folder / "models--some--model"

    def fill(self, settings, absent=(), **options):
        small_model.write(self.folder, settings, **options)
        shutil.copytree(self.folder / "model", self.repository / "snapshots" / COMMIT)
        for name, text in {
            "refs/main": COMMIT,
            **{f".no_exist/{COMMIT}/{each}": "" for each in absent},
        }.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_text(text)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    network._load.cache_clear()
    return Cache(tmp_path / "cache")


SETTINGS = [
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "config.json",
    "modules.json",
    POOLING,
    SHARED,
]


@pytest.mark.parametrize("unknown", SETTINGS)
def test_offline_an_uncached_settings_file_is_an_error(project, offline, unknown):
    offline.fill({}, absent=set(SETTINGS) - {unknown})
    error = fit(project, "embed: some/model", ["late"], status=3).stderr
    assert f"embed: {unknown} of" in error
    assert "not in the cache" in error


def test_offline_the_cache_may_record_that_a_file_is_absent(project, offline):
    offline.fill(modules("Normalize"), absent=set(SETTINGS) - {"modules.json"}, weights="model.onnx_data")
    assert fit(project, "embed: some/model", ["late parcel"]).train.rows() == [(0, 0.6, 0.8, 0)]
    shutil.rmtree(offline.repository / ".no_exist")  # `apply` needs no settings.
    network._load.cache_clear()
    assert apply(project, ["late"]).table.rows() == [(0, 1, 0, 0)]


@pytest.mark.parametrize(("listed", "status"), [([], 0), (["modules.json"], 3)])
def test_offline_the_cached_file_list_tells_what_is_absent(project, offline, monkeypatch, listed, status):
    offline.fill({})
    files = [SimpleNamespace(path=name) for name in ("tokenizer.json", "model.onnx", *listed)]
    monkeypatch.setattr("huggingface_hub.get_cached_repo_tree", lambda model, revision: files)
    fitted = fit(project, "embed: some/model", ["late"], status=status)
    assert "modules.json" in fitted.stderr if status else fitted.train.rows() == [(0, 3, 0, 0)]


@pytest.mark.parametrize(
    ("error", "answer"), [("HfHubHTTPError", 403), ("HfHubHTTPError", 503), ("RevisionNotFoundError", 404)]
)
def test_a_settings_file_that_the_hub_refuses_is_an_error(project, offline, monkeypatch, error, answer):
    from huggingface_hub import errors, hf_hub_download

    def download(model, name, revision):
        if name == "modules.json":
            raise getattr(errors, error)("refused", response=mock.Mock(status_code=answer, headers={}))
        return hf_hub_download(model, name, revision=revision)

    offline.fill({}, absent=set(SETTINGS) - {"modules.json"})
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert f"answered {answer}" in fit(project, "embed: some/model", ["late"], status=3).stderr


def test_what_format_1_saved_of_a_model_is_enough(project):
    small_model.write(project.folder, PROMPTED, weights="model.onnx_data")
    state = fit(project, "embed: model", ["late"]).state
    learned = state["steps"][0]["learned"]
    del learned["prompt"], learned["weights_digest"]
    files = [(project.folder / "model" / name).read_bytes() for name in ("model.onnx", "tokenizer.json")]
    assert learned["revision"] == sha256(b"".join(sha256(each).digest() for each in files)).hexdigest()
    project.write("fitted/state.json", json.dumps(state))
    assert apply(project, ["late"]).table.rows() == [(0, 3, 0, 0)]


def test_a_quantised_model_is_not_taken(project):
    small_model.write(project.folder)
    (project.folder / "model/model.onnx").rename(project.folder / "model/model_quantized.onnx")
    assert "has no onnx/model.onnx" in fit(project, "embed: model", ["late"], status=2).stderr


def test_a_missing_extra_gives_the_install_command(project, monkeypatch):
    small_model.write(project.folder)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert 'pip install ".[embed]"' in fit(project, "embed: model", ["late"], status=2).stderr


@pytest.mark.parametrize("damage", [{"revision": "../x"}, {"pooling": "sum"}, {"max_tokens": 0}])
def test_a_damaged_state(project, damage):
    small_model.write(project.folder)
    fit(project, "embed: model", ["late"])
    assert next(iter(damage)) in error_of_damaged(project, **damage)


def test_a_real_model_by_name(project, monkeypatch):
    import huggingface_hub

    download, revisions = huggingface_hub.hf_hub_download, set()
    try:
        download(REAL, "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    texts = ["This is an example sentence", "The parcel came late", "My delivery was delayed", "पानी 👍🏽"]
    fitted = fit(project, f"embed: {REAL}", texts)
    vectors = fitted.train.drop("k").to_numpy()
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert vectors.shape == (4, 384)
    np.testing.assert_allclose(unit[0, :3], [0.0677, 0.0635, 0.0487], atol=1e-4)  # The model card's sentence.
    assert unit[1] @ unit[2] > 0.5 > unit[1] @ unit[0]

    def watched(*names, revision):
        revisions.add(revision)
        return download(*names, revision=revision)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", watched)
    network._load.cache_clear()
    assert apply(project, ["word " * 100, texts[1]]).table.drop("k").row(1) == tuple(vectors[1])
    assert revisions == {fitted.learned("embed")["revision"]}


def test_another_revision_redefines_the_columns(project, offline):
    offline.fill({}, absent=SETTINGS)
    fitted = fit(project, "embed: some/model", ["late parcel"])
    text = (fitted.out / "state.json").read_text()
    project.write("other.json", text.replace(fitted.learned("embed")["revision"], "f" * 40))
    found = project.run("diff", "fitted", "other.json", "--json", status=1).summary
    assert found["redefined"] == ["t_0", "t_1", "t_2"]


@pytest.mark.parametrize("model", ["some/model", "cache/model"])
def test_a_pack_holds_the_model(project, offline, model):
    offline.fill({}, absent=SETTINGS)
    expected = fit(project, f"embed: {model}", ["late parcel"]).train
    project.run("pack", "fitted", "-o", "release")
    assert project.run("diff", "fitted", "release", "--json").summary["options"] == []
    shutil.rmtree(offline.folder)
    network._load.cache_clear()
    assert project.run("apply", "release", *project.folder.glob("data.*"), "-o", "out.csv").table.equals(
        expected
    )
