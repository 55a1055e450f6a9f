import doctest
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import prepcli
from tests.support import ROOT, SAMPLES

RECIPE = ROOT / "recipes" / "customers.yaml"
SCALE = {"split": "none", "columns": {"x": ["scale"]}}
KINDS = {"pandas": pd.DataFrame, "pyarrow": pa.table, "polars": pl.DataFrame}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:the id was unique in train")  # The sample has duplicate rows.
def test_the_same_kind_comes_out_with_the_command_lines_values(project, kind):
    typed = project.fit("", SAMPLES / "customers.csv", "--format", "parquet", out="typed")
    table = typed.train
    wanted = project.run("fit", RECIPE, typed.out / "train.parquet", "-o", "fitted")
    frame = {"pandas": table.to_pandas, "pyarrow": table.to_arrow, "polars": table.clone}[kind]()
    fitted = prepcli.fit(RECIPE, frame)
    for part in ("train", "validation", "test"):
        assert type(getattr(fitted, part)) is type(frame)
        assert_frame_equal(pl.DataFrame(getattr(fitted, part)), wanted.part(part), check_exact=True)
    applied = project.apply(typed.out / "train.parquet", out="out.parquet").table
    assert_frame_equal(pl.DataFrame(prepcli.load(wanted.out).apply(frame)), applied, check_exact=True)


def test_a_path_gives_polars_and_the_command_lines_state(project):
    wanted = project.run("fit", RECIPE, SAMPLES / "customers.csv", "-o", "fitted", "--format", "parquet")
    fitted = prepcli.fit(RECIPE, SAMPLES / "customers.csv")
    assert_frame_equal(fitted.train, wanted.train, check_exact=True)
    fitted.state.save(project.folder / "saved.json")
    assert json.loads((project.folder / "saved.json").read_text()) == {**wanted.state, "tables": []}


def test_pandas_keeps_its_index_through_the_split_and_the_folds():
    frame = pd.DataFrame({"x": np.arange(40.0), "n": np.arange(40)}, index=[f"r{n}" for n in range(40)])
    extra = pd.DataFrame({"x": [1.0], "n": [99]}, index=["r99"])
    fitted = prepcli.fit({"columns": {"x": ["scale"]}}, frame, test=extra, folds=2)
    parts = [fitted.train, fitted.validation, fitted.test, fitted.folds[1].train, fitted.folds[1].validation]
    for part in [*parts, fitted.state.apply(frame[::-1]), fitted.state.invert(fitted.validation)]:
        assert list(part.index) == [f"r{n}" for n in part["n"]]
    assert [len(part) for part in parts] == [34, 6, 1, 20, 20]


def test_untouched_pandas_columns_keep_their_types():
    frame = pd.DataFrame(
        {
            "x": pd.array([1, 3, None], "Int64"),
            "kind": pd.Categorical(["b", "a", None], ["b", "a"], ordered=True),
            "count": pd.array([1, None, 3], "Int16"),
            "flag": pd.array([True, None, False], "boolean"),
            "share": pd.array([0.5, None, 1], "double[pyarrow]"),
            "when": pd.date_range("2024-01-01", periods=3, tz="Europe/Paris"),
            "note": ["a", None, "NA"],
        }
    )
    fitted = prepcli.fit(SCALE, frame)
    for result in (fitted.train, fitted.state.apply(frame)):
        pd.testing.assert_frame_equal(result, frame.assign(x=[-1, 1, np.nan]))


@pytest.mark.parametrize("dtype", ["category", "object", "string", "string[pyarrow]"])
def test_levels_are_the_same_in_any_pandas_type(dtype):
    frame = pd.DataFrame({"c": pd.Series(["b", "a", None], dtype=dtype)})
    train = prepcli.fit({"split": "none", "columns": {"c": ["one_hot"]}}, frame).train
    assert train.to_dict("list") == {"c_a": [0, 1, 0], "c_b": [1, 0, 0], "c_missing": [0, 0, 1]}


def test_mixed_objects_and_numbers_for_names():
    frame = pd.DataFrame({0: [1, "3", None]})
    assert prepcli.fit({"split": "none", "columns": {0: [{"impute": "mean"}]}}, frame).train[
        "0"
    ].tolist() == [1, 3, 2]


def test_the_input_is_left_alone_and_the_result_is_the_callers_own():
    frame = pd.DataFrame({"x": [1.0, 3.0], "n": [1, 2]})
    result = prepcli.fit(SCALE, frame).state.apply(frame)
    result.iloc[0] = 7
    assert frame.to_dict("list") == {"x": [1, 3], "n": [1, 2]}


@pytest.mark.parametrize("kind", KINDS)
def test_no_rows(kind):
    state = prepcli.fit(SCALE, KINDS[kind]({"x": [1, 3]})).state
    assert state.apply(KINDS[kind]({"x": [1]})[:0]).shape == (0, 1)


