"""The parser reads plain numbers itself. A cell far below the first rows must still have its say."""

import pytest

from prepcli.engine.running.partitions import Origin

ROWS = 30_000
RECIPE = "prepare: [dedupe]\ncolumns: {x: [impute: {value: 0}], y: [scale]}"
LATE = [
    "007",
    "+15551234567",
    "1.0",
    "1e3",
    "-0",
    " 4 ",
    '"5"',
    '""',
    "NA",
    "nan",
    "NAN",
    "inf",
    "12%",
    "call",
]
LATE += ["9007199254740993", "12345678901234567890", "1_000", "0x1F", ".5", "5.", "1e400", "1e", "-", "1 2"]


def table(first, *late):
    rows = [f"{first},{n}" for n in range(ROWS)] + [f"{cell},1" for cell in late]
    return "\n".join(["x,y", *rows, ""])


def outcome(project, early, text):
    fitted = project.fit(RECIPE, text, "--format", "parquet", status=None)
    found = (
        [fitted.stderr] if fitted.status else [fitted.state["inputs"], fitted.train.to_dict(as_series=False)]
    )
    project.fit(RECIPE, early)
    applied = project.apply(text, status=None)
    return [*found, applied.stderr if applied.status else applied.out.read_text()]


@pytest.mark.parametrize("first", ["3", "2.5"])
@pytest.mark.parametrize("late", LATE)
def test_a_late_cell_means_what_it_does_when_all_is_read_as_text(project, monkeypatch, first, late):
    early, text = f"x,y\n{first},1\n{first},2\n", table(first, late)
    typed = outcome(project, early, text)
    monkeypatch.setattr(Origin, "typed", lambda _: {})
    assert typed == outcome(project, early, text)


def test_long_numbers_that_one_float_stands_for_are_not_duplicates(project):
    fitted = project.fit(RECIPE, table("3", "9007199254740992", "9007199254740993"))
    assert fitted.train.height == ROWS + 2


def test_whole_numbers_below_an_empty_start_stay_whole(project):
    recipe = "read: {types: {x: number}}\ncolumns: {x: [impute: {value: 0}]}"
    fitted = project.fit(recipe, table("", "4"), "--format", "parquet")
    assert fitted.state["inputs"]["x"]["stored"] == "int64"
    assert fitted.train["x"].sum() == 4
