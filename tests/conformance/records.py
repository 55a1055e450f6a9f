"""Records give the values of their rows in a table."""

import warnings

import pytest

import prepcli


def a_record_gives_its_row_of_a_table(trial):
    case, table, state = trial.case, trial.new, prepcli.load(trial.fitted.out)
    options = {"history": table if case.needs_history else None, "on_bad_value": "missing", "max_bad": "100%"}
    with warnings.catch_warnings(action="ignore"):
        rows, records = state.apply(table, **options).to_dicts(), table.to_dicts()
        found = [state.apply(records[0], **options), *state.apply(records[1:9], **options)]
    for own, row in zip(found, rows[:9], strict=True):
        assert [(key, type(value)) for key, value in own.items()] == [(k, type(v)) for k, v in row.items()]
        floats = [key for key, value in row.items() if case.matrix and isinstance(value, float)]
        assert own == row | {key: pytest.approx(row[key], rel=0, abs=1e-12) for key in floats}
