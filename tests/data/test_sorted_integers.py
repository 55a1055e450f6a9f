"""The search behind windows and joins, against NumPy's."""

import numpy as np
import pytest

from prepcli.stats.timeline import SortedIntegers

LOW, HIGH = -(2**63), 2**63 - 1


@pytest.mark.parametrize("span", [1, 50, 10**6, 2**45, HIGH])
@pytest.mark.parametrize("size", [0, 1, 2, 7, 3000])
def test_it_counts_the_values_below(span, size):
    rng = np.random.default_rng(size)
    spread = rng.integers(-span, span, size)
    values = np.sort(np.concatenate([spread, np.repeat(spread[:3], [1, 31, 200][:size])]))
    wanted = np.concatenate([values, values + 1, values - 1, rng.integers(-span, span, 500), [LOW, HIGH]])
    assert SortedIntegers(values).count_below(wanted).tolist() == values.searchsorted(wanted).tolist()
