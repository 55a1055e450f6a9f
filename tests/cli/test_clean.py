import polars as pl
import pytest

from tests.support import read


def clean(project, recipe, table, *arguments, status=0):
    recipes = [project.write("recipe.yaml", recipe)] if recipe else []
    return project.run("clean", *recipes, project.write("data.csv", table), *arguments, status=status)


def test_row_steps_run_in_every_section_and_rows_without_a_target_stay(project):
    recipe = "target: y\nprepare: [dedupe]\ncolumns: {k: [replace: {a: A, c: C}]}\nfinish: [filter: n > 1]"
    done = clean(project, recipe, "k,n,y\nc,6,\na,2,1\na,2,1\nb,1,0\n", "-o", "out.csv", "--json")
    assert done.out.read_text() == "k,n,y\nC,6,\nA,2,1\n"
    assert done.summary["left_out"] == {"dedupe": 1, "filter": 1}
    assert sorted(path.name for path in project.folder.iterdir()) == ["data.csv", "out.csv", "recipe.yaml"]


def test_a_pipe_goes_through_with_no_word_about_features(project):
    done = project.run("clean", "-", stdin="town;cost\nRome;1,5\nNA;\n")
    assert done.stdout == "town,cost\nRome,1.5\nNA,\n"
    assert "feature" not in done.stderr
    assert project.run("clean", "-", stdin="a,b\n").stdout == "a,b\n"


@pytest.mark.parametrize("odd", ["abc", "00501", "€7", "0.12345678901234567891", "1" + "0" * 25 + "1"])
def test_with_no_recipe_a_cell_that_a_number_cannot_hold_keeps_its_column_text(project, odd):
    cells = [odd, *(f"{'$' * (odd == '€7')}{10_000 + n}" for n in range(99))]
    done = clean(project, None, "n,x\n" + "".join(f"1,{cell}\n" for cell in cells), "-o", "out.parquet")
    assert read(done.out).select(pl.col("x").cast(pl.String))["x"].to_list() == cells
    assert read(done.out)["n"].dtype == pl.Int64


def test_with_no_recipe_a_word_among_dates_is_kept(project):
    cells = ["soon", *["2020-01-02"] * 99]
    assert (
        read(clean(project, None, {"n": range(100), "d": cells}, "-o", "out.parquet").out)["d"].to_list()
        == cells
    )


def test_a_word_beyond_the_sample_brings_back_the_text_of_earlier_blocks(project):
    rows = 400_000
    done = clean(project, None, "k,x\n" + f"{'k' * 20},1.50\n" * rows + "k,few\n", "-o", "out.parquet")
    assert dict(read(done.out)["x"].value_counts().rows()) == {"1.50": rows, "few": 1}


def test_a_declared_type_is_enforced(project):
    done = clean(project, None, "k,n\na,1\nb,few\nc,3\n", "--types", "n=number", status=1)
    assert "data.csv:3" in done.stderr


def test_rejected_rows_are_not_learned_from(project):
    recipe = "prepare: [dedupe]\ncolumns: {n: [impute: mean], m: [require: {min: 0}]}"
    table = "n,m\n1,1\n1,1\n100,-1\n,2\n3,3\n"
    done = clean(project, recipe, table, "-o", "out.csv", "--rejects", "bad.csv", "--max-bad", 1, "--json")
    assert read(done.out)["n"].to_list() == [1, 2, 3]
    assert read(project.folder / "bad.csv")["line"].to_list() == [4]
    assert done.summary["left_out"] == {"dedupe": 1, "rejected": 1}


def test_it_does_not_learn_beside_a_target(project):
    done = clean(project, "target: y\ncolumns: {n: [scale]}", "n,y\n1,0\n2,1\n", status=2)
    assert "`fit`" in done.stderr
    assert "recipe.yaml:2" in done.stderr


def test_history_steps_keep_the_file_order_and_need_no_split_method(project):
    recipe = "target: y\ntime: t\ngroup: g\nprepare: [lag: {columns: y, periods: 1, by: g}, filter: t > 1]"
    done = clean(project, recipe, "g,t,y\na,3,\nb,1,5\na,1,10\na,2,20\nb,2,6\n", "-o", "out.csv")
    assert read(done.out).rows() == [("a", 3, None, 20), ("a", 2, 20, 10), ("b", 2, 6, 5)]


def test_another_table_keeps_the_names_of_the_outputs(project):
    project.write("march.csv", "k,v\na,1\na,2\nb,4\n")
    recipe = "prepare: [aggregate: {file: orders.csv, key: k, take: {v: [sum]}}]"
    done = clean(project, recipe, "k,n\na,0\nb,0\n", "--table", "orders=march.csv", "-o", "out.csv")
    assert read(done.out).select("orders_count", "orders_v_sum").rows() == [(2, 3), (1, 4)]
    assert "orders" in clean(project, recipe, "k\na\n", "--table", "order=march.csv", status=2).stderr


def test_several_files_make_one_table_or_one_each(project):
    files = project.write("a.csv", "k,n\na,1\nb,-1\n"), project.write("b.csv", "k,n,m\nc,2,0\nd,-2,0\n")
    assert '"m"' in project.run("clean", *files, status=1).stderr
    recipe = project.write("r.yaml", "columns: {n: [require: {min: 0}]}")
    project.run("clean", recipe, *files, "-o", "out/", "--rejects", "bad.csv", "--max-bad", 2)
    assert (project.folder / "out/b.csv").read_text() == "k,n,m\nc,2,0\n"
    assert read(project.folder / "bad.csv").select("file", "line").rows() == [("a.csv", 3), ("b.csv", 3)]


def test_wrong_arguments(project):
    project.write("r.yaml", "prepare: [dedupe]")
    project.write("a.csv", "k,n\na,1\n")
    for arguments in [], ["r.yaml"], ["a.csv", "r.yaml"], ["a.csv", "-o", "a.csv"], ["a.csv", "--names-to=x"]:
        project.run("clean", *arguments, status=2)
    assert "prepcli clean" in project.run("fit", "r.yaml", "a.csv", "-o", "x.csv", status=2).stderr
    assert not (project.folder / "x.csv").exists()


def test_the_split_flag_overrides_the_recipe_and_its_column_is_no_feature(project):
    table = {"x": range(20), "part": ["train", "test"] * 10}
    recipe = "split: {column: part}"
    whole = project.fit(recipe, table, "--split", "none").summary
    assert (whole["rows"], whole["columns"]) == ({"train": 20}, ["x"])
    shuffled = project.fit(recipe, table, "--split", "random").summary
    assert shuffled["rows"] == {"train": 14, "validation": 3, "test": 3}
    assert "needs a `time`" in project.fit(recipe, table, "--split", "time", status=2).stderr
    assert clean(project, recipe, table).stdout.startswith("x,part\n")
