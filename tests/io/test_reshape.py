import datetime

import pandas as pd
import polars as pl
import pytest

import prepcli
from prepcli.data.schema import match_names, snake_case
from tests.support import read

YEARS = {"unpivot": {"columns": "20*", "names_to": "year", "values_to": "sales"}}
LONG = "read: {unpivot: {columns: '20*', names_to: year, values_to: sales}}\n"


@pytest.mark.parametrize(
    ("name", "cleaned"),
    [
        ("Total Cost (£)", "total_cost"),
        ("orderID", "order_id"),
        ("HTTPStatus", "http_status"),
        ("userIDs", "user_ids"),
        ("Q1Sales", "q1_sales"),
        ("Owner's  name", "owners_name"),
        ("Größe Цена", "größe_цена"),
        ("हिन्दी नाम", "हिन्दी_नाम"),
    ],
)
def test_snake_case(name, cleaned):
    assert snake_case(name) == cleaned


def test_names_match_only_where_there_is_no_doubt():
    assert match_names(["customer_id", "ship_to"], ["Customer Id", "shipTo"]) == {
        "customer_id": "Customer Id",
        "ship_to": "shipTo",
    }
    assert match_names(["customer_id"], ["Customer Id", "customer-id"]) == {}
    assert match_names(["cost (£)", "rate", "t_1"], ["cost ($)", "rate %", "t-1"]) == {}


def test_names_that_become_alike_do_not_depend_on_their_order():
    table = pl.DataFrame({"Cost (£)": [1], "Cost ($)": [2], "cost_1": [3], "%": [4]})
    for each in table, table[:, ::-1]:
        found = prepcli.clean({"read": {"clean_names": True}}, each).row(0, named=True)
        assert found == {"cost_3": 1, "cost_2": 2, "cost_1": 3, "%": 4}


def test_fill_down_crosses_blocks():
    rows = 300_000  # Three blocks, of which the second has no value.
    region = pl.Series([None] * rows, dtype=pl.String).scatter([1, 5, 290_000], ["north", "", "south"])
    found = prepcli.clean({"read": {"fill_down": "region"}}, pl.DataFrame({"region": region}))
    assert found["region"].rle().to_list() == [
        {"len": 1, "value": None},
        {"len": 289_999, "value": "north"},
        {"len": 10_000, "value": "south"},
    ]


def test_flags_reshape_in_order_and_lines_point_at_the_input(project):
    data = project.write("wide.csv", "Reg;2023;2024\nNorth;1,5;2\n;-3;4\n")
    recipe = project.write("r.yaml", "columns: {sales: [require: {min: 0}]}")
    flags = ["--rename", "Reg=Sales Region", "--clean-names", "--fill-down", "sales_region"]
    flags += ["--unpivot", "-sales_region", "--values-to", "sales", "--rejects", "bad.csv", "--max-bad", 1]
    done = project.run("clean", recipe, data, *flags)
    assert done.stdout == "sales_region,variable,sales\nNorth,2023,1.5\nNorth,2024,2\nNorth,2024,4\n"
    assert read(project.folder / "bad.csv").select("variable", "line").rows() == [(2023, 3)]


def test_a_state_unpivots_more_years_and_takes_a_long_table_too(project):
    project.fit(LONG + "columns: {sales: [scale: maxabs]}", "shop,2023\na,2\nb,4\n")
    expected = "shop,year,sales\nc,2023,0.25\nc,2024,2.0\n"
    assert project.apply("shop,2023,2024\nc,1,8\n").out.read_text() == expected
    assert project.apply("shop,year,sales\nc,2023,1\nc,2024,8\n").out.read_text() == expected
    project.run("check", "fitted", project.write("later.csv", "shop,2025\na,3\n"))


def test_apply_adds_to_the_saved_renames(project):
    project.fit("read: {rename: {a: x}}\ncolumns: {'x, y': [scale: maxabs]}", "a,y\n2,4\n")
    for table, flags in ("a,b", ["b=y"]), ("x,y", []), ("c,b", ["b=y", "c=a"]):
        done = project.apply(f"{table}\n1,1\n", *(f"--rename={flag}" for flag in flags))
        assert done.out.read_text() == "x,y\n0.5,0.25\n"


