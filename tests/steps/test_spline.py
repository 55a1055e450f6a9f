import numpy as np
import pytest
from sklearn.preprocessing import SplineTransformer


@pytest.mark.parametrize(
    ("knots", "degree", "periodic"),
    [(5, 3, False), (2, 1, False), (40, 5, False), (5, 3, True), (4, 3, True), (2, 1, True), (6, 0, True)],
)
def test_it_equals_spline_transformer(project, knots, degree, periodic):
    rng = np.random.default_rng(0)
    train = rng.normal(5, 3, 50)
    new = np.concatenate([train, np.linspace(train.min(), train.max(), knots), rng.normal(5, 8, 30)])
    project.fit(
        f"columns: {{x: [spline: {{knots: {knots}, degree: {degree}, periodic: {periodic}}}]}}", {"x": train}
    )
    peer = SplineTransformer(knots, degree, extrapolation="periodic" if periodic else "constant")
    wanted = peer.fit(train[:, None]).transform(new[:, None])
    applied = project.apply({"x": new})
    assert applied.table.columns == [f"x_spline_{index}" for index in range(wanted.shape[1])]
    assert applied.table.to_numpy() == pytest.approx(wanted, abs=1e-12)
    assert applied.count("clipped") == (0 if periodic else ((new < train.min()) | (new > train.max())).sum())


def test_a_constant_column_and_a_missing_value(project):
    table = {"x": [1, 2, None], "c": [4, 4, None], "k": [1, 2, 3]}
    train = project.fit("columns: {'x, c': [spline]}", table).train
    assert train.row(2) == (None,) * 14 + (3,)
    assert (
        train.select("^c_.*$")[:2].to_numpy().tolist()
        == SplineTransformer().fit_transform([[4], [4]]).tolist()
    )


@pytest.mark.parametrize(
    ("steps", "values", "start"),
    [
        ("date_parts: month, spline: {periodic: true}", ["2024-02-01", "2024-05-01", "2024-12-01"], 1),
        ("spline: {periodic: true, period: 12}", [2, 5, 12], 0),
    ],
)
def test_a_known_cycle_sets_the_knots(project, steps, values, start):
    peer = SplineTransformer(knots=np.linspace(start, start + 12, 5)[:, None], extrapolation="periodic")
    found = project.fit(f"columns: {{x: [{steps}]}}", {"x": values}).train
    assert found.to_numpy() == pytest.approx(peer.fit_transform([[2], [5], [12]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [("periodic: true, knots: 3", "at least 4 knots"), ("period: 7", "needs `periodic")],
)
def test_mistakes(project, options, message):
    assert message in project.fit(f"columns: {{x: [spline: {{{options}}}]}}", {"x": [1, 2]}, status=2).stderr
