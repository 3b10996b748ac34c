import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import probesweep
from probesweep import ProbesweepError, fit_probe, score
from probesweep.api.scoring import probe_for
from probesweep.probes import mlp_training
from probesweep.probes.fitted import Network
from probesweep.probes.fitting import Fitter, folds
from support.probe_inputs import make_input

LINEAR = ["ridge", "logistic", {"name": "cv-simple", "standardize": True}, {"kind": "ridge", "project": 12}]
PROBES = [*LINEAR, {"name": "paper", "center": True, "width": 20}, LogisticRegression(), LinearSVC()]
NAMES = np.array(["noun", "verb", "adjective"])


@pytest.mark.parametrize("probe", PROBES, ids=str)
def test_a_fitted_probe_predicts_new_vectors_as_well_as_scikit_learn(probe):
    data = make_input(1500, classes=3, signal=1.5)
    x, labels = data.x + 3, NAMES[data.labels]
    fitted = fit_probe(x[:1000], labels[:1000], probe)
    expected = LogisticRegression().fit(x[:1000], labels[:1000]).score(x[1000:], labels[1000:])
    assert np.mean(fitted.predict(x[1000:]) == labels[1000:]) > expected - 0.08
    probabilities = fitted.predict_proba(x[1000:])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert list(fitted.classes_[probabilities.argmax(axis=1)]) == list(fitted.predict(x[1000:]))
    # A row's prediction does not depend on the rows beside it.
    assert fitted.predict_proba(x[1000:1001])[0] == pytest.approx(probabilities[0])


@pytest.mark.parametrize("probe", LINEAR, ids=str)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_probes_weights_apply_to_the_raw_vectors(probe, classes):
    data = make_input(classes=classes)
    x = data.x * np.arange(1, 25, dtype=np.float32) + 7
    fitted = pickle.loads(pickle.dumps(fit_probe(x, data.labels, probe)))
    logits = x @ fitted.coef_.T + fitted.intercept_
    if classes == 2:
        assert fitted.predict_proba(x)[:, 1:] == pytest.approx(expit(logits))
    else:
        assert fitted.predict_proba(x) == pytest.approx(softmax(logits, axis=1))


def test_a_network_has_no_weights_on_the_vectors_and_checks_their_width():
    data = make_input()
    fitted = fit_probe(data.x, data.labels, "paper")
    assert not hasattr(fitted, "coef_")
    with pytest.raises(ProbesweepError, match="width 24"):
        fitted.predict(data.x[:, :5])


def test_the_plain_network_equals_the_compiled_one():
    data = make_input(width=37, classes=3)
    layers = mlp_training.initial_layers([37, 21, 5, 3], np.random.default_rng(0))
    network = mlp_training.MlpNetwork(layers, data.x, data.labels, 20)
    network.train_epoch(np.arange(200), 0.01)
    assert Network(network.layers())(data.x) == pytest.approx(network.log_probabilities(np.arange(200)), abs=1e-5)


@pytest.mark.parametrize("probe", PROBES, ids=str)
def test_a_fit_reads_no_label_of_the_rows_that_it_predicts(probe):
    data = make_input(classes=3, group_size=4)
    training, held_out = next(folds(data))
    changed = replace(data, labels=np.where(held_out, (data.labels + 1) % 3, data.labels))
    one, other = (Fitter(probe_for(probe, "classes"), each).fit(training).outputs(data.x) for each in (data, changed))
    assert (one == other).all()


@pytest.mark.parametrize("seed", range(6))
def test_every_row_is_held_out_once_with_its_whole_group_and_test_rows_never_train(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(12 + 20 * seed, size=200)
    splits = np.array(["train", "dev", "test"])[groups % 3] if seed % 2 else None
    times_held_out = 0
    for training, held_out in folds(replace(make_input(seed=seed), groups=groups, splits=splits)):
        assert set(groups[training]).isdisjoint(groups[held_out])
        assert splits is None or "test" not in splits[training]
        times_held_out += held_out.astype(int)
    assert (times_held_out == 1).all()


@pytest.mark.parametrize("probe", ["ridge", "logistic"])
def test_the_predictions_for_a_tasks_own_test_rows_give_its_accuracy(probe):
    data = make_input(400, classes=3, splits=np.where(np.arange(400) < 250, "train", "test"))
    spec = probe_for(probe, "classes")
    _, outputs = Fitter(spec, data).held_out_outputs()
    assert np.mean((outputs.argmax(axis=1) == data.labels)[250:]) == spec.score(data).accuracy


def test_a_projection_makes_the_same_signal_score_alike_at_any_width():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    narrow = rng.normal(size=(300, 8)) + 2.5 * np.outer(labels, np.eye(8)[0])

    def compression(width, **options):
        # The wider vectors have more room, but no more information.
        x = (
            narrow @ np.linalg.qr(rng.normal(size=(width, 8)))[0].T
            + 0.2 * rng.normal(size=(300, width)) * (8 / width) ** 0.5
        )
        return score(x, labels, {"kind": "ridge", **options})["compression"]

    assert compression(32, project=32) == pytest.approx(compression(512, project=32), rel=0.1)


def test_a_projection_is_orthonormal_on_standardised_columns_and_fixed_by_the_seed():
    data = make_input(width=40)
    data = replace(data, x=data.x * np.geomspace(1, 1e4, 40, dtype=np.float32))
    spec = probe_for({"kind": "ridge", "project": 10}, "classes")
    projected = Fitter(spec, data).data.x
    directions = np.linalg.lstsq(data.standardized(), projected)[0]
    assert directions.T @ directions == pytest.approx(np.eye(10), abs=1e-5)
    assert (Fitter(spec, data).data.x == projected).all()
    assert not np.allclose(Fitter(spec, replace(data, seed=1)).data.x, projected)


@pytest.mark.filterwarnings("ignore:.*times as long")
def test_a_projection_does_not_hide_long_vectors():
    x = np.random.default_rng(0).normal(size=(400, 64))
    x[:20, :2] += 100
    assert probesweep.score(x, [0, 1] * 200, {"kind": "ridge", "project": 32})["long_vectors"] == 20