def test_predictions_are_inverted():
    recipe = {"target": "price", "split": "none", "columns": {"price": [{"log": 10}]}}
    state = prepcli.fit(recipe, pl.DataFrame({"x": [1, 2], "price": [10.0, 1000.0]})).state
    assert state.invert(pl.DataFrame({"p": [2.0]}), {"p": "price"}).to_dicts() == [{"price": 100}]
    assert (state.features, state.targets) == (["x"], ["price"])


def test_bad_values(capsys):
    state, frame = prepcli.fit(SCALE, pd.DataFrame({"x": [1, 3]})).state, pd.DataFrame({"x": ["5", "five"]})
    with pytest.raises(prepcli.DataError, match="five"):
        state.apply(frame)
    assert state.apply(frame, on_bad_value="missing", max_bad=1)["x"].isna().tolist() == [False, True]
    run = state.run(frame, on_bad_value="reject", max_bad="50%")
    assert run.table["x"].to_dict() == {0: 3}
    assert run.rejects.select("x", "line").rows() == [("five", 2)]
    assert run.summary.left_out == {"rejected": 1}
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda: prepcli.fit({"columns": {"y": ["scael"]}}, pl.DataFrame({"x": [1]})),
            prepcli.RecipeError,
            r"(?s)scael.*\"y\" is not in",
        ),
        (lambda: prepcli.fit(SCALE, [[1, 2]]), prepcli.UsageError, "not a table"),
        (lambda: prepcli.fit(pl.DataFrame({"x": [1]}), SCALE), prepcli.UsageError, "recipe"),
        (lambda: prepcli.load(SAMPLES / "customers.csv"), prepcli.StateError, "not a prepcli state"),
        (
            lambda: prepcli.fit(SCALE, pl.DataFrame({"x": [1]})).state.save("/dev/full"),
            prepcli.MachineError,
            "space",
        ),
    ],
)
def test_errors_are_one_family(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert isinstance(caught.value, prepcli.PrepcliError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_threads_share_a_state_and_repeat_no_set_up(monkeypatch):
    fitted = prepcli.fit(RECIPE, SAMPLES / "customers.csv")
    state = pickle.loads(pickle.dumps(fitted.state))
    table = pl.read_csv(SAMPLES / "customers_next_month.csv", infer_schema=False).head(40)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(state.apply, table.iter_slices(1)))
    assert_frame_equal(pl.concat(rows), fitted.state.apply(table), check_exact=True)
    monkeypatch.setattr("prepcli.engine.graph.Graph.upstream", lambda *_: pytest.fail("planned again"))
    assert state.apply(table).height == 40


def test_a_joined_table_follows_a_saved_state_or_is_replaced(project):
    sizes, other = (
        project.folder / project.write(f"{name}.csv", f"k,size\na,{n}\n")
        for name, n in (("sizes", 1), ("other", 2))
    )
    frame, saved = pl.DataFrame({"k": ["a"]}), project.folder / "deep/down/state.json"
    prepcli.fit({"split": "none", "prepare": [{"join": {"file": sizes, "key": "k"}}]}, frame).state.save(
        saved
    )
    assert "../../sizes.csv" in saved.read_text()
    assert prepcli.load(saved).apply(frame)["size"].to_list() == [1]
    assert prepcli.load(saved, tables={"sizes": other}).apply(frame)["size"].to_list() == [2]


@pytest.fixture
def joined(project, monkeypatch):
    """A state that joins made/sizes.csv. Another folder has a file of the same name."""
    project.write("made/sizes.csv", "k,size\na,1\n")
    project.write("other/sizes.csv", "k,size\na,2\n")
    monkeypatch.chdir(project.folder / "made")
    recipe = {"split": "none", "prepare": [{"join": {"file": "sizes.csv", "key": "k"}}]}
    return prepcli.fit(recipe, pl.DataFrame({"k": ["a"]})).state


def size_from(content):
    return pickle.loads(content).apply(pl.DataFrame({"k": ["a"]}))["size"].item()


def test_a_pickle_reads_the_table_that_it_was_fitted_with(project, joined, monkeypatch):
    content = pickle.dumps(joined)
    monkeypatch.chdir(project.folder / "other")
    assert size_from(content) == 1
    (project.folder / "made").rename(project.folder / "moved")
    with pytest.raises(prepcli.UsageError, match=r"made/sizes\.csv"):
        size_from(content)
    monkeypatch.chdir(project.folder / "moved")
    assert size_from(content) == 1


def test_a_pickle_keeps_a_replaced_table(project, joined, monkeypatch):
    joined.save("state.json")
    content = pickle.dumps(prepcli.load("state.json", tables={"sizes": "../other/sizes.csv"}))
    monkeypatch.chdir(project.folder)
    assert size_from(content) == 2


def test_a_pickle_of_the_json_alone_opens_and_names_its_table(joined):
    joined.save("state.json")

    class Earlier:
        def __reduce__(self):
            return prepcli.api.frames._unpickled, (Path("state.json").read_bytes(),)

    with pytest.warns(UserWarning, match=r"sizes\.csv"):
        assert size_from(pickle.dumps(Earlier())) == 1


LIBRARIES = {"pandas": pd.DataFrame, "arrow": pa.Table, "polars": pl.DataFrame}


@pytest.mark.parametrize("to", LIBRARIES)
@pytest.mark.parametrize("kind", [*KINDS, "path"])
def test_to_chooses_the_library_of_every_result(tmp_path, kind, to):
    values = {"x": [1.0, 3.0]}
    pl.DataFrame(values).write_csv(tmp_path / "t.csv")
    data = KINDS[kind](values) if kind in KINDS else tmp_path / "t.csv"
    fitted = prepcli.fit(SCALE, data, to=to)
    run = fitted.state.run(data, on_bad_value="reject", to=to)
    inverted = fitted.state.invert(data, to=to)
    for table in fitted.train, fitted.state.apply(data, to=to), run.table:
        assert isinstance(table, LIBRARIES[to])
        assert np.asarray(table["x"]).tolist() == [-1, 1]
    assert isinstance(run.rejects, LIBRARIES[to])
    assert isinstance(inverted, LIBRARIES[to])
    assert np.asarray(inverted["x"]).tolist() == [3, 5]


def test_pandas_from_a_file_has_its_row_numbers_and_exact_ids(tmp_path):
    ids = [None, *(2**53 + n for n in range(1, 20))]
    pl.DataFrame({"key": ids, "x": range(20)}).write_parquet(tmp_path / "t.parquet")
    fitted = prepcli.fit({"columns": {"x": ["scale"]}}, tmp_path / "t.parquet", to="pandas")
    splits = [each["key"].astype(object) for each in (fitted.train, fitted.validation, fitted.test)]
    assert pd.concat(splits).sort_index().tolist() == [pd.NA, *ids[1:]]


def test_an_unknown_library_is_refused():
    with pytest.raises(prepcli.UsageError, match='`to` must be pandas, polars or arrow, not "numpy"'):
        prepcli.fit(SCALE, pl.DataFrame({"x": [1, 2]}), to="numpy")


def fit_text(step, values, **options):
    return prepcli.fit({"split": "none", "columns": {"x": [step]}}, pl.DataFrame({"x": values}), **options)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fit_text("log", [1, -1]), 'on_bad_value="missing" or on_bad_value="reject"'),
        (lambda: fit_text("log", [1]).state.apply(pl.DataFrame({"x": [-1]})), 'on_bad_value="missing"$'),
        (lambda: fit_text("log", [1]).state.invert(pl.DataFrame({"x": ["a"]})), "hint: fix it$"),
        (lambda: fit_text("log", [1, -1], on_bad_value="missing"), "more than max_bad 5% allows"),
        (lambda: fit_text("log", [1], max_bad="many"), "max_bad must be"),
        (lambda: fit_text("date_parts", ["01/02/2020"]), "`read: {dates: day-first}`$"),
        (lambda: fit_text("log", [1]).state.invert(pl.DataFrame({"a": [1]})), 'aliases={"prediction": '),
        (lambda: fit_text("log", [1]).state.invert(pl.DataFrame({"a": [1]}), {"a": "b"}), "aliases: "),
    ],
)
def test_errors_name_arguments_and_not_flags(call, words):
    with pytest.raises(prepcli.PrepcliError) as caught:
        call()
    assert words in f"{caught.value}$"
    assert "--" not in str(caught.value)


def test_a_warning_points_at_the_callers_line():
    state = fit_text("outliers", np.arange(100.0)).state
    with pytest.warns(UserWarning, match="out of bounds") as caught:
        state.apply(pl.DataFrame({"x": [1e6] * 200}), allow="clipped")
    assert caught[0].filename == __file__


def test_notices_name_no_flags(tmp_path):
    (tmp_path / "t.csv").write_bytes("city\nGenève\nZürich\n".encode("cp1252"))
    (notice,) = prepcli.fit({"split": "none"}, tmp_path / "t.csv").summary.notices
    assert notice.endswith("with `encoding` under `read:`")


def test_a_value_that_looks_like_a_flag_is_shown_as_it_is():
    with pytest.raises(prepcli.DataError, match='"--max-bad"'):
        fit_text("log", ["1", "2", "--max-bad"])


@pytest.mark.parametrize("module", ["prepcli.api.frames", "prepcli.api.fitting", "prepcli.sklearn"])
def test_the_docstring_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(
        import_module(module), globs={**vars(import_module(module)), "pl": pl, "fit": prepcli.fit}
    )
    assert attempted
    assert not failed
