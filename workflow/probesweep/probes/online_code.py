"""The online code of Voita and Titov (2020).

A sender transmits the labels in blocks to a receiver who has the vectors. The first block uses the uniform code, and
each later block uses a probe that is fitted to the labels already sent. The blocks end at the `cuts`.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from probesweep.probes.held_out_metrics import held_out_metrics, majority_accuracy
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, RandomStream
from probesweep.probes.score import Block, HeldOutMetrics, Score
from probesweep.probes.variance import compression_interval, deviations

# Takes the rows already sent and the rows of the next block. Returns that block's natural log-probabilities.
Predictor = Callable[[Indices, Indices], Floats]
FALLBACK_WEIGHT = 1 / 8


def shuffled_by_group(groups: Indices, rng: np.random.Generator) -> Indices:
    """A random order of the rows in which each group's rows are adjacent."""
    _, numbered = np.unique(groups, return_inverse=True)
    return np.argsort(rng.permutation(numbered.max() + 1)[numbered], kind="stable")


def cut_points(ordered_groups: Indices, portions: Sequence[float]) -> list[int]:
    """Where each block ends: at its percentage of the rows, rounded down, and then moved to the end of a group."""
    n = len(ordered_groups)
    group_ends = np.flatnonzero(np.diff(ordered_groups)) + 1
    if not len(group_ends):
        return [n]
    # Exact fractions, because 0.1% of 4,000 rows must be 4 and not 3.999.
    targets = [math.floor(Fraction(str(portion)) * n / 100) for portion in portions[:-1]]
    chosen = np.minimum(np.searchsorted(group_ends, targets), len(group_ends) - 1)
    return [*np.unique(group_ends[chosen]).tolist(), n]


def smoothed(probabilities: Floats, sent: int) -> Floats:
    """Log-probabilities, mixed with the uniform distribution by one part in `sent + 1` so that none is infinite."""
    log_p: Floats = np.log((sent * probabilities + 1 / probabilities.shape[1]) / (sent + 1), dtype=np.float64)
    return log_p


def _running_frequency_log_p(labels: Indices, classes: int) -> Floats:
    """Each label's log-probability from the counts of the labels before it (the Krichevsky-Trofimov code)."""
    by_class = np.argsort(labels, kind="stable")
    positions = np.arange(len(labels))
    earlier_in_class = np.empty(len(labels))
    earlier_in_class[by_class] = positions - np.searchsorted(labels[by_class], labels[by_class])
    return np.log((earlier_in_class + 0.5) / (positions + classes / 2))


class OnlineCoder:
    """Computes the cost of each label under the online code.

    With `fallback`, each block is coded with a mixture of the probe and the running label frequencies. The receiver
    can compute both, so an overconfident probe costs at most three bits a block more than the frequencies.
    """

    def __init__(self, data: ProbeInput, predict: Predictor, fallback: bool) -> None:
        self.data = data
        self.predict = predict
        self.fallback = fallback
        self.last_predictions = np.empty(0, np.int64)  # the probe's most likely labels in the latest block

    def __call__(self, order: Indices, cuts: Sequence[int]) -> Floats:
        """The bits of each row of `order`, up to the last cut."""
        labels = self.data.labels[order[: cuts[-1]]]
        log_p = np.full(len(labels), -math.log(self.data.n_classes))
        frequency_log_p = _running_frequency_log_p(labels, self.data.n_classes)
        for start, end in pairwise(cuts):
            predicted = self.predict(order[:start], order[start:end])
            self.last_predictions = predicted.argmax(axis=1)
            log_p[start:end] = predicted[np.arange(end - start), labels[start:end]]
            if self.fallback:
                # The mixture is over the whole block, so a row costs the change in the block's cumulative cost.
                cumulative = np.logaddexp(
                    math.log(1 - FALLBACK_WEIGHT) + log_p[start:end].cumsum(),
                    math.log(FALLBACK_WEIGHT) + frequency_log_p[start:end].cumsum(),
                )
                log_p[start:end] = np.diff(cumulative, prepend=0)
        return np.asarray(-log_p / math.log(2))


def decodable_score(data: ProbeInput, portions: Sequence[float], predict: Predictor, repeats: bool = True) -> Score:
    """Code all rows, keeping groups whole. Held-out metrics are from the task's test rows, or else the last block.

    With `repeats`, the first blocks are coded again with other rows, which gives a single seed a confidence interval.
    """
    order = shuffled_by_group(data.groups, data.rng(RandomStream.ORDER))
    cuts = cut_points(data.groups[order], portions)
    coder = OnlineCoder(data, predict, fallback=True)
    bits = coder(order, cuts)
    if data.splits is None:
        test = order[cuts[-2] :]
        predicted = coder.last_predictions
    else:
        is_test = data.splits[order] == "test"
        test = order[is_test]
        predicted = predict(order[~is_test], test).argmax(axis=1)
    metrics = held_out_metrics(data, test, predicted)
    return score_from_bits(data, order, cuts, bits, metrics, coder if repeats else None)


def score_from_bits(
    data: ProbeInput,
    order: Indices,
    cuts: Sequence[int],
    bits: Floats,
    metrics: HeldOutMetrics,
    repeat_with: OnlineCoder | None = None,
) -> Score:
    """The score of a code in which the rows of `order` cost `bits`. `repeat_with` codes the first blocks again."""
    blocks = [
        Block(block=index, train_rows=start, rows=end - start, bits=float(bits[start:end].sum()))
        for index, (start, end) in enumerate(pairwise([0, *cuts]))
    ]
    first_bits = blocks[0]["bits"]
    later_bits = sum(block["bits"] for block in blocks[1:])
    codelength = first_bits + later_bits
    uniform_bits = len(order) * math.log2(data.n_classes)
    compression = uniform_bits / codelength

    _, counts = np.unique(data.labels[order], return_counts=True)
    # Labels of a single class would cost nothing, but no online code is shorter than its first block.
    prior_bits = float(-(counts * np.log2(counts / len(order))).sum()) or first_bits
    probe_deviations, prior_deviations = deviations(data, order, cuts, bits, repeat_with)
    low, high = compression_interval(compression, probe_deviations, prior_bits)
    test_labels = data.labels if data.splits is None else data.labels[data.splits == "test"]
    return Score(
        n=len(order),
        n_classes=data.n_classes,
        codelength=codelength,
        compression=compression,
        compression_low=low,
        compression_high=high,
        deviations=probe_deviations,
        prior_deviations=prior_deviations,
        compression_prior=uniform_bits / prior_bits,
        beat_prior=codelength < prior_bits * (1 - 1e-9),
        compression_nats=uniform_bits / (first_bits + later_bits * math.log(2)),
        accuracy_prior=majority_accuracy(test_labels),
        blocks=blocks,
        **metrics,
    )
