"""The variance and 95% confidence interval of a compression, on the log scale.

Each cell stores a few "deviations", whose squares add up to the variance of its log codelength:

- BUCKETS of them measure the sampling variance. The task's groups are divided into buckets, and a deviation is how
  many more bits a bucket's rows cost than average rows.
- REPEATS more, if the probe has them, measure the variance from training the probe, which is largest in the first
  blocks. Those blocks are coded again with different rows, and a deviation is how far one repeat is from the mean.

A cross-validated probe has no code, and stores the deviations of its log weighted F1 in the same form. A
regression stores those of R² itself, which has no logarithm where it is negative.

A deviation comes from the same rows in every cell of a task. So the squared differences between two cells' deviations
add up to the variance of their log ratio, which is what a paired comparison needs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from probesweep.probes.chance_code import ChanceCode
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
# The later blocks' probes also vary with their training rows, but coding those blocks again would take too long. In
# simulations, that variation widens the spread of the codelength by up to this factor.
LATER_TRAINING_FACTOR = 1.15
# With fewer effective groups than this, the 95% intervals of simulated tasks can cover less than 90%.
FEWEST_EFFECTIVE_GROUPS = 20


def effective_count(sizes: Indices) -> float:
    """The number of equal groups whose mean would be as precise as that of groups of these sizes (Kish 1965)."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def excess_by_group(values: Floats, groups: Indices, count: int = 0) -> Floats:
    """By how much each group's values exceed the mean of all. The squares add up to the variance of the total.

    A large group pulls the mean toward itself, which hides part of its excess. Dividing by the root of the other
    groups' share corrects that.
    """
    other_rows = len(values) - np.bincount(groups, minlength=count)
    return np.asarray(
        np.bincount(groups, values - values.mean(), count) * np.sqrt(len(values) / other_rows.clip(min=1))
    )


def buckets_of(groups: Indices) -> Indices:
    """Each row's bucket. It is the same for every seed and probe, and follows no pattern in the task's rows."""
    bucket_of_group = np.random.default_rng(BUCKETS).permutation(groups.max() + 1) % BUCKETS
    return np.asarray(bucket_of_group[groups])


def deviations(
    data: ProbeInput, order: Indices, cuts: Sequence[int], bits: Floats, chance: ChanceCode, coder: Coder | None = None
) -> tuple[list[float], list[float]]:
    """The deviations of the probe's code and of the chance code, each relative to its own codelength.

    `bits` has the cost of each row of `order`, and `cuts` the ends of the blocks. The repeats need `coder`.
    """

    def chance_coder(rows: Indices, _: Sequence[int]) -> Floats:
        return chance.bits(data.labels[rows])

    first_cuts = [cut for cut in cuts if cut <= min(REPEATED_SHARE * len(order), REPEATED_ROWS)]
    later = slice(max(first_cuts, default=0), None)
    buckets = buckets_of(data.groups)[order]

    def of_code(bits: Floats, repeat_with: Coder | None) -> list[float]:
        in_bits = _bucket_deviations(buckets[later], bits[later])
        if repeat_with:
            in_bits = np.append(in_bits, _repeat_deviations(data.groups, order, first_cuts, bits, repeat_with))
        # Single precision halves the space that they take in the store.
        relative: list[float] = (in_bits / bits.sum()).astype(np.float32).tolist()
        return relative

    return of_code(bits, coder), of_code(chance_coder(order, cuts), chance_coder if coder else None)


def _bucket_deviations(buckets: Indices, bits: Floats) -> Floats:
    """For each bucket, the bits by which its rows exceed the mean of all rows."""
    return LATER_TRAINING_FACTOR * excess_by_group(bits, buckets, BUCKETS)


def _repeat_deviations(groups: Indices, order: Indices, cuts: Sequence[int], bits: Floats, coder: Coder) -> Floats:
    """For each repeat, the bits by which the first blocks, which end at `cuts`, exceed the repeats' mean.

    The repeats start at evenly spaced groups of `order`, and have as many groups in each block as the original.
    """
    if not cuts:
        return np.zeros(REPEATS)
    group_starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    groups_before_cut = np.searchsorted(group_starts, cuts)
    # A repeat that starts near the end of the order wraps around to its start.
    wrapped_starts = np.concatenate([group_starts, group_starts + len(order)])

    block_bits = np.zeros((REPEATS, len(cuts)))
    block_rows = np.zeros((REPEATS, len(cuts)))
    for repeat in range(REPEATS):
        first_group = repeat * len(group_starts) // REPEATS
        offset = wrapped_starts[first_group]
        ends = (wrapped_starts[first_group + groups_before_cut] - offset).tolist()
        rows = np.roll(order, -offset)[: ends[-1]]
        repeat_bits = bits[: len(rows)] if repeat == 0 else coder(rows, ends)
        block_bits[repeat] = np.add.reduceat(repeat_bits, [0, *ends[:-1]])
        block_rows[repeat] = np.diff([0, *ends])
    # Groups differ in size, so a repeat is compared with the average cost of as many rows as it has.
    expected = block_rows * block_bits.sum(axis=0) / block_rows.sum(axis=0)
    return np.asarray((block_bits - expected).sum(axis=1) / np.sqrt(REPEATS - 1))


