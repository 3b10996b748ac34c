from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from probesweep.probes.ridge_regression import RidgePath
from probesweep.products import drift_sketches
from probesweep.products.drift import drift_along
from probesweep.products.drift_sketches import linear_cka, mean_angle, sketch
from support.oracles import plain_cka
from support.probe_inputs import make_input


def moved(cell, distance):
    noise = np.random.RandomState(1).normal(size=cell.x.shape) * np.geomspace(0.1, 3, cell.x.shape[1])
    return replace(cell, x=(cell.x + distance * noise + 50).astype(np.float32))


def sketch_of(x):
    return sketch(replace(make_input(len(x)), x=x.astype(np.float32)))


@pytest.mark.parametrize(
    ("shape", "error"),
    [((8, 5), 1e-3), ((150, 300), 1e-4), ((1000, 32), 1e-4), ((1000, 40), 0.02), ((200, 256), 0.02)],
)
def test_cka_equals_the_plain_formula(shape, error):
    cell = make_input(*shape)
    first = sketch(cell)
    assert first.exact == (error < 0.02)
    for distance in (0.3, 1, 5):
        other = moved(cell, distance)
        assert linear_cka(first, sketch(other)) == pytest.approx(plain_cka(cell.x, other.x), abs=error)


def test_a_sketch_has_one_size_however_many_rows_share_its_bins():
    small, large = make_input(1000, 40), make_input(17_000, 6)
    assert len(sketch(large).products) == len(sketch(small).products) == 2 * drift_sketches.BINS
    other = moved(large, 1)
    # With so many rows and so few columns the bias is negligible, and the usual formula needs no Gram matrix.
    x, y = (cell.x - cell.x.mean(0, dtype=float) for cell in (large, other))
    expected = np.linalg.norm(x.T @ y) ** 2 / (np.linalg.norm(x.T @ x) * np.linalg.norm(y.T @ y))
    assert linear_cka(sketch(large), sketch(other)) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("exact", [(True, True), (True, False), (False, False)])
def test_rows_of_very_different_lengths_are_centred_alike_in_both_forms(exact, monkeypatch):
    """With few rows the terms of the U-centring are large, and the sketch has few collisions."""
    random = np.random.RandomState(0)
    x = random.normal(size=(7, 30)) * np.geomspace(1, 30, 7)[:, None] + 5
    y = x + 10 * random.normal(size=x.shape)
    sketches = []
    for vectors, is_exact in zip((x, y), exact, strict=True):
        monkeypatch.setattr(drift_sketches, "EXACT_ENTRIES", 1000 * is_exact)
        sketches.append(sketch_of(vectors))
    assert tuple(one.exact for one in sketches) == exact
    assert linear_cka(*sketches) == pytest.approx(plain_cka(x, y), abs=2e-3)


@pytest.mark.parametrize(
    ("widths", "exact"), [((128, 160), (True, True)), ((128, 256), (True, False)), ((256, 256), (False, False))]
)
def test_noise_scatters_around_0_and_a_rotated_copy_gives_1(widths, exact):
    random = np.random.RandomState(0)
    values = []
    for _ in range(12):
        x, y = (random.normal(size=(200, width)) for width in widths)
        one, other = sketch_of(x), sketch_of(y)
        values.append(linear_cka(one, other))
    assert (one.exact, other.exact) == exact
    assert -0.04 < min(values) < 0 < max(values) < 0.04
    assert abs(np.mean(values)) < 0.01
    rotation = np.linalg.qr(random.normal(size=widths[::-1]))[0]
    assert linear_cka(one, sketch_of(x @ rotation.T)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("rows", [2, 3, 4])
def test_cka_needs_four_rows(rows):
    cell = replace(make_input(rows), labels=np.arange(rows) % 2)
    assert linear_cka(sketch(cell), sketch(cell)) == (pytest.approx(1) if rows == 4 else None)


@pytest.mark.parametrize("shape", [(50, 8), (300, 200)])
def test_cka_is_null_if_only_one_row_differs_from_the_others(shape):
    noise = np.random.RandomState(0).normal(size=shape)
    x = np.tile(noise[0], (len(noise), 1))
    x[7] = noise[7]
    assert linear_cka(sketch_of(x), sketch_of(noise)) is None
    # One very long row among ordinary ones is no reason for a null.
    x = noise.copy()
    x[7] *= 1000
    assert linear_cka(sketch_of(x), sketch_of(noise)) == pytest.approx(plain_cka(x, noise), abs=0.02)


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
