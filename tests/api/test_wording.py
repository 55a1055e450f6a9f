"""Messages name flags, and Python callers get their own arguments instead."""

import pytest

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
