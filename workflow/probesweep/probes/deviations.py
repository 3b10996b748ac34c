"""How a codelength would vary with other groups in another order, as a few numbers that are alike in every cell.

Their squares add up to the variance of the log codelength. The same rows stand behind each of them in every cell of a
task, so the squared differences of two cells' deviations add up to the variance of their log ratio.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from probesweep.probes.cell import Cell, Floats, Indices

# From an order of the rows and its cuts, to the bits of each row up to the last cut.
Code = Callable[[Indices, Sequence[int]], Floats]

BUCKETS = 32
REPEATS = 8
# The opening ends at the last cut within both: an eighth of the rows, with room to finish a group, and few to be cheap.
OPENING_SHARE, OPENING_ROWS = 1 / 6, 300


def deviations(
    cell: Cell, order: Indices, cuts: Sequence[int], bits: Floats, code: Code | None = None
) -> tuple[list[float], list[float]]:
    """Those of the probe's code, and those of the label frequencies. Each is relative to its own codelength.

    BUCKETS of them hold the luck of the rows that were coded. That leaves out the luck of training, which is greatest
    in the opening blocks. With `code` the opening is sent again on other rows, which gives REPEATS more.
    """
    counts = np.bincount(cell.labels[order], minlength=cell.n_classes)
    by_frequency = np.log2(len(order) / counts.clip(min=1))[cell.labels]
    opening = [cut for cut in cuts if code and cut <= min(OPENING_SHARE * len(order), OPENING_ROWS)]
    costs = np.stack([bits, by_frequency[order]])
    parts = [_by_bucket(cell.groups, order, [0, *cuts][len(opening) :], costs)]
    if code:
        repeats = np.zeros((2, REPEATS, len(opening)))
        sizes = np.zeros(repeats.shape[1:])
        for repeat, (rows, ends) in enumerate(_openings(cell.groups, order, opening)):
            own = np.stack([code(rows, ends) if repeat else bits[: len(rows)], by_frequency[rows]])
            repeats[:, repeat] = np.add.reduceat(own, [0, *ends[:-1]], axis=1)
            sizes[repeat] = np.diff([0, *ends])
        # Groups differ in size, so each repeat is set against what its own number of rows costs on average.
        expected = sizes * repeats.sum(axis=1, keepdims=True) / sizes.sum(axis=0)
        parts.append((repeats - expected).sum(axis=2) / np.sqrt(REPEATS - 1))
    # Single precision halves their space. Labels of one class cost the frequencies nothing.
    own, prior = (np.hstack(parts) / costs.sum(axis=1, keepdims=True).clip(min=1)).astype(np.float32).tolist()
    return own, prior


def _by_bucket(groups: Indices, order: Indices, edges: Sequence[int], costs: Floats) -> Floats:
    """What the rows between the edges cost beyond the mean of their block, summed over each bucket of groups."""
    # The same for every seed and probe, and out of step with any pattern in the task's rows.
    buckets = np.random.default_rng(BUCKETS).integers(BUCKETS, size=groups.max() + 1)[groups[order]]
    sums = np.zeros((len(costs), BUCKETS))
    for start, end in pairwise(edges):
        block, count = costs[:, start:end], len(np.unique(groups[order[start:end]]))
        # Bessel's correction, for the block's mean here and for the buckets' below.
        residuals = (block - block.mean(axis=1, keepdims=True)) * np.sqrt(count / max(count - 1, 1))
        sums += [np.bincount(buckets[start:end], row, BUCKETS) for row in residuals]
    return sums * math.sqrt(BUCKETS / (BUCKETS - 1))


def _openings(groups: Indices, order: Indices, cuts: Sequence[int]) -> list[tuple[Indices, list[int]]]:
    """The rows and cuts of openings that start at even distances along the order, with as many groups in each block."""
    if not cuts:
        return []
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    counts = np.searchsorted(starts, cuts)
    around = np.concatenate([starts, starts + len(order)])
    openings = []
    for first in np.arange(REPEATS) * len(starts) // REPEATS:
        ends = around[first + counts] - around[first]
        openings.append((np.roll(order, -around[first])[: ends[-1]], ends.tolist()))
    return openings
