"""Messages name flags, and a caller can have them name its own arguments."""

import pytest

from prepcli.data.errors import RecipeError, RecipeErrors, rewording_errors


def test_flags_are_reworded_but_quoted_names_are_not():
    error = RecipeError('"--allow x" needs --allow unseen', hint="or --allow filled")
    with pytest.raises(RecipeErrors) as raised, rewording_errors({r"--allow (\w+)": r'allow="\1"'}):
        raise RecipeErrors([error])
    assert str(raised.value) == '"--allow x" needs allow="unseen"\n  hint: or allow="filled"'
    assert raised.value.hint == 'or allow="filled"'
