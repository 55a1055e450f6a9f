"""Messages name flags, and Python callers get their own arguments instead."""

from functools import partial

import pandas as pd
import pytest

import prepcli
from prepcli.api.wording import python_errors, reworded
from prepcli.data.errors import RecipeError, RecipeErrors


def test_flags_are_reworded_but_quoted_names_are_not():
    error = RecipeError('"--allow x" needs --allow unseen', hint="or --allow filled")
    with pytest.raises(RecipeErrors) as raised, python_errors():
        raise RecipeErrors([error])
    assert str(raised.value) == '"--allow x" needs allow="unseen"\n  hint: or allow="filled"'
    assert raised.value.hint == 'or allow="filled"'


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("go on with --allow unseen,clipped", 'go on with allow="unseen,clipped"'),
        ("fix the data, or raise --max-bad", "fix the data, or raise max_bad"),
        ("say so: --as prediction=sale price", 'say so: aliases={"prediction": "sale price"}'),
        ("it is now: --table my sizes=FILE", 'it is now: `load`\'s tables={"my sizes": "FILE"}'),
        ("skip it with --skip-footer 2", "skip it with `read: {skip_footer: 2}`"),
        ("`read: decimal` or --decimal can change that", "`read: decimal` can change that"),
        ("`read: {timezone: Europe/Paris}` or --timezone UTC", "`read: {timezone: Europe/Paris}`"),
        ("set `blank_rows` in `read`, or give --blank-rows", "set `blank_rows` in `read`"),
        (
            "`read: types` or --types, or set --decimal comma; or",
            "`read: types`, or set `read: {decimal: comma}`; or",
        ),
        ("my--test.csv --unknown", "my--test.csv --unknown"),
    ],
)
def test_each_form_of_flag(text, wanted):
    assert reworded(text) == wanted


def test_a_column_that_is_in_the_index_gets_a_hint():
    frame = pd.DataFrame({"at": range(20), "x": range(20)})
    recipe = {"time": "at", "prepare": [{"lag": {"columns": "x", "periods": [1]}}]}
    state = prepcli.fit({"columns": {"at": ["scale"]}}, frame).state
    for call in partial(prepcli.fit, recipe), partial(prepcli.clean, recipe), state.apply:
        with pytest.raises(prepcli.PrepcliError, match='"at"') as raised:
            call(frame.set_index("at"))
        assert "reset_index()" in raised.value.hint


def test_amounts_that_a_frame_holds_as_text_get_a_hint():
    frame = pd.DataFrame({"paid": [" ", *(f"{n}.25" for n in range(300))], "zip": list(map(str, range(301)))})
    hint = '`read: {types: {"paid": number}}`'
    (notice,) = prepcli.fit({"split": "none", "columns": {"$text": ["label"]}}, frame).summary.notices
    assert hint in notice
    with pytest.raises(prepcli.DataError) as raised:
        prepcli.fit({"columns": {"paid": [{"one_hot": {"max_levels": 100}}]}}, frame)
    assert hint in raised.value.hint
    typed = {"split": "none", "read": {"types": {"paid": "number"}}, "columns": {"paid": ["impute"]}}
    assert prepcli.fit(typed, frame).train["paid"][0] == 149.75


def test_a_list_for_by_gets_a_hint_that_works():
    frame = pd.DataFrame({"a": [1, 1, 2, 2], "b": ["m"] * 4, "x": [5, None, 7, None]})
    for recipe in {"columns": {"x": [{"impute": {"by": ["a", "b"]}}]}}, {"group": ["a", "b"]}:
        with pytest.raises(prepcli.RecipeError) as raised:
            prepcli.fit(recipe, frame)
        assert "`derive: {key: a || '/' || b}`" in raised.value.hint
    recipe = {
        "prepare": [{"derive": {"key": "a || '/' || b"}}],
        "columns": {"x": [{"impute": {"by": "key"}}]},
    }
    assert prepcli.fit(recipe | {"split": "none"}, frame).train["x"].tolist() == [5, 5, 7, 7]