@dataclass(frozen=True)
class Variance:
    """An estimated variance. NaN means that it cannot be estimated."""

    value: Floats
    degrees_of_freedom: Floats

    @classmethod
    def of(cls, deviations: Floats, degrees_of_freedom: Floats | float) -> "Variance":
        """From deviations along the last axis."""
        value = np.asarray((deviations**2).sum(axis=-1))
        return cls(value, np.broadcast_to(degrees_of_freedom, value.shape))

    def __getitem__(self, index: Any) -> "Variance":
        return Variance(self.value[index], self.degrees_of_freedom[index])

    def scaled(self, factor: Floats | float) -> "Variance":
        """The variance of the estimate times `factor`."""
        return Variance(self.value * np.square(factor), self.degrees_of_freedom)

    def __add__(self, other: "Variance") -> "Variance":
        """The variance of a sum of independent terms, with the Welch-Satterthwaite degrees of freedom."""
        total = self.value + other.value
        denominator = self.value**2 / self.degrees_of_freedom + other.value**2 / other.degrees_of_freedom
        return Variance(total, np.divide(total**2, denominator, out=np.ones_like(total), where=denominator > 0))

    def quantile(self, tests: int = 1) -> Floats:
        """The critical value of Student's t, two-sided, with Bonferroni's correction for `tests`."""
        return np.asarray(-stdtrit(self.degrees_of_freedom, LEVEL / 2 / tests))

    def margin(self, tests: int = 1) -> Floats:
        """Half the width of Student's interval."""
        return self.quantile(tests) * np.sqrt(self.value)

    def p_value(self, estimate: Floats) -> Floats:
        """A two-sided t-test of whether the true value is 0."""
        standard_error = np.sqrt(self.value).clip(min=np.finfo(float).eps)
        return np.asarray(2 * stdtr(self.degrees_of_freedom, -np.abs(estimate) / standard_error))

    def confidence_above_zero(self, estimate: Floats) -> Floats:
        """One minus the one-sided p-value for the null hypothesis that the true value is at most 0."""
        tail = self.p_value(estimate) / 2
        return np.where(estimate > 0, 1 - tail, tail)


def variance_of_deviations(deviations: Floats, effective_groups: float) -> Variance:
    """The sampling variance plus the variance from training the probe, from BUCKETS + REPEATS deviations."""
    sampling = Variance.of(deviations[..., :BUCKETS], np.clip(effective_groups, 2, BUCKETS) - 1)
    return sampling + Variance.of(deviations[..., BUCKETS:], REPEATS - 1)


def compression_bounds(compression: Floats, variance: Variance, chance_bits: Floats) -> tuple[Floats, Floats]:
    """The ends of the confidence interval. `chance_bits` is the length of the chance code.

    A code that saves nothing has almost no variance, so a symmetric interval would rule out a weak signal that the
    probe happened to miss. As in Wilson's interval, the upper end therefore uses the variance that would hold at that
    end. Near chance the saving is a log likelihood ratio, whose variance in nats is twice its mean.
    """
    margin = variance.margin()
    shift = variance.quantile() ** 2 / (chance_bits * math.log(2))
    return compression * np.exp(-margin), compression * np.exp(shift + np.hypot(shift, margin))


def compression_interval(
    compression: float, deviations: list[float], effective_groups: float, chance_bits: float
) -> tuple[float, float] | tuple[None, None]:
    """The confidence interval of one cell with one seed. There is none unless the deviations include repeats."""
    if len(deviations) == BUCKETS:
        return None, None
    variance = variance_of_deviations(np.array(deviations), effective_groups)
    low, high = compression_bounds(np.array(compression), variance, np.array(chance_bits))
    return float(low), float(high)
