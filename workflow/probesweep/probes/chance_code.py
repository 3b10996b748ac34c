"""Codes that need no vectors: the label frequencies, smoothing toward the uniform code, and the chance level."""

import math

import numpy as np
from scipy.special import gammaln

from probesweep.probes.probe_input import Floats, Indices

# The counts that each class may start with. Infinity gives the uniform code.
PSEUDO_COUNTS = (*(2.0**power for power in range(-4, 11)), math.inf)


def smoothed(probabilities: Floats, sent: int, classes: int) -> Floats:
    """Log-probabilities, mixed with the uniform distribution by one part in `sent + 1` so that none is infinite."""
    log_p: Floats = np.log((sent * probabilities + 1 / classes) / (sent + 1), dtype=np.float64)
    return log_p


def smoothed_log_frequencies(labels: Indices, classes: int) -> Floats:
    counts = np.bincount(labels, minlength=classes) + 1
    return np.asarray(np.log(counts / counts.sum()))


def running_frequency_log_p(labels: Indices, classes: int, pseudo_count: float) -> Floats:
    """Each label's natural log-probability, from the counts of the labels before it."""
    if math.isinf(pseudo_count):
        return np.full(len(labels), -math.log(classes))
    by_class = np.argsort(labels, kind="stable")
    positions = np.arange(len(labels))
    earlier_in_class = np.empty(len(labels))
    earlier_in_class[by_class] = positions - np.searchsorted(labels[by_class], labels[by_class])
    return np.log((earlier_in_class + pseudo_count) / (positions + classes * pseudo_count))


def _nats(counts: Indices, pseudo_count: float) -> float:
    """The length of that code, which does not depend on the order of the labels."""
    rows = counts.sum()
    if math.isinf(pseudo_count):
        return float(rows * math.log(len(counts)))
    total = len(counts) * pseudo_count
    return float(
        gammaln(rows + total) - gammaln(total) - (gammaln(counts + pseudo_count) - gammaln(pseudo_count)).sum()
    )


class ChanceCode:
    """The running label frequencies, with the pseudo-count that suits `coded_labels` best.

    The choice is made in hindsight and costs nothing, so that no probe beats chance by better smoothing.
    """

    def __init__(self, coded_labels: Indices, classes: int) -> None:
        counts = np.bincount(coded_labels, minlength=classes)
        self.classes = classes
        self.pseudo_count = min(PSEUDO_COUNTS, key=lambda pseudo_count: _nats(counts, pseudo_count))

    def bits(self, labels: Indices) -> Floats:
        """The cost of each label, if they are sent in this order."""
        return -running_frequency_log_p(labels, self.classes, self.pseudo_count) / math.log(2)