def test_typed_columns_of_mixed_types_lose_nothing():
    numbers = pl.DataFrame({"2022": [None], "2023": [1], "2024": [2.5]})
    assert prepcli.clean({"read": YEARS}, numbers).rows() == [(2022, None), (2023, 1), (2024, 2.5)]
    others = pl.DataFrame({"2022": [2**60 + 1], "2023": [datetime.date(2023, 1, 2)], "2024": ["x"]})
    assert prepcli.clean({"read": YEARS}, others)["sales"].to_list() == [str(2**60 + 1), "2023-01-02", "x"]


def test_a_pandas_frame_keeps_its_index_and_types_unless_it_is_unpivoted():
    frame = pd.DataFrame({"Shop Id": pd.Categorical(["a", "a", "b"]), 2023: [1, 1, 3]}, index=[7, 8, 9])
    found = prepcli.clean({"read": {"clean_names": True}, "prepare": ["dedupe"]}, frame)
    pd.testing.assert_frame_equal(found, frame.drop(8).set_axis(["shop_id", "2023"], axis=1))
    state = prepcli.fit({"read": YEARS, "split": "none"}, frame).state
    frame[2024] = 0
    assert state.apply(frame)["sales"].to_dict() == dict(enumerate([1, 0, 1, 0, 3, 0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": {"shp": "x"}}, 'no column "shp"'),
        ({"rename": {"shop": "year"}}, 'two columns "year"'),
        ({"rename": {"shop": " "}}, "needs a new name"),
        ({"fill_down": "region"}, 'no column "region"'),
        ({"unpivot": {"columns": "19*"}}, "no column"),
        ({"unpivot": {"names_to": "x"}}, "needs `columns`"),
        (YEARS, 'two columns "year"'),
    ],
)
def test_options_that_do_not_suit_the_table(options, message):
    with pytest.raises(prepcli.PrepcliError, match=message):
        prepcli.clean({"read": options}, pl.DataFrame({"shop": ["a"], "year": [1], "2023": [2]}))


def test_init_offers_to_unpivot_years_and_writes_the_flags_that_it_is_given(project):
    rows = "".join(f"s{n % 3},{n},{n * 7 % 11},{n % 5}\n" for n in range(30))
    data = project.write("wide.csv", f"Shop Name,1999,2000,2001\n{rows}")
    assert "#   unpivot: {columns: [19*, 20*], names_to: year" in project.run("init", data).stdout
    flags = "--rename=Shop Name=Shop", "--clean-names", "--unpivot=19*,20*", "--names-to=year"
    assert "#   unpivot" not in project.run("init", data, *flags, "-o", "r.yaml").out.read_text()
    summary = project.run("fit", "r.yaml", data, "-o", "fitted", "--json").summary
    assert summary["rows_read"] == 90
    assert "shop_s1" in summary["columns"]


def test_a_joined_table_is_reshaped_too(project):
    prices = project.folder / project.write("prices.csv", "Shop,2023,2024\na,5,6\n")
    join = {"file": str(prices), "key": ["shop", "year"], "read": {"clean_names": True, **YEARS}}
    found = prepcli.clean({"prepare": [{"join": join}]}, pl.DataFrame({"shop": ["a"], "year": [2024]}))
    assert found["sales"].to_list() == [6]


def test_the_transformer_cleans_names_and_refuses_to_unpivot():
    from prepcli.sklearn import RecipeTransformer

    table = pd.DataFrame({"Unit Price": [2, 4], "2023": [1, 1]})
    recipe = {"read": {"clean_names": True}, "columns": {"unit_price": [{"scale": "maxabs"}]}}
    fitted = RecipeTransformer(recipe).set_output(transform="pandas").fit(table, [0, 1])
    assert fitted.transform(table)["unit_price"].to_list() == [0.5, 1]
    with pytest.raises(prepcli.RecipeError, match="adds rows"):
        RecipeTransformer({"read": YEARS}).fit(table, [0, 1])
