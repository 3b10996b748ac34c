"""The variance and 95% confidence interval of a compression, on the log scale.

Each cell stores a few "deviations", whose squares add up to the variance of its log codelength:

- BUCKETS of them measure the sampling variance. The task's groups are divided into buckets, and a deviation is how
  many more bits a bucket's rows cost than average rows.
- REPEATS more, if the probe has them, measure the variance from training the probe, which is largest in the first
  blocks. Those blocks are coded again with different rows, and a deviation is how far one repeat is from the mean.

A deviation comes from the same rows in every cell of a task. So the squared differences between two cells' deviations
add up to the variance of their log ratio, which is what a paired comparison needs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import stdtr, stdtrit

from probesweep.probes.probe_input import Floats, Indices, ProbeInput

# Takes an order of the rows and the ends of its blocks. Returns the bits of each row up to the last end.
Coder = Callable[[Indices, Sequence[int]], Floats]

LEVEL = 0.05  # the significance level of every test and interval
BUCKETS = 32
REPEATS = 8  # including the original coding
# The blocks that are repeated are those that end within both limits. The share is an eighth of the rows, with room to
# finish a group. The number of rows keeps the repeats cheap.
REPEATED_SHARE = 1 / 6
REPEATED_ROWS = 300


def deviations(
    data: ProbeInput, order: Indices, cuts: Sequence[int], bits: Floats, coder: Coder | None = None
) -> tuple[list[float], list[float]]:
    """The deviations of the probe's code and of the label frequencies' code, each relative to its own codelength.

    `bits` has the cost of each row of `order`, and `cuts` the ends of the blocks. The repeats need `coder`.
    """
    counts = np.bincount(data.labels[order], minlength=data.n_classes)
    prior_bits = np.log2(len(order) / counts.clip(min=1))[data.labels]
    # In this array and those derived from it, the first axis is the code: the probe's, and the label frequencies'.
    costs = np.stack([bits, prior_bits[order]])
    if coder is None:
        in_bits = _bucket_deviations(data.groups, order, [0, *cuts], costs)
    else:
        limit = min(REPEATED_SHARE * len(order), REPEATED_ROWS)
        repeated_cuts = [cut for cut in cuts if cut <= limit]
        other_edges = [0, *cuts][len(repeated_cuts) :]
        by_bucket = _bucket_deviations(data.groups, order, other_edges, costs)
        by_repeat = _repeat_deviations(data.groups, order, repeated_cuts, bits, prior_bits, coder)
        in_bits = np.hstack([by_bucket, by_repeat])
    # If all labels are of one class, the frequencies' code has length 0.
    codelengths = costs.sum(axis=1, keepdims=True).clip(min=1)
    # Single precision halves the space that they take in the store.
    of_probe, of_prior = (in_bits / codelengths).astype(np.float32).tolist()
    return of_probe, of_prior


def _bucket_deviations(groups: Indices, order: Indices, edges: Sequence[int], costs: Floats) -> Floats:
    """For each code and bucket, the bits by which the rows between `edges` exceed the mean of their block."""
    # The buckets are the same for every seed and probe, and random so that they follow no pattern in the task's rows.
    bucket_of_group = np.random.default_rng(BUCKETS).integers(BUCKETS, size=groups.max() + 1)
    buckets = bucket_of_group[groups[order]]
    sums = np.zeros((len(costs), BUCKETS))
    for start, end in pairwise(edges):
        block = costs[:, start:end]
        n_groups = len(np.unique(groups[order[start:end]]))
        # Bessel's correction, here for the block's mean and below for the buckets' mean.
        residuals = (block - block.mean(axis=1, keepdims=True)) * np.sqrt(n_groups / max(n_groups - 1, 1))
        sums += [np.bincount(buckets[start:end], row, BUCKETS) for row in residuals]
    return sums * math.sqrt(BUCKETS / (BUCKETS - 1))


def _repeat_deviations(
    groups: Indices, order: Indices, cuts: Sequence[int], bits: Floats, prior_bits: Floats, coder: Coder
) -> Floats:
    """For each code and repeat, the bits by which the first blocks, which end at `cuts`, exceed the repeats' mean.

    The repeats start at evenly spaced groups of `order`, and have as many groups in each block as the original.
    """
    if not cuts:
        return np.zeros((2, REPEATS))
    group_starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    groups_before_cut = np.searchsorted(group_starts, cuts)
    # A repeat that starts near the end of the order wraps around to its start.
    wrapped_starts = np.concatenate([group_starts, group_starts + len(order)])

    block_bits = np.zeros((2, REPEATS, len(cuts)))
    block_rows = np.zeros((REPEATS, len(cuts)))
    for repeat in range(REPEATS):
        first_group = repeat * len(group_starts) // REPEATS
        offset = wrapped_starts[first_group]
        ends = (wrapped_starts[first_group + groups_before_cut] - offset).tolist()
        rows = np.roll(order, -offset)[: ends[-1]]
        probe_bits = bits[: len(rows)] if repeat == 0 else coder(rows, ends)
        block_bits[:, repeat] = np.add.reduceat(np.stack([probe_bits, prior_bits[rows]]), [0, *ends[:-1]], axis=1)
        block_rows[repeat] = np.diff([0, *ends])
    # Groups differ in size, so a repeat is compared with the average cost of as many rows as it has.
    expected = block_rows * block_bits.sum(axis=1, keepdims=True) / block_rows.sum(axis=0)
    return np.asarray((block_bits - expected).sum(axis=2) / np.sqrt(REPEATS - 1))


@dataclass(frozen=True)
class Variance:
    """An estimated variance. NaN means that it cannot be estimated."""

    value: Floats
    degrees_of_freedom: Floats

    @classmethod
    def of(cls, deviations: Floats) -> "Variance":
        """From deviations along the last axis. An empty bucket has a deviation of 0, and adds no degree of freedom."""
        return cls((deviations**2).sum(axis=-1), (np.count_nonzero(deviations, axis=-1) - 1).clip(min=1))

    def __add__(self, other: "Variance") -> "Variance":
        """The variance of a sum of independent terms, with the Welch-Satterthwaite degrees of freedom."""
        total = self.value + other.value
        denominator = self.value**2 / self.degrees_of_freedom + other.value**2 / other.degrees_of_freedom
        return Variance(total, np.divide(total**2, denominator, out=np.ones_like(total), where=denominator > 0))

    def quantile(self) -> Floats:
        """The critical value of Student's t, two-sided."""
        return np.asarray(-stdtrit(self.degrees_of_freedom, LEVEL / 2))

    def margin(self) -> Floats:
        """Half the width of Student's interval."""
        return self.quantile() * np.sqrt(self.value)

    def p_value(self, estimate: Floats) -> Floats:
        """A two-sided t-test of whether the true value is 0."""
        standard_error = np.sqrt(self.value).clip(min=np.finfo(float).eps)
        return np.asarray(2 * stdtr(self.degrees_of_freedom, -np.abs(estimate) / standard_error))


