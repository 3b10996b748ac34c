"""What holds for every probe whose code a receiver could decode."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from sklearn.svm import LinearSVC

import probesweep
from probesweep.probes.held_out_metrics import held_out_metrics
from probesweep.probes.kinds import KINDS
from probesweep.probes.logistic_regression import LogisticPredictor
from probesweep.probes.online_code import OnlineCoder, cut_points, score_from_bits, shuffled_by_group
from probesweep.probes.probe import PAPER_PORTIONS
from probesweep.probes.probe_input import RandomStream
from probesweep.probes.ridge_regression import RidgePredictor
from probesweep.probes.user_classifier import ClassifierPredictor
from probesweep.probes.user_probe import UserProbe
from support.probe_inputs import make_input


@pytest.fixture(params=["ridge", "logistic"])
def probe(request):
    return KINDS[request.param](name="p")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "predictor", [RidgePredictor, LogisticPredictor, lambda data: ClassifierPredictor(data, UserProbe.of(LinearSVC()))]
)
def test_a_receiver_without_the_later_labels_gets_the_same_probabilities(predictor, classes):
    data = make_input(300, classes=classes, group_size=2)
    order = shuffled_by_group(data.groups, data.rng(RandomStream.ORDER))
    received = replace(data, labels=np.zeros(300, int))
    sender, receiver = predictor(data), predictor(received)
    for start, end in pairwise(cut_points(data.groups[order], PAPER_PORTIONS)):
        sent, block = order[:start], order[start:end]
        assert set(data.groups[sent]).isdisjoint(data.groups[block])
        received.labels[sent] = data.labels[sent]
        log_p = receiver(sent, block)
        np.testing.assert_array_equal(log_p, sender(sent, block))
        np.testing.assert_allclose(np.exp(log_p).sum(axis=1), 1, atol=1e-6)
    assert (log_p.argmax(axis=1) == data.labels[block]).mean() > 0.75


def test_rescaling_within_a_block_is_a_complete_code_that_reads_only_earlier_groups():
    data = make_input(60, group_size=2)
    log_p = np.log(np.random.default_rng(0).dirichlet([1, 1], 60))
    order = np.argsort(data.groups, kind="stable")

    def bits(last_labels):
        labels = data.labels.copy()
        labels[order[-6:]] = last_labels
        coder = OnlineCoder(replace(data, labels=labels), lambda _, block: log_p[block], fallback=False, rescale=True)
        return coder(order, [54, 60])[54:]

    by_labels = {labels: bits(labels) for labels in product([0, 1], repeat=6)}
    assert sum(2 ** -costs.sum() for costs in by_labels.values()) == pytest.approx(1, abs=1e-5)
    assert by_labels[0, 0, 0, 0, 0, 0][1] == by_labels[1, 0, 0, 0, 0, 0][1]
    assert by_labels[0, 0, 0, 0, 0, 0][2] != by_labels[1, 0, 0, 0, 0, 0][2]


def test_the_fallback_equals_a_plain_mixture_and_is_a_complete_code():
    def predict(sent, block):
        return np.log(np.tile([0.9, 0.06, 0.04], (len(block), 1)))

    def probability(labels):
        data = replace(make_input(5, classes=3), labels=np.array(labels))
        return 2 ** -OnlineCoder(data, predict, fallback=True)(np.arange(5), [1, 3, 5]).sum()

    first = 7 / 8 * 0.9 * 0.04 + 1 / 8 * (0.5 / 2.5) * (1.5 / 3.5)
    second = 7 / 8 * 0.06 * 0.06 + 1 / 8 * (0.5 / 4.5) * (1.5 / 5.5)
    assert probability([2, 0, 2, 1, 1]) == pytest.approx(first * second / 3)
    assert sum(map(probability, np.ndindex(*[3] * 5))) == pytest.approx(1)


@pytest.mark.parametrize(("shares", "chance"), [([0.5, 0.5], 1), ([0.9, 0.1], 2.13), ([0.7, 0.2, 0.1], 1.37)])
def test_noise_compresses_as_label_frequencies_do(probe, shares, chance):
    labels = np.repeat(np.arange(len(shares)), [round(3000 * share) for share in shares])
    score = probe.score(replace(make_input(3000, classes=len(shares), signal=0), labels=labels))
    assert score.compression_prior == pytest.approx(chance, abs=0.005)
    assert 0.96 < score.compression / score.compression_prior < 1.005


@pytest.mark.parametrize("name", ["ridge", "paper"])
def test_a_users_shuffle_with_the_same_seed_is_not_undone(name):
    labels = np.arange(1000) >= 500
    x = np.random.RandomState(0).normal(size=(1000, 32)) + 0.5 * labels[:, None]
    orders = (np.random.default_rng(seed).permutation(1000) for seed in (0, 1))
    same, other = (probesweep.score(x[order], labels[order], name)["compression"] for order in orders)
    assert same == pytest.approx(other, rel=0.2)


def test_few_groups_with_a_random_label_each_stay_near_chance(probe):
    groups, ratios = np.arange(400) // 40, []
    for seed in range(10):
        labels = np.random.RandomState(seed).permutation(10)[groups] % 2
        score = probe.score(replace(make_input(400, signal=0, seed=seed), labels=labels, groups=groups))
        ratios.append(score.compression / score.compression_prior)
    assert 0.85 < min(ratios) < max(ratios) < 1.15


def test_constant_vectors_give_chance(probe):
    data = make_input()
    assert probe.score(replace(data, x=np.full_like(data.x, 0.1))).compression == pytest.approx(1, abs=0.04)


def test_accuracy_is_on_the_test_rows_of_a_given_split(probe):
    data = make_input(signal=5, splits=np.array(["train"] * 180 + ["test"] * 20))
    data.labels[180:] ^= 1
    assert probe.score(data).accuracy == 0


def test_the_blocks_add_up(probe):
    score = probe.score(make_input(400, classes=3, group_size=2))
    assert (score.n, sum(block["rows"] for block in score.blocks)) == (400, 400)
    assert score.codelength == pytest.approx(sum(block["bits"] for block in score.blocks))
    assert score.compression > 2


@pytest.mark.parametrize("n", [51, 99, 150, 300, 999])
def test_the_uniform_code_does_not_beat_equal_classes_by_rounding(n):
    data = replace(make_input(n, classes=3), labels=np.arange(n) % 3)
    for cuts in ([1, n], [2, 7, 20, n]):
        bits = OnlineCoder(data, lambda _, block: np.full((len(block), 3), -np.log(3)), fallback=False)(
            np.arange(n), cuts
        )
        held_out = held_out_metrics(data, np.arange(n), data.labels)
        assert score_from_bits(data, np.arange(n), cuts, bits * (1 - 1e-15), held_out).beat_prior is False
