import pytest

TABLE = "id,shop,day,x,y\n1,a,2024-01-01,1,10\n2,a,2024-02-01,2,20\n3,b,2024-03-01,6,90\n"
ROLES = "id: id\ngroup: shop\ntime: day\ntarget: y\n"


def test_what_is_made_from_a_role_is_a_feature_and_the_role_column_stays(project):
    fitted = project.fit(ROLES + "columns: {day: [date_parts: month], shop: [one_hot]}", TABLE)
    assert fitted.train.columns == ["id", "shop", "shop_a", "shop_b", "day", "day_month", "x", "y"]
    assert fitted.summary["features"] == ["shop_a", "shop_b", "day_month", "x"]
    assert fitted.summary["text_features"] == []


@pytest.mark.parametrize(
    ("recipe", "targets"),
    [
        ("columns: {y: [log: {as: l}]}", ["y", "l"]),
        ("columns: {y: [one_hot]}", ["y_10", "y_20", "y_90"]),
        ("prepare: [rename: {y: z}]", ["z"]),
        ("prepare: [derive: {high: y > 15}]", ["y", "high"]),
        ("prepare: [derive: {each: y / x}]", ["y", "each"]),
    ],
)
def test_what_is_made_from_the_target_is_a_target(project, recipe, targets):
    summary = project.fit(f"target: y\n{recipe}", TABLE).summary
    assert summary["targets"] == targets
    assert project.apply("id,shop,day,x\n4,a,2024-01-01,1\n").table.columns == summary["features"]


@pytest.mark.parametrize(
    "recipe",
    [
        "columns: {x: [scale: {by: y}]}",
        "columns: {'x, y': [pca]}",
        "columns: {'x, y': [scale: {shared: true}]}",
        "prepare: [derive: {high: y > 15}]\ncolumns: {x: [impute: {by: high}]}",
    ],
)
def test_the_target_is_not_mixed_into_a_feature(project, recipe):
    assert "target" in project.fit(f"target: y\n{recipe}", TABLE, status=2).stderr


def test_a_role_may_name_a_column_made_in_prepare(project):
    fitted = project.fit("target: high\nid: [id, shop]\nprepare: [derive: {high: y > 15}, drop: y]", TABLE)
    assert fitted.summary["features"] == ["day", "x"]
    assert fitted.summary["task"] == "classes"
    assert project.apply("id,shop,day,x\n4,a,2024-01-01,1\n").table.columns == ["id", "shop", "day", "x"]


@pytest.mark.parametrize("step", ["clip: {max: 3}", "outliers: {factor: 0.1}"])
def test_the_target_is_clipped_in_train_only(project, step):
    fitted = project.fit(
        f"target: y\nsplit: {{column: part}}\ncolumns: {{y: [{step}]}}",
        {"part": ["train"] * 5 + ["test"], "y": [1, 2, 3, 4, 50, 60]},
    )
    assert fitted.train["y"].max() < 5
    assert fitted.test["y"].to_list() == [60]
    assert fitted.count("clipped", "test") == 0


def test_a_gap_in_the_target_is_not_filled_in_apply(project):
    project.fit("target: y\ncolumns: {y: [impute]}", "x,y\n1,1\n2,5\n3,6\n")
    assert project.apply("x,y\n1,\n").table["y"].to_list() == [None]


def test_rows_with_no_target_are_dropped_with_a_warning(project):
    fitted = project.fit("target: y\ncolumns: {x: [scale]}", "x,y\n1,1\n900,\n3,5\n7,NA\n")
    assert fitted.train["x"].to_list() == [-1, 1]
    assert sum(fitted.summary["left_out"].values()) == 2
    assert "2 rows" in fitted.stderr


@pytest.mark.parametrize(
    ("values", "declared", "task"),
    [
        ("a b c", "", "classes"),
        ("true false true", "", "classes"),
        ("4 7 4", "", "classes"),
        ("0.0 1.0 1", "", "classes"),
        ("1 2 3", "", "number"),
        ("0.5 1.5 0.5", "", "number"),
        ("1 2 3", "task: classes", "classes"),
        ("0 1 0", "task: number", "number"),
    ],
)
def test_the_task_is_settled_and_saved(project, values, declared, task):
    assert project.fit(f"target: y\n{declared}", {"x": [1, 2, 3], "y": values.split()}).state["task"] == task


@pytest.mark.parametrize("step", ["label", "one_hot", "ordinal: {levels: [a, b], unseen: code}", "rare: 1"])
def test_an_unseen_level_of_the_target_stops_the_run(project, step):
    project.fit(f"target: y\ncolumns: {{y: [{step}]}}", "x,y\n1,a\n2,b\n")
    assert '"zebra"' in project.apply("x,y\n1,zebra\n", status=1).stderr


def test_a_target_that_steps_blank_gets_a_warning(project):
    fitted = project.fit("target: y\ncolumns: {y: [as_missing: 5]}", "x,y\n1,5\n2,6\n3,7\n")
    assert "1 train row with no value for the target" in fitted.stderr


def test_a_number_step_on_dates_names_the_cure(project):
    assert "date_parts" in project.fit("columns: {d: [scale]}", "d\n2024-01-01\n", status=2).stderr


def test_held_out_rows_that_are_left_with_no_target_get_a_warning(project):
    recipe = "target: y\nsplit: {column: part}\nprepare: [impute: {value: 0, columns: y}]"
    fitted = project.fit(recipe, "y,part\n1,train\n,train\n1,test\n,test\n")
    assert fitted.summary["warnings"] == ['the target "y" has no value in 1 test row']


def test_target_encode_follows_a_step_that_makes_three_classes_of_two(project):
    recipe = "target: y\ncolumns: {y: [scale: {by: g}], c: [target_encode], g: [drop]}"
    table = {"c": [*"ab"] * 6, "g": [*"ppq"] * 4, "y": [0, 1, 1] * 4}
    assert project.fit(recipe, table).summary["features"] == ["c_-1", "c_0", "c_1"]


@pytest.mark.parametrize(("finish", "warned"), [("[]", True), ("[drop: price]", False)])
def test_the_one_source_of_a_made_target_gets_a_warning(project, finish, warned):
    recipe = f"target: dear\nprepare: [derive: {{dear: price > 1}}]\nfinish: {finish}"
    assert ('made from "price" alone' in project.fit(recipe, "x,price\n1,1\n2,2\n").stderr) == warned