def variance_with_repeats(deviations: Floats) -> Variance:
    """The sampling variance plus the variance from training the probe, for cells whose deviations include repeats."""
    return Variance.of(deviations[..., :BUCKETS]) + Variance.of(deviations[..., BUCKETS : BUCKETS + REPEATS])


def compression_bounds(compression: Floats, variance: Variance, chance_bits: Floats) -> tuple[Floats, Floats]:
    """The ends of the confidence interval. `chance_bits` is the codelength under the label frequencies.

    A code that saves nothing has almost no variance, so a symmetric interval would rule out a weak signal that the
    probe happened to miss. As in Wilson's interval, the upper end therefore uses the variance that would hold at that
    end. Near chance the saving is a log likelihood ratio, whose variance in nats is twice its mean.
    """
    margin = variance.margin()
    shift = variance.quantile() ** 2 / (chance_bits * math.log(2))
    return compression * np.exp(-margin), compression * np.exp(shift + np.hypot(shift, margin))


def compression_interval(
    compression: float, deviations: list[float], chance_bits: float
) -> tuple[float, float] | tuple[None, None]:
    """The confidence interval of one cell with one seed. There is none unless the deviations include repeats."""
    if len(deviations) == BUCKETS:
        return None, None
    variance = variance_with_repeats(np.array(deviations))
    low, high = compression_bounds(np.array(compression), variance, np.array(chance_bits))
    return float(low), float(high)
