"""The parser reads plain numbers itself. A cell far below the first rows must still have its say."""

import pytest

import prepcli
from prepcli.engine.partitions import FileColumns
from prepcli.io import inputs
from prepcli.io.csv import pieces
from prepcli.io.csv import records as cutter
from prepcli.io.csv import source as csv_source

ROWS = 1_500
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
LATE += ["-007", "-0.0", "+1", "-9223372036854775808", "9223372036854775808"]


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(pieces, "_MANY_NUMBERS", 1)
    monkeypatch.setattr(csv_source, "SAMPLE_BYTES", 4096)
    monkeypatch.setattr(cutter, "FEWEST_ROWS", 1)
    monkeypatch.setattr(cutter, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(inputs, "FIRST_CHUNK_BYTES", 4096)
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 4096)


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
    monkeypatch.setattr(FileColumns, "parsed", lambda _: {})
    assert typed == outcome(project, early, text)


@pytest.mark.parametrize("late", LATE)
def test_a_whole_number_that_no_step_takes_goes_out_as_it_came(project, monkeypatch, late):
    recipe, text = "split: none\ncolumns: {y: [scale]}", table("-3", late)
    paths = [project.folder / project.write(*file) for file in (("r.yaml", recipe), ("t.csv", text))]

    def outputs():
        try:
            frame = prepcli.fit(*paths).train
            made = frame.schema, frame.rows()
        except prepcli.DataError as error:
            made = str(error)
        fitted = project.fit(recipe, text)
        return (
            made,
            (fitted.out / "train.csv").read_text(),
            project.apply(text).out.read_text(),
        )

    typed = outputs()
    monkeypatch.setattr(FileColumns, "parsed", lambda _: {})
    assert typed == outputs()


def test_long_numbers_that_one_float_stands_for_are_not_duplicates(project):
    fitted = project.fit(RECIPE, table("3", "9007199254740992", "9007199254740993"))
    assert fitted.train.height == ROWS + 2


def test_whole_numbers_below_an_empty_start_stay_whole(project):
    recipe = "read: {types: {x: number}}\ncolumns: {x: [impute: {value: 0}]}"
    fitted = project.fit(recipe, table("", "4"), "--format", "parquet")
    assert fitted.state["inputs"]["x"]["stored"] == "int64"
    assert fitted.train["x"].sum() == 4


@pytest.mark.parametrize("recipe", ["", "columns: {'2019, 2020': [scale]}"])
def test_a_header_of_years_that_comes_again_is_skipped(project, recipe):
    once = "country,2019,2020\n" + "a,4,5\n" * ROWS
    assert len(project.fit(recipe, once * 2).train) == 2 * ROWS
