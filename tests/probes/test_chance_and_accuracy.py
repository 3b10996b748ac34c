"""The chance code, and the held-out accuracies with their intervals."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest, dirichlet_multinomial, multinomial

import probesweep
from probesweep.probes.chance_code import PSEUDO_COUNTS, ChanceCode
from probesweep.probes.held_out_metrics import held_out_columns
from probesweep.probes.kinds import LogisticProbe
from probesweep.probes.probe_input import ProbeInput
from probesweep.probes.proportions import proportion


@pytest.mark.parametrize("counts", [[50, 50], [90, 10], [100, 0], [40, 20, 10, 5, 2, 2, 1, 0]])
def test_the_chance_code_is_the_shortest_of_scipy_s_dirichlet_mixtures(counts):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    classes, rows = len(counts), len(labels)
    uniform = -rows * math.log(classes)
    orders = multinomial.logpmf(counts, rows, np.full(classes, 1 / classes)) - uniform
    mixtures = [dirichlet_multinomial.logpmf(counts, np.full(classes, a), rows) - orders for a in PSEUDO_COUNTS[:-1]]
    assert ChanceCode(labels, classes).bits(labels).sum() == pytest.approx(-max(uniform, *mixtures) / math.log(2))


def test_chance_is_exactly_one_for_balanced_labels_and_below_the_prior_otherwise():
    x = np.random.default_rng(0).normal(size=(200, 4))
    assert probesweep.score(x, np.arange(200) % 2, "ridge")["compression_chance"] == pytest.approx(1)
    uneven = probesweep.score(x, np.arange(200) < 20, "ridge")
    assert 1 < uneven["compression_chance"] < uneven["compression_prior"]


@pytest.mark.parametrize("correct", [0, 1000, 1900, 2000])
def test_independent_rows_get_wilson_s_interval(correct):
    found = proportion((np.arange(2000) < correct).astype(float), np.arange(2000))
    wilson = binomtest(correct, 2000).proportion_ci(method="wilson")
    assert [found.low, found.high] == pytest.approx([wilson.low, wilson.high], abs=1e-4)


def test_groups_that_succeed_or_fail_together_are_covered():
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(20), rng.integers(5, 100, 20))
    found = [proportion(1.0 * (rng.random(len(groups)) < rng.beta(0.3, 0.3, 20)[groups]), groups) for _ in range(500)]
    assert 0.92 <= np.mean([one.low <= 0.5 <= one.high for one in found]) <= 0.98


def test_the_probe_s_pair_accuracy_compares_the_two_rows_of_each_pair():
    """The second pair is ranked rightly although both rows are called good, and the third is a tie."""
    p_good = np.array([0.9, 0.1, 0.8, 0.7, 0.5, 0.5, 0.2, 0.4])
    log_p = np.log(np.column_stack([1 - p_good, p_good]))
    rows = np.arange(8)
    pairs = ProbeInput(np.zeros((8, 1)), 1 - rows % 2, 2, rows // 2)
    assert held_out_columns(pairs, rows, log_p)["pair_accuracy"] == 2.5 / 4
    assert "pair_accuracy" not in held_out_columns(ProbeInput(pairs.x, pairs.labels, 2, rows), rows, log_p)


@pytest.mark.parametrize(("test_axis", "carries_over"), [(0, True), (1, False)])
def test_the_saving_on_the_test_rows_shows_whether_the_probe_carries_over_although_a_label_is_rare(
    test_axis, carries_over
):
    rng = np.random.default_rng(0)
    labels, is_test = (rng.random(3000) < 0.1).astype(int), np.arange(3000) % 5 == 0
    x = rng.normal(size=(3000, 8)) + 1.5 * labels[:, None] * np.eye(8)[np.where(is_test, test_axis, 0)]
    data = ProbeInput(x.astype(np.float32), labels, 2, np.arange(3000), splits=np.where(is_test, "test", "train"))
    score = LogisticProbe(name="p").score(data)
    assert score.accuracy_low < score.accuracy_prior
    assert score.test_bits_saved_low > 0 if carries_over else score.test_bits_saved_high < 0
