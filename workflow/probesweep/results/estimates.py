"""Estimates that carry their errors through sums and differences, and the highest of many such estimates."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from probesweep.probes.probe_input import Floats
from probesweep.probes.variance import BUCKETS, LEVEL, REPEATS, Variance, variance_of_deviations

DRAWS = 1000  # of the errors, to see how far the highest of several estimates overshoots


@dataclass(frozen=True)
class Estimate:
    """An array of estimates from the rows of one task. A missing value is NaN, and so is an unknown variance."""

    value: Floats
    deviations: Floats  # has one more axis than `value`. They cancel in a difference; see probes/variance.py.
    noise: Variance  # the rest of the variance, which no two estimates share
    effective_groups: float

    @classmethod
    def unpaired(cls, value: Floats, noise: Variance) -> "Estimate":
        return cls(value, np.zeros((*value.shape, BUCKETS + REPEATS)), noise, BUCKETS)

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.deviations[index], self.noise[index], self.effective_groups)

    def __add__(self, other: "Estimate") -> "Estimate":
        groups = min(self.effective_groups, other.effective_groups)
        return Estimate(self.value + other.value, self.deviations + other.deviations, self.noise + other.noise, groups)

    def __mul__(self, factor: float) -> "Estimate":
        return replace(
            self, value=self.value * factor, deviations=self.deviations * factor, noise=self.noise.scaled(factor)
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def variance(self) -> Variance:
        return variance_of_deviations(self.deviations, self.effective_groups) + self.noise

    @property
    def tested(self) -> bool:
        """Whether there is a value, and every value has a variance."""
        present = np.isfinite(self.value)
        return bool(present.any() and np.isfinite(self.variance().value[present]).all())

    def p_values_above_zero(self, tests: int = 1) -> Floats:
        """Two-sided p-values with Bonferroni's correction for these estimates, `tests` times over.

        An estimate that is not above 0 gets 1.
        """
        corrected = tests * np.isfinite(self.value).sum() * self.variance().p_value(self.value)
        return np.where(self.value > 0, corrected.clip(max=1), 1.0)


@dataclass(frozen=True)
class Highest:
    """The highest of several estimates, which is likely to be too high because it was chosen."""

    index: tuple[int, ...]
    estimate: Estimate
    allowance: float  # for having been chosen: how much further down its interval must reach
    overshoot: float  # how much of its value is due to the choice, at a low estimate
    high: float  # the upper end of the interval for the highest true value

    @property
    def value(self) -> float:
        return float(self.estimate.value)

    @property
    def low(self) -> float:
        return self.value - float(self.estimate.variance().margin()) - self.allowance


def highest(estimates: Estimate) -> Highest:
    """The allowance is for the worst case, in which all that are not significantly lower have the same true value."""
    index = tuple(map(int, np.unravel_index(np.nanargmax(estimates.value), estimates.value.shape)))
    top = estimates[index]
    if not estimates.tested:
        return Highest(index, top, np.nan, np.nan, np.nan)
    contending = np.isfinite(estimates.value) & ((top - estimates).p_values_above_zero() >= LEVEL)
    contenders = estimates[contending]
    variance = contenders.variance()
    upper_ends = contenders.value + variance.margin()

    errors = _draws(BUCKETS + REPEATS) @ contenders.deviations.T
    if contenders.noise.value.any():
        errors += np.random.default_rng(1).standard_normal(errors.shape) * np.sqrt(contenders.noise.value)
    own = contenders.value.argmax()
    # The bootstrap underestimates the bias if the contenders are truly equal, so only the upper end relies on it.
    overshoot = float(((contenders.value + errors).max(axis=1) - (top.value + errors[:, own])).mean())

    # In units of the top's own error. A more precise contender overshoots less, and a noisier one was not chosen.
    errors /= np.sqrt(np.maximum(variance.value, variance.value[own])).clip(min=np.finfo(float).eps)
    of_highest, of_one = np.quantile([errors.max(axis=1), errors[:, own]], 1 - LEVEL / 2, axis=1)
    allowance = top.variance().margin() * (of_highest - of_one) / ndtri(1 - LEVEL / 2)
    return Highest(index, top, float(allowance), overshoot, max(float(upper_ends.max()) - overshoot, float(top.value)))


@cache
def _draws(count: int) -> Floats:
    return np.random.default_rng(0).standard_normal((DRAWS, count))


def tied_with_highest(estimates: Estimate) -> NDArray[np.bool_]:
    """Which of a row of estimates are not significantly below the highest.

    Either of any two could have come out on top, so the correction covers every ordered pair.
    """
    gaps = estimates[int(np.nanargmax(estimates.value))] - estimates
    count = int(np.isfinite(estimates.value).sum())
    pairs = max(count * (count - 1), 1)
    return np.isfinite(estimates.value) & ~(pairs * gaps.variance().p_value(gaps.value) < LEVEL)
