"""The online code of Voita and Titov (2020): each block of labels is sent with a probe fitted to those before."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from probesweep.probes.cell import Cell, Draw, Floats, Indices
from probesweep.probes.deviations import deviations
from probesweep.probes.interval import compression_interval
from probesweep.probes.metrics import commonest_share, held_out_metrics
from probesweep.probes.score import Block, HeldOut, Score

# From the rows already sent and the next block, to that block's natural log-probabilities.
Predictor = Callable[[Indices, Indices], Floats]
FALLBACK_WEIGHT = 1 / 8


def shuffled_by_group(groups: Indices, rng: np.random.Generator) -> Indices:
    """A random order of the rows in which each group's rows are adjacent."""
    _, numbered = np.unique(groups, return_inverse=True)
    return np.argsort(rng.permutation(numbered.max() + 1)[numbered], kind="stable")


def cut_points(ordered_groups: Indices, portions: Sequence[float]) -> list[int]:
    """Where each block ends: the portion, floored and at least 1, then moved to the end of its group."""
    n = len(ordered_groups)
    boundaries = np.flatnonzero(np.diff(ordered_groups)) + 1
    if not len(boundaries):
        return [n]
    # Fractions, since 0.1% of 4,000 rows must be 4 and not 3.999.
    wanted = [math.floor(Fraction(str(portion)) * n / 100) for portion in portions[:-1]]
    chosen = np.minimum(np.searchsorted(boundaries, wanted), len(boundaries) - 1)
    return [*np.unique(boundaries[chosen]).tolist(), n]


def smoothed(probabilities: Floats, sent: int) -> Floats:
    """Log-probabilities, mixed with the uniform code by one part in `sent + 1`, so that no label is impossible."""
    log_p: Floats = np.log((sent * probabilities + 1 / probabilities.shape[1]) / (sent + 1), dtype=np.float64)
    return log_p


def _by_running_frequencies(labels: Indices, classes: int) -> Floats:
    """Each label's log-probability from the counts of those before it (the Krichevsky-Trofimov code)."""
    by_class = np.argsort(labels, kind="stable")
    places = np.arange(len(labels))
    earlier = np.empty(len(labels))
    earlier[by_class] = places - np.searchsorted(labels[by_class], labels[by_class])
    return np.log((earlier + 0.5) / (places + classes / 2))


class Coder:
    """With `fallback`, a block's code mixes the probe's with that of the label frequencies.

    The receiver can follow both, so an overconfident probe costs at most three bits a block more than the frequencies.
    """

    def __init__(self, cell: Cell, predict: Predictor, fallback: bool) -> None:
        self.cell, self.predict, self.fallback = cell, predict, fallback
        self.last_guesses = np.empty(0, np.int64)  # the probe's likeliest labels in the latest block

    def __call__(self, order: Indices, cuts: Sequence[int]) -> Floats:
        """The bits of each row of `order`, up to the last cut."""
        labels, classes = self.cell.labels[order[: cuts[-1]]], self.cell.n_classes
        log_p = np.full(len(labels), -math.log(classes))
        by_frequencies = _by_running_frequencies(labels, classes)
        for start, end in pairwise(cuts):
            predicted = self.predict(order[:start], order[start:end])
            self.last_guesses = predicted.argmax(axis=1)
            log_p[start:end] = predicted[np.arange(end - start), labels[start:end]]
            if self.fallback:
                so_far = np.logaddexp(
                    math.log(1 - FALLBACK_WEIGHT) + log_p[start:end].cumsum(),
                    math.log(FALLBACK_WEIGHT) + by_frequencies[start:end].cumsum(),
                )
                log_p[start:end] = np.diff(so_far, prepend=0)
        return np.asarray(-log_p / math.log(2))


def decodable_score(cell: Cell, portions: Sequence[float], predict: Predictor, repeats: bool = True) -> Score:
    """Codes all rows, with groups kept whole. Held-out metrics are the last block's, or the task's own test rows'.

    With `repeats` the opening blocks are sent again on other rows, which gives one seed an interval.
    """
    order = shuffled_by_group(cell.groups, cell.rng(Draw.ORDER))
    cuts, coder = cut_points(cell.groups[order], portions), Coder(cell, predict, fallback=True)
    bits = coder(order, cuts)
    if cell.splits is None:
        held_out, guesses = order[cuts[-2] :], coder.last_guesses
    else:
        tested = cell.splits[order] == "test"
        held_out, guesses = order[tested], predict(order[~tested], order[tested]).argmax(axis=1)
    return coded_score(cell, order, cuts, bits, held_out_metrics(cell, held_out, guesses), coder if repeats else None)


def coded_score(
    cell: Cell, sent: Indices, cuts: Sequence[int], bits: Floats, held_out: HeldOut, again: Coder | None = None
) -> Score:
    blocks = [
        Block(block=index, train_rows=start, rows=end - start, bits=float(bits[start:end].sum()))
        for index, (start, end) in enumerate(pairwise([0, *cuts]))
    ]
    uniform = len(sent) * math.log2(cell.n_classes)
    first, later = blocks[0]["bits"], sum(block["bits"] for block in blocks[1:])
    counts = np.unique(cell.labels[sent], return_counts=True)[1]
    # Labels of one class would cost nothing, but no code is shorter than its first block.
    by_frequency = float(-(counts * np.log2(counts / len(sent))).sum()) or first
    own, prior = deviations(cell, sent, cuts, bits, again)
    low, high = compression_interval(uniform / (first + later), own, by_frequency)
    return Score(
        n=len(sent),
        n_classes=cell.n_classes,
        codelength=first + later,
        compression=uniform / (first + later),
        compression_low=low,
        compression_high=high,
        deviations=own,
        prior_deviations=prior,
        compression_prior=uniform / by_frequency,
        beat_prior=first + later < by_frequency * (1 - 1e-9),
        compression_nats=uniform / (first + later * math.log(2)),
        accuracy_prior=commonest_share(cell.labels if cell.splits is None else cell.labels[cell.splits == "test"]),
        blocks=blocks,
        **held_out,
    )
