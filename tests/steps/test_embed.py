import shutil
import sys

import numpy as np
import pytest

from prepcli.steps.text import network
from tests.steps import small_model
from tests.steps.texts import apply, error_of_damaged, fit

for module in ("onnx", "onnxruntime", "tokenizers", "huggingface_hub"):
    pytest.importorskip(module)

REAL = "Xenova/all-MiniLM-L6-v2"
POOLING = "1_Pooling/config.json"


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
        ({"tokenizer.json": {}}, "cannot be loaded"),
    ],
)
def test_models_that_cannot_be_used(project, settings, words):
    small_model.write(project.folder, settings)
    assert words in fit(project, "embed: model", ["late"], status=2).stderr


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
