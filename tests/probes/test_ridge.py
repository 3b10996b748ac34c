from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from probesweep.probes.cell import Draw
from probesweep.probes.online_code import cut_points, shuffled_by_group
from probesweep.probes.ridge import RidgeProbe, calibration
from probesweep.probes.ridge.fitting import RidgeCoder, fit_path, score_ridge
from support.cells import make_cell

PROBE = RidgeProbe(name="ridge")


def refit_without_each_group(x, targets, groups, penalty):
    left_out = np.empty_like(targets)
    for group in np.unique(groups):
        out = groups == group
        fit = Ridge(penalty).fit(x[~out], targets[~out])
        left_out[out] = fit.predict(x[out]) - targets[~out].mean(axis=0)
    return left_out


@pytest.mark.parametrize("width", [6, 80])
@pytest.mark.parametrize("sizes", [[1] * 30, [2] * 15, [1, 2, 2, 3, 5, 5, 12, 20]])
def test_leaving_groups_out_equals_refitting(width, sizes):
    groups = np.random.RandomState(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    cell = make_cell(len(groups), width, classes=3, shares=[0.6, 0.3, 0.1])
    x, targets, penalties = cell.x.astype(float) + 3, np.eye(3)[cell.labels], np.array([0.01, 1, 100])
    residuals, left_out = fit_path(x - x.mean(axis=0), targets, groups, penalties)
    for index, penalty in enumerate(penalties):
        np.testing.assert_allclose(left_out[index], refit_without_each_group(x, targets, groups, penalty), atol=1e-7)
        np.testing.assert_allclose(residuals[index], targets - Ridge(penalty).fit(x, targets).predict(x), atol=1e-7)


def test_a_blocks_probabilities_equal_a_brute_force_search():
    cell = make_cell(80, 10, classes=3, shares=[0.6, 0.3, 0.1], group_size=4)
    sent, block, coder = np.arange(60), np.arange(60, 80), RidgeCoder(cell)
    x = (cell.x.astype(float) - cell.x.mean(axis=0, dtype=float)) / cell.x.std(axis=0, dtype=float)
    labels = cell.labels[sent]
    targets, frequencies = np.eye(3)[labels], np.log((np.bincount(labels) + 1) / 63)

    def calibrated(penalty):
        left_out = refit_without_each_group(x[sent], targets, cell.groups[sent], penalty)
        spread = np.sqrt(np.mean(left_out**2))

        def loss(w):
            log_p = log_softmax(w[0] * left_out / spread + w[1] * frequencies, axis=1)
            return -log_p[sent, labels].sum() + (w - [0, 1]) ** 2 @ calibration.PRIOR_PRECISION / 2

        best = minimize(loss, [1, 1], bounds=[(0, None), (None, None)], tol=1e-12)
        prediction = Ridge(penalty).fit(x[sent], targets).predict(x[block]) - targets.mean(axis=0)
        return best.fun, log_softmax(best.x[0] * prediction / spread + best.x[1] * frequencies, axis=1)

    expected = min(map(calibrated, 10 * np.logspace(-4, 3, 15)), key=lambda pair: pair[0])[1]
    np.testing.assert_allclose(coder(sent, block), expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_receiver_without_the_later_labels_gets_the_same_probabilities(classes):
    cell = make_cell(classes=classes, group_size=2)
    order = shuffled_by_group(cell.groups, cell.rng(Draw.ORDER))
    cuts, bits = cut_points(cell.groups[order], PROBE.portions), []
    for start, end in pairwise(cuts):
        sent, block = order[:start], order[start:end]
        assert set(cell.groups[sent]).isdisjoint(cell.groups[block])
        unknown = cell.labels.copy()
        unknown[order[start:]] = np.random.RandomState(start).randint(classes, size=200 - start)
        log_p = RidgeCoder(replace(cell, labels=unknown))(sent, block)
        np.testing.assert_array_equal(log_p, RidgeCoder(cell)(sent, block))
        np.testing.assert_allclose(np.exp(log_p).sum(axis=1), 1)
        bits.append(-log_p[np.arange(len(block)), cell.labels[block]].sum() / np.log(2))
    score = score_ridge(cell, PROBE)
    assert score.n == 200
    assert score.codelength == pytest.approx(cuts[0] * np.log2(classes) + sum(bits))
    assert score.compression > 2


@pytest.mark.parametrize(("shares", "chance"), [([0.5, 0.5], 1), ([0.9, 0.1], 2.13), ([0.7, 0.2, 0.1], 1.37)])
def test_noise_compresses_as_label_frequencies_do(shares, chance):
    labels = np.repeat(np.arange(len(shares)), [round(3000 * share) for share in shares])
    score = score_ridge(replace(make_cell(3000, classes=len(shares), signal=0), labels=labels), PROBE)
    assert score.compression_prior == pytest.approx(chance, abs=0.005)
    assert 0.96 < score.compression / score.compression_prior < 1.005


def test_constant_vectors_give_chance():
    cell = make_cell()
    assert score_ridge(replace(cell, x=np.full_like(cell.x, 0.1)), PROBE).compression == pytest.approx(1, abs=0.03)


def test_accuracy_is_on_the_test_rows_of_a_given_split():
    cell = make_cell(signal=5, splits=np.array(["train"] * 180 + ["test"] * 20))
    cell.labels[180:] ^= 1
    assert score_ridge(cell, PROBE).accuracy == 0
