from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from probesweep.probes import ridge_regression
from probesweep.probes.kinds import RidgeProbe
from probesweep.probes.probe_input import chunks
from probesweep.probes.ridge_regression import RidgePath, RidgePredictor
from support.probe_inputs import make_input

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
    data = make_input(len(groups), width, classes=3, shares=[0.6, 0.3, 0.1])
    data = replace(data, x=data.x + 3, groups=groups)
    x, targets, path = data.standardized(), np.eye(3)[data.labels], RidgePath(data, np.arange(len(groups)))
    left_out = path.left_out(len(groups))
    for index in (0, 7, 14):
        penalty = path.penalties[index]
        np.testing.assert_allclose(left_out[index].T, refit_without_each_group(x, targets, groups, penalty), atol=1e-7)
        np.testing.assert_allclose(path.weights(index).T, Ridge(penalty).fit(x, targets).coef_, atol=1e-7)


def test_chunks_change_nothing_and_a_sample_for_calibration_little(monkeypatch):
    data = make_input(1200, 12, classes=5, group_size=3)
    whole = PROBE.score(data).codelength
    monkeypatch.setattr(ridge_regression, "chunks", lambda rows, *_: chunks(rows, 1, 97))
    assert PROBE.score(data).codelength == pytest.approx(whole, rel=1e-7)
    monkeypatch.setattr(ridge_regression, "RIDGE_CALIBRATION_ENTRIES", 1000)
    assert 0 < abs(PROBE.score(data).codelength / whole - 1) < 0.03


def test_a_blocks_probabilities_equal_a_brute_force_search():
    data = make_input(80, 10, classes=3, shares=[0.6, 0.3, 0.1], group_size=4)
    sent, block, coder = np.arange(60), np.arange(60, 80), RidgePredictor(data)
    x = (data.x.astype(float) - data.x.mean(axis=0, dtype=float)) / data.x.std(axis=0, dtype=float)
    labels = data.labels[sent]
    targets, frequencies = np.eye(3)[labels], np.log((np.bincount(labels) + 1) / 63)

    def calibrated(penalty):
        left_out = refit_without_each_group(x[sent], targets, data.groups[sent], penalty)
        spread = np.sqrt(np.mean(left_out**2))

        def loss(w):
            log_p = log_softmax(w[0] * left_out / spread + w[1] * frequencies, axis=1)
            return -log_p[sent, labels].sum() + (w - [0, 1]) ** 2 @ ridge_regression.PRIOR_PRECISION / 2

        best = minimize(loss, [1, 1], bounds=[(0, None), (None, None)], tol=1e-12)
        prediction = Ridge(penalty).fit(x[sent], targets).predict(x[block]) - targets.mean(axis=0)
        return best.fun, log_softmax(best.x[0] * prediction / spread + best.x[1] * frequencies, axis=1)

    expected = min(map(calibrated, 10 * np.logspace(-4, 3, 15)), key=lambda pair: pair[0])[1]
    np.testing.assert_allclose(coder(sent, block), expected, atol=1e-3)
