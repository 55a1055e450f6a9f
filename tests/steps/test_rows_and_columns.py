import pytest

TABLE = "id,a,b,y\n1,5,p,0\n2,5.0,p,1\n3,,q,0\n4,,q,0\n5,9,,1\n"


@pytest.mark.parametrize("section", ["prepare", "finish"])
@pytest.mark.parametrize(
    ("step", "kept"),
    [
        ("dedupe", [1, 2, 3, 4, 5]),
        ("dedupe: [a, b]", [1, 3, 5]),
        ("dedupe: [a, y]", [1, 2, 3, 5]),
        ("drop_missing", [1, 2]),
        ("drop_missing: b", [1, 2, 3, 4]),
        ("filter: a > 5 OR b = 'q'", [3, 4, 5]),
        ("filter: y = 1", [2, 5]),
    ],
)
def test_row_steps(project, section, step, kept):
    fitted = project.fit(f"id: id\ntarget: y\n{section}:\n  - {step}", TABLE)
    assert fitted.train["id"].to_list() == kept
    assert sum(fitted.summary["left_out"].values()) == 5 - len(kept)
    assert project.apply(TABLE).table["id"].to_list() == [1, 2, 3, 4, 5]


def test_filter_counts_the_unknown_rows_apart(project):
    fitted = project.fit("prepare: [filter: a > 5]", TABLE)
    assert (fitted.count("dropped"), fitted.count("dropped as unknown")) == (2, 2)


@pytest.mark.parametrize("section", ["prepare", "finish"])
def test_no_rows_left(project, section):
    assert "no rows" in project.fit(f"{section}: [filter: a > 99]", TABLE, status=1).stderr


@pytest.mark.parametrize(
    ("recipe", "columns"),
    [
        ("finish: [drop: [a, id]]", "b,y"),
        ("finish: [drop: $all]", "id,y"),
        ("finish: [keep: b]", "id,b,y"),
        ("columns: {a: [drop]}", "id,b,y"),
        ("finish: [rename: {a: b, b: a}]", "id,b,a,y"),
        ("finish: [derive: {c: a + 1, d: c * 2}]", "id,a,c,d,b,y"),
        ("finish: [derive: {a: a + 1}]", "id,a,b,y"),
        ("finish: [derive: {c: a + length(b)}]", "id,a,b,y,c"),
    ],
)
def test_column_steps(project, recipe, columns):
    assert project.fit(f"id: id\ntarget: y\n{recipe}", TABLE).train.columns == columns.split(",")


def test_division_by_zero_is_a_bad_value(project):
    error = project.fit("prepare: [derive: {r: 1 / (a - 9)}]", TABLE, status=1).stderr
    assert "data.csv:6" in error
    assert "nullif" in error
