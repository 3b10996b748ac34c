from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from probesweep.probes.ridge_regression import RidgePath
from probesweep.products.drift import drift_along
from probesweep.products.drift_sketches import linear_cka, mean_angle, sketch
from support.oracles import plain_cka
from support.probe_inputs import make_input


def moved(cell, distance):
    noise = np.random.RandomState(1).normal(size=cell.x.shape) * np.geomspace(0.1, 3, cell.x.shape[1])
    return replace(cell, x=(cell.x + distance * noise + 50).astype(np.float32))


@pytest.mark.parametrize(
    ("shape", "error"), [((150, 300), 1e-4), ((1000, 32), 1e-4), ((1000, 40), 0.02), ((17_000, 6), 0.02)]
)
def test_cka_equals_the_plain_formula(shape, error):
    cell = make_input(*shape)
    first = sketch(cell)
    assert len(first.products) <= 2**16
    for distance in (0.3, 1, 5):
        other = moved(cell, distance)
        assert linear_cka(first, sketch(other)) == pytest.approx(plain_cka(cell.x, other.x), abs=error)


def test_cka_ignores_rotation_scale_shift_and_width():
    cell = make_input(1000, 16)
    rotation = np.linalg.qr(np.random.RandomState(0).normal(size=(48, 16)))[0]
    narrow, wide = sketch(cell), sketch(replace(cell, x=(1e6 * (cell.x @ rotation.T + 3)).astype(np.float32)))
    assert (narrow.exact, wide.exact) == (True, False)
    assert (linear_cka(narrow, wide), mean_angle(narrow, wide)) == (pytest.approx(1, abs=1e-5), None)


@pytest.mark.parametrize("classes", [2, 5])
def test_angles_equal_those_of_scikit_learns_ridge(classes):
    def weights(cell):
        path = RidgePath(cell, np.arange(300))
        ridge = Ridge(path.penalties[path.calibrated().penalty])
        return ridge.fit(scale(cell.x.astype(float)), np.eye(classes)[cell.labels]).coef_[1:].T

    one = make_input(300, 20, classes)
    other = moved(one, 1)
    expected = np.degrees(subspace_angles(weights(one), weights(other))).mean()
    assert mean_angle(sketch(one), sketch(other)) == pytest.approx(expected, abs=0.03)
    assert expected > 10


def test_each_checkpoint_is_set_beside_the_previous_and_the_final_one():
    cell = make_input()
    a, b, c = (sketch(moved(cell, distance)) for distance in (2, 1, 0))
    constant = sketch(replace(cell, x=np.ones_like(cell.x)))
    assert [astuple(drift) for drift in drift_along([constant, a, b, None, c])] == [
        (None, None, None, None),
        (None, linear_cka(a, c), None, mean_angle(a, c)),
        (linear_cka(b, a), linear_cka(b, c), mean_angle(b, a), mean_angle(b, c)),
        (None, None, None, None),
        (None, pytest.approx(1), None, pytest.approx(0, abs=1e-4)),
    ]
    assert drift_along([a, b, None])[1].cka_final is None
