"""The online code of Voita and Titov (2020).

A sender transmits the labels in blocks to a receiver who has the vectors. The first block uses the uniform code, and
each later block uses a probe that is fitted to the labels already sent. The blocks end at the `cuts`.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from probesweep.probes.chance_code import ChanceCode, running_frequency_log_p, smoothed, smoothed_log_frequencies
from probesweep.probes.held_out_metrics import held_out_columns, majority_accuracy
from probesweep.probes.input_checks import describe_input
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, RandomStream, log_softmax
from probesweep.probes.score import Block, Score
from probesweep.probes.variance import compression_interval, deviations

# Takes the rows already sent and the rows of the next block. Returns that block's natural log-probabilities.
Predictor = Callable[[Indices, Indices], Floats]
FALLBACK_WEIGHT = 1 / 8
FALLBACK_PSEUDO_COUNT = 0.5  # the Krichevsky-Trofimov code
# With `rescale`: what a probe's logits may be multiplied by, and the nats that a factor must save to be preferred to 1.
CONFIDENCE_FACTORS = np.array([0, 0.35, 0.6, 0.8, 1, 1.25, 1.6, 2.2, 3.2], np.float32)
CONFIDENCE_COSTS = 3 * np.abs(np.log(CONFIDENCE_FACTORS.clip(min=0.3)))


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


def _rescaled_within_block(log_p: Floats, log_frequencies: Floats, labels: Indices, groups: Indices) -> Floats:
    """Each label's log-probability, with the probe's confidence adjusted to the block's earlier groups.

    The receiver has decoded those groups by then, so the code stays decodable. `log_p` is rows x classes.
    """
    evidence = np.ascontiguousarray((log_p - log_frequencies).T, np.float32)  # classes x rows, which is faster
    offset = log_frequencies.astype(np.float32)[:, None]
    rows = np.arange(len(labels))

    def label_log_p(factor: Floats) -> Floats:
        return np.asarray(log_softmax(factor * evidence + offset, axis=0)[labels, rows])

    by_factor = np.array([label_log_p(factor) for factor in CONFIDENCE_FACTORS], np.float64)
    before_row = by_factor.cumsum(axis=1) - by_factor
    group_start = np.maximum.accumulate(np.where(np.diff(groups, prepend=-1), rows, 0))
    posterior = np.exp(log_softmax(before_row[:, group_start] - CONFIDENCE_COSTS[:, None], axis=0))
    return label_log_p((CONFIDENCE_FACTORS @ posterior).astype(np.float32))


class OnlineCoder:
    """Computes the cost of each label under the online code.

    With `fallback`, each block is coded with a mixture of the probe and the running label frequencies. The receiver
    can compute both, so an overconfident probe costs at most three bits a block more than the frequencies.

    `rescale` is for a probe that cannot know how confident its latest fit should be: the block itself then tells it.
    """

    def __init__(self, data: ProbeInput, predict: Predictor, fallback: bool, rescale: bool = False) -> None:
        self.data = data
        self.predict = predict
        self.fallback = fallback
        self.rescale = rescale
        self.last_log_p: Floats = np.empty((0, data.n_classes))  # the probe's predictions for the latest block

    def __call__(self, order: Indices, cuts: Sequence[int]) -> Floats:
        """The bits of each row of `order`, up to the last cut."""
        labels = self.data.labels[order[: cuts[-1]]]
        log_p = np.full(len(labels), -math.log(self.data.n_classes))
        frequency_log_p = running_frequency_log_p(labels, self.data.n_classes, FALLBACK_PSEUDO_COUNT)
        for start, end in pairwise(cuts):
            log_p[start:end] = self._label_log_p(order[:start], order[start:end])
            if self.fallback:
                # The mixture is over the whole block, so a row costs the change in the block's cumulative cost.
                cumulative = np.logaddexp(
                    math.log(1 - FALLBACK_WEIGHT) + log_p[start:end].cumsum(),
                    math.log(FALLBACK_WEIGHT) + frequency_log_p[start:end].cumsum(),
                )
                log_p[start:end] = np.diff(cumulative, prepend=0)
        return np.asarray(-log_p / math.log(2))

    def _label_log_p(self, sent: Indices, block: Indices) -> Floats:
        data = self.data
        self.last_log_p = self.predict(sent, block)
        if not self.rescale:
            return np.asarray(self.last_log_p[np.arange(len(block)), data.labels[block]])
        frequencies = smoothed_log_frequencies(data.labels[sent], data.n_classes)
        log_p = _rescaled_within_block(self.last_log_p, frequencies, data.labels[block], data.groups[block])
        return smoothed(np.exp(log_p), len(sent), data.n_classes)


def decodable_score(
    data: ProbeInput, portions: Sequence[float], predict: Predictor, repeats: bool = True, rescale: bool = False
) -> Score:
    """Code all rows, keeping groups whole. Held-out metrics are from the task's test rows, or else the last block.

    With `repeats`, the first blocks are coded again with other rows, which gives a single seed a confidence interval.
    """
    order = shuffled_by_group(data.groups, data.rng(RandomStream.ORDER))
    cuts = cut_points(data.groups[order], portions)
    coder = OnlineCoder(data, predict, fallback=True, rescale=rescale)
    bits = coder(order, cuts)
    if data.splits is None:
        test = order[cuts[-2] :]
        test_log_p = coder.last_log_p
    else:
        is_test = data.splits[order] == "test"
        test = order[is_test]
        test_log_p = predict(order[~is_test], test)
    return score_from_bits(
        data, order, cuts, bits, held_out_columns(data, test, test_log_p), coder if repeats else None
    )


def score_from_bits(
    data: ProbeInput,
    order: Indices,
    cuts: Sequence[int],
    bits: Floats,
    held_out: dict[str, Any],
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
    chance = ChanceCode(data.labels[order], data.n_classes)
    chance_bits = float(chance.bits(data.labels[order]).sum())
    probe_deviations, chance_deviations = deviations(data, order, cuts, bits, chance, repeat_with)
    described = describe_input(data, order)
    low, high = compression_interval(compression, probe_deviations, described["effective_groups"], chance_bits)
    test_labels = data.labels if data.splits is None else data.labels[data.splits == "test"]
    return Score(
        n=len(order),
        n_classes=data.n_classes,
        codelength=codelength,
        compression=compression,
        compression_low=low,
        compression_high=high,
        deviations=probe_deviations,
        prior_deviations=chance_deviations,
        compression_chance=uniform_bits / chance_bits,
        compression_prior=uniform_bits / prior_bits,
        beat_prior=codelength < prior_bits * (1 - 1e-9),
        compression_nats=uniform_bits / (first_bits + later_bits * math.log(2)),
        accuracy_prior=majority_accuracy(test_labels),
        blocks=blocks,
        **held_out,
        **described,
    )
