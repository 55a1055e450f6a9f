import pytest

TABLE = "id,shop,x,price\n1,a,1,10\n2,a,3,1000\n3,b,5,10\n4,b,7,1000\n"
PRICE = "target: price\ncolumns: {price: [log: 10, scale], x: [impute, scale: minmax], shop: [one_hot]}"


def test_it_undoes_the_columns_that_are_there_and_passes_the_others(project):
    project.fit(PRICE, TABLE)
    undone = project.invert("zip,shop_b,shop_a,price\n00501,1,0,0\n")
    assert undone.out.read_text() == "zip,shop,price\n00501,b,100.0\n"


def test_a_step_with_no_inverse_is_skipped_and_named(project):
    project.fit(PRICE, TABLE)
    undone = project.invert("x\n0.5\n")
    assert undone.table["x"].to_list() == [4]
    assert "impute" in undone.summary["notices"][0]


def test_predictions_of_a_class(project):
    project.fit("target: shop\ncolumns: {shop: [label]}", TABLE)
    assert project.invert("id,guess\n9,1\n", "--as", "guess=shop").table.to_dicts() == [
        {"id": 9, "shop": "b"}
    ]


def test_a_renamed_column_is_undone(project):
    project.fit("columns: {x: [scale: minmax]}\nfinish: [rename: {x: z}]", TABLE)
    assert project.invert("z\n1\n").table.rows() == [(7,)]


def test_by_waits_for_its_column_to_be_undone(project):
    fitted = project.fit("columns: {shop: [one_hot], x: [scale: {by: shop}]}", TABLE)
    assert project.invert(fitted.train).table["x"].to_list() == [1, 3, 5, 7]
    assert '"shop"' in project.invert("x\n1\n", status=1).stderr


@pytest.mark.parametrize(
    ("table", "arguments", "status", "words"),
    [
        ("id\n1\n", [], 1, "--as"),
        ("shop_a\n1\n", [], 1, "shop_b"),
        ("guess\n1\n", ["--as", "guess=prise"], 2, '"price"'),
        ("guess\n1\n", ["--as", "gues=price"], 2, '"guess"'),
        ("guess\n1\n", ["--as", "guess"], 2, "COLUMN=OUTPUT"),
        ("guess,price\n1,1\n", ["--as", "guess=price"], 1, "already"),
        ("price\n1e9\n", [], 1, "made.csv:2"),
        ("price\nmuch\n", [], 1, "much"),
    ],
)
def test_refusals(project, table, arguments, status, words):
    project.fit(PRICE, TABLE)
    assert words in project.invert(table, *arguments, status=status).stderr


@pytest.mark.parametrize("later", ["drop: shop_a", "bin: {bins: 2, columns: shop_a}"])
def test_a_step_that_has_lost_an_output_is_skipped(project, later):
    fitted = project.fit(f"columns: {{shop: [one_hot], x: [scale: minmax]}}\nfinish: [{later}]", TABLE)
    undone = project.invert(fitted.train)
    assert undone.table.select("x", "shop_b").rows() == [(1, 0), (3, 0), (5, 1), (7, 1)]
    assert any("one_hot" in notice and '"shop_a"' in notice for notice in undone.summary["notices"])


def test_a_copy_is_not_undone_onto_the_name_of_another_output(project):
    recipe = "columns: {x: [scale: {method: minmax, as: z}], price: [log: 10]}\nfinish: [derive: {x: -x}]"
    undone = project.invert(project.fit(recipe, TABLE).train)
    assert undone.table.select("x", "z", "price").row(-1) == pytest.approx((-7, 1, 1000))
