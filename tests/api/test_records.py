"""Records in `apply` and `run`. tests/conformance/records.py compares them with tables, for every step."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import prepcli

TRAIN = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "age": [20, 30, 40, None],
        "home.city": ["Oslo", "Rome", "Oslo", "Rome"],
        "seen": ["2024-01-05 10:00:00", "2024-02-06 11:00:00", None, "2024-03-07 12:00:00"],
        "tags": ["a, b", "b", "c", "a"],
        "member": [True, False, True, True],
        "y": [0, 1, 0, 1],
    }
)
COLUMNS = {
    "age": ["impute", {"scale": "minmax"}],
    "home.city": ["one_hot"],
    "seen": [{"date_parts": ["month", "hour"]}],
    "tags": ["multi_hot"],
    "member": ["impute"],
}
RECORD = {
    "id": 7,
    "age": 25,
    "home.city": "Rome",
    "seen": "2024-05-01T09:30:00",
    "tags": "a, c",
    "member": False,
}
RESULT = {
    "id": 7,
    "age": 0.25,
    "home.city_Oslo": 0,
    "home.city_Rome": 1,
    "seen_month": 5,
    "seen_hour": 9,
    "tags_a": 1,
    "tags_b": 0,
    "tags_c": 1,
    "member": 0,
}


def fitted(columns, table, **recipe):
    return prepcli.fit({"split": "none", "columns": columns, **recipe}, table).state


def without(key):
    return {name: value for name, value in RECORD.items() if name != key}


@pytest.fixture(scope="module")
def state():
    return fitted(COLUMNS, TRAIN, target="y", id="id", read={"rename": {"years": "age"}})


@pytest.mark.parametrize(
    "record",
    [
        RECORD,
        RECORD | {"age": " 25.0", "id": "7", "member": "false", "home.city": " rome "},
        RECORD | {"age": np.float32(25), "id": np.int16(7), "member": np.False_, "tags": np.str_("c,a")},
        RECORD | {"age": Decimal(25), "seen": datetime(2024, 5, 1, 9), "tags": ["c", "a", None]},
        RECORD | {"seen": pd.Timestamp("2024-05-01 09:00"), "tags": np.array(["a", "c"])},
        RECORD | {"seen": np.datetime64("2024-05-01T09:00:00", "ns"), "tags": {"a", "c"}},
        RECORD | {"unused": object(), 3: [1, "x"]},
        without("home.city") | {"home": {"city": "Rome", "street": {"number": 1}}},
        without("home.city") | {"Home City": "Rome"},
        without("age") | {"years": 25},
    ],
)
def test_values_and_keys_as_a_handler_has_them(state, record):
    assert json.dumps(state.apply(record)) == json.dumps(RESULT)
    assert state.run(record).table == RESULT
    both, results = [record, RECORD | {"id": 8}], [RESULT, RESULT | {"id": 8}]
    assert state.apply(both) == state.run(both).table == results


@pytest.mark.parametrize("nothing", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, ""])
def test_missing_values(state, nothing):
    record = RECORD | {"id": 8, "age": nothing, "seen": nothing}
    expected = RESULT | {"id": 8, "age": 0.5, "seen_month": None, "seen_hour": None}
    assert state.apply(record) == expected
    assert state.apply([RECORD, record]) == [RESULT, expected]


def test_a_missing_dict_has_missing_values(state):
    assert state.apply(without("home.city") | {"home": None}) == RESULT | {"home.city_Rome": 0}


def test_options(state):
    assert state.apply([]) == []
    assert state.apply(RECORD | {"y": 1}) == RESULT | {"y": 1}
    assert list(state.apply(RECORD, features_only=True)) == state.features
    assert state.apply(RECORD, sparse=True).toarray().tolist() == [list(RESULT.values())[1:]]
    assert state.apply([RECORD], to="polars").to_dicts() == [RESULT]
    assert state.apply([RECORD | {"id": n} for n in range(600)]) == [RESULT | {"id": n} for n in range(600)]


def test_bad_values(state):
    record = RECORD | {"age": "old"}
    with pytest.raises(prepcli.DataError) as for_table:
        state.apply(pl.DataFrame([record]))
    with pytest.raises(prepcli.DataError, match='"old" is not a finite number') as error:
        state.apply([RECORD, record])
    assert (error.value.message, error.value.at) == (for_table.value.message, "the records:2 (row 2)")
    assert state.apply(record, on_bad_value="missing") == RESULT | {"age": 0.5}
    applied = state.run(record, on_bad_value="reject")
    assert applied.table is None
    assert [row["age"] for row in applied.rejects] == ["old"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (without("age"), 'the record has no column "age"'),
        ([RECORD, without("age")], 'one of the records has no column "age"'),
        ([RECORD, 3], "item 1 of the records has the type int"),
        ({}, "no columns"),
        (RECORD | {"home": {"city": "Oslo"}}, 'two values for "home.city"'),
        (RECORD | {"age": float("inf")}, "is not a finite number"),
        (RECORD | {"age": 10**400}, "is not a finite number"),
        (RECORD | {"age": 2**53 + 1}, "more digits than a float holds"),
        (RECORD | {"home.city": [1]}, "which no step can read"),
        ([RECORD, RECORD | {"home.city": [1]}], "which no step can read"),
        (RECORD | {"home.city": "\ud800"}, "not valid Unicode"),
        (RECORD | {"tags": ["\ud800"]}, "not valid Unicode"),
    ],
)
def test_errors(state, data, message):
    with pytest.raises(prepcli.PrepcliError, match=message):
        state.apply(data)


def test_times_with_offsets():
    table = pl.DataFrame({"at": ["2024-01-01T10:00:00Z"]})
    state = fitted({"at": [{"date_parts": ["hour"]}]}, table, read={"timezone": "Europe/Paris"})
    times = [
        "2024-07-01T10:00:00.250Z",
        "2024-07-01T15:30:00+05:30",
        datetime(2024, 7, 1, 10, tzinfo=UTC),
        datetime(2024, 7, 1, 15, 30, tzinfo=timezone(timedelta(hours=5.5))),
    ]
    records = [{"at": time} for time in times]
    assert state.apply(records) == list(map(state.apply, records)) == [{"at_hour": 12}] * 4


def test_history_as_records():
    days = [{"day": date(2024, 1, day), "sales": day * 10} for day in range(1, 6)]
    state = fitted({}, pl.DataFrame(days), time="day", prepare=[{"lag": {"columns": "sales"}}])
    assert 40 in state.apply({"day": "2024-01-05", "sales": None}, history=days[:4]).values()


def test_only_a_list_is_judged_as_a_table(state):
    gated = fitted(COLUMNS, TRAIN, target="y", id="id", expect={"rows": {"min": 3}, "unseen": "5%"})
    record = RECORD | {"home.city": "Bern"}
    assert gated.apply(record) == gated.run(record).table == RESULT | {"home.city_Rome": 0}
    with pytest.raises(prepcli.DataError, match="the minimum is 3"):
        gated.apply([RECORD])
    with pytest.warns(UserWarning, match='"id"'):
        assert state.apply([RECORD, RECORD]) == [RESULT, RESULT]


def test_threads_share_a_state():
    state = fitted(COLUMNS, TRAIN, target="y", id="id")
    records = [RECORD | {"id": n, "age": 20 + n} | ({"y": 1} if n % 3 else {}) for n in range(200)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(state.apply, records))
    assert found == [RESULT | {"id": n, "age": n / 20} | ({"y": 1} if n % 3 else {}) for n in range(200)]
