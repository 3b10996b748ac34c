"""From deviations to standard errors and 95% intervals, on the scale of the log compression."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from probesweep.probes.cell import Floats
from probesweep.probes.deviations import BUCKETS, REPEATS

LEVEL = 0.05  # of every test, and what every interval leaves out


@dataclass(frozen=True)
class Variance:
    """An estimated variance and its degrees of freedom. NaN means that it cannot be estimated."""

    value: Floats
    freedom: Floats

    @classmethod
    def of(cls, deviations: Floats) -> "Variance":
        """Along the last axis. A bucket without groups tells nothing."""
        return cls((deviations**2).sum(axis=-1), (np.count_nonzero(deviations, axis=-1) - 1).clip(min=1))

    def __add__(self, other: "Variance") -> "Variance":
        """Satterthwaite's degrees of freedom."""
        total = self.value + other.value
        doubt = self.value**2 / self.freedom + other.value**2 / other.freedom
        return Variance(total, np.divide(total**2, doubt, out=np.ones_like(total), where=doubt > 0))

    def quantile(self) -> Floats:
        return np.asarray(-stdtrit(self.freedom, LEVEL / 2))

    def margin(self) -> Floats:
        """Half the width of Student's interval."""
        return self.quantile() * np.sqrt(self.value)

    def p_value(self, estimate: Floats) -> Floats:
        """Two-sided, against a true value of 0."""
        return np.asarray(
            2 * stdtr(self.freedom, -np.abs(estimate) / np.sqrt(self.value).clip(min=np.finfo(float).eps))
        )


def own_variance(deviations: Floats) -> Variance:
    """Of cells whose deviations hold the luck of training too."""
    return Variance.of(deviations[..., :BUCKETS]) + Variance.of(deviations[..., BUCKETS : BUCKETS + REPEATS])


def compression_bounds(compression: Floats, variance: Variance, chance_bits: Floats) -> tuple[Floats, Floats]:
    """`chance_bits` is the codelength of the label frequencies.

    A code that saves nothing hardly varies, and so would rule out a weak signal that it missed by bad luck. The upper
    end therefore takes the variance that would hold there, as Wilson's interval does: near chance, a saving is a log
    likelihood ratio, whose variance in nats is twice its mean.
    """
    margin, shift = variance.margin(), variance.quantile() ** 2 / (chance_bits * math.log(2))
    return compression * np.exp(-margin), compression * np.exp(shift + np.hypot(shift, margin))


def compression_interval(
    compression: float, deviations: list[float], chance_bits: float
) -> tuple[float, float] | tuple[None, None]:
    """Of one cell with one seed, if its opening was repeated."""
    if len(deviations) == BUCKETS:
        return None, None
    low, high = compression_bounds(np.array(compression), own_variance(np.array(deviations)), np.array(chance_bits))
    return float(low), float(high)
