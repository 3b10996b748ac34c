import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import probesweep
from probesweep.probes import logistic_regression
from probesweep.probes.logistic_regression import LogisticPredictor
from support.probe_inputs import make_input


@pytest.mark.parametrize("classes", [2, 4])
def test_the_solver_reaches_the_optimum_of_scikit_learn(classes, monkeypatch):
    monkeypatch.setattr(logistic_regression, "MIN_GAIN", 0)
    monkeypatch.setattr(logistic_regression, "MIN_NATS", 0)
    data, basis = make_input(150, 8, classes), logistic_regression.contrast_basis(classes)
    targets = (0.9 * np.eye(classes)[data.labels].T + 0.1 / classes).astype(np.float32)
    weights = logistic_regression.fit_weights(
        data.x, targets, basis, np.float32(0), 5.0, np.zeros((classes - 1, 8), np.float32)
    )
    # Soft targets are a weighted copy of each row for each class. Two classes have one logit, of twice the square.
    peer = LogisticRegression(C=(2 if classes == 2 else 1) / 5, fit_intercept=False, tol=1e-8)
    peer.fit(np.tile(data.x.astype(float), (classes, 1)), np.arange(classes).repeat(150), targets.ravel())
    np.testing.assert_allclose(
        logistic_regression.softmax(basis @ weights @ data.x.T)[0].T, peer.predict_proba(data.x), atol=1e-3
    )


def test_a_weak_signal_in_many_columns_raises_the_penalty():
    predictor = LogisticPredictor(make_input(1100, 100, signal=0.3))
    predictor(np.arange(1000), np.arange(1000, 1100))
    assert predictor.latest.penalty > 4 * predictor.initial.penalty


def test_it_is_as_short_as_the_best_penalty_of_scikit_learn_in_hindsight():
    data = make_input(1500, 40, classes=4, signal=0.7)
    peers = [probesweep.score(data.x, data.labels, LogisticRegression(C=c))["compression"] for c in (1, 0.1, 0.01)]
    assert probesweep.score(data.x, data.labels, "logistic")["compression"] > 0.97 * max(peers)
