"""Gains over chance, on a grid of layers and checkpoints. Every claim about learning is tested on such a grid.

For a probe with a code, the gain is the bits per label that it saves over the chance code. Compression would not do:
it doubles when a code goes from 0.1 to 0.05 bits, so late polish would outweigh the first learning.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from probesweep.probes.probe_input import Floats
from probesweep.probes.variance import BUCKETS, Variance
from probesweep.results.estimates import Estimate
from probesweep.results.metrics import SMALLEST_ABSOLUTE_CHANGE, SMALLEST_RELATIVE_CHANGE
from probesweep.results.replicates import FEWEST_REPLICATES, Replicates, mean_estimate, nan_mean

Method = Literal["paired", "scatter"]
# A jump adds to a curve's scatter, so on a shorter curve even a large, clean jump would not be significant.
FEWEST_CHECKPOINTS_FOR_SCATTER = 15


@dataclass(frozen=True)
class Gains:
    estimate: Estimate  # layers x checkpoints
    replicates: Floats  # the gain of each seed or run: layers x checkpoints x replicates
    chance_bits: float | None = None  # per label; None if the gains are differences, as in accuracy or F1
    rows: float = math.inf  # the number of labels, if the gains hardly vary near chance, as bits and R² do
    method: Method = "paired"
    smallest: float = SMALLEST_ABSOLUTE_CHANGE  # the smallest clear gain, unless the gains are in bits

    @classmethod
    def in_bits(cls, compression: Replicates, chance: Replicates, classes: int, rows: float) -> "Gains":
        bits = math.log2(classes) / compression.values
        chance_bits = math.log2(classes) / chance.values
        deviations = chance.deviations * chance_bits[..., None] - compression.deviations * bits[..., None]
        saved = chance_bits - bits
        return cls(mean_estimate(saved, deviations, compression), saved, float(np.nanmean(chance_bits)), rows)

    @classmethod
    def in_score(cls, scores: Replicates, chance: float, rows: float = math.inf) -> "Gains":
        estimate = scores.estimate()
        return cls(replace(estimate, value=estimate.value - chance), scores.values - chance, rows=rows)

    @classmethod
    def from_intervals(
        cls, values: Floats, low: Floats, high: Floats, chance: Floats | float, groups: float
    ) -> "Gains":
        """For scores that have an interval but no deviations. The last axis of the arrays is a family's runs."""
        gains = values - chance
        # A probe's accuracy is measured on about half of the groups.
        unit = Variance.of(np.ones((*values.shape[:-1], 1)), max(groups / 2 - 1, 1))
        noise = unit.scaled(nan_mean(np.maximum(high - values, values - low)) / unit.quantile())
        if (runs := values.shape[-1]) > 1:
            noise += Variance.of((gains - nan_mean(gains)[..., None]) / math.sqrt(runs * (runs - 1)), runs - 1)
        return cls(Estimate.unpaired(nan_mean(gains), noise), gains)

    def __getitem__(self, index: Any) -> "Gains":
        return replace(self, estimate=self.estimate[index], replicates=self.replicates[index])

    def smallest_change(self, level: float = 0) -> float:
        """How far a gain must lie above `level` to be clearly higher, whatever its significance."""
        if self.chance_bits is None:
            return self.smallest
        return (self.chance_bits - level) * SMALLEST_RELATIVE_CHANGE / (1 + SMALLEST_RELATIVE_CHANGE)

    def largest_possible(self) -> float:
        """The gain above which the data rule out any. No correction is needed: the true best has to be missed."""
        variance = self.estimate.variance()
        # As in `compression_bounds`: a code that saves nothing hardly varies, but one with a weak signal would.
        shift = variance.quantile() ** 2 / (self.rows * math.log(2))
        return float(np.nanmax(self.estimate.value.clip(min=0) + shift + np.hypot(shift, variance.margin())))

    def with_pooled_variance(self) -> Estimate:
        """The estimates as a test for any change sees them.

        If nothing changes, seeds or runs differ as much at one checkpoint as at another. So their variance can be
        pooled over the checkpoints, as in a two-way ANOVA, where three replicates alone would give a weak test.
        """
        _, checkpoints, count = self.replicates.shape
        if count < FEWEST_REPLICATES or self.method == "scatter" or np.isnan(self.replicates).any():
            return self.estimate
        centred = self.replicates - self.replicates.mean(axis=2, keepdims=True)
        interaction = centred - centred.mean(axis=1, keepdims=True)
        freedom = (checkpoints - 1) * (count - 1)
        pooled = (interaction**2).sum(axis=(1, 2)) / freedom
        own = centred.var(axis=2, ddof=1)
        noise = self.estimate.noise.value
        # Only the part of the noise that came from the replicates is replaced.
        from_replicates = np.minimum(own / count, noise)
        rest = Variance(noise - from_replicates, self.estimate.noise.degrees_of_freedom.clip(min=count - 1))
        pooled_noise = Variance(np.where(noise > 0, pooled[:, None] / count, 0), np.full(noise.shape, float(freedom)))
        return replace(self.estimate, noise=rest + pooled_noise)

    def with_scatter_if_needed(self) -> "Gains":
        """With too few seeds, the variance from training the probe is estimated from each long curve's roughness.

        The sampling variance still comes from the deviations. Neighbours share it, so roughness misses it.
        """
        values = self.estimate.value
        layers, checkpoints = values.shape
        has_sampling_variance = np.isfinite(self.estimate.deviations[..., :BUCKETS]).all()
        if self.estimate.tested or checkpoints < FEWEST_CHECKPOINTS_FOR_SCATTER or not has_sampling_variance:
            return self
        roughness = scatter(values)
        noise = roughness[np.repeat(np.arange(layers)[:, None], checkpoints, axis=1)]
        # A running median of three, so that one failed fit does not count as a change.
        neighbours = (np.arange(checkpoints)[:, None] + [-1, 0, 1]).clip(0, checkpoints - 1)
        middle = values[:, neighbours].argsort(axis=2)[..., 1]
        medians = np.arange(layers)[:, None], neighbours[np.arange(checkpoints), middle]
        return replace(self, estimate=replace(self.estimate, noise=noise), method="scatter")[medians]


def scatter(values: Floats) -> Variance:
    """A point's variance around the curve on the last axis, from second differences (Gasser and others 1986)."""
    differences = np.diff(values, 2)
    # Neighbouring differences correlate by -2/3 and 1/6, so each is worth 18/35 of an independent one.
    count = differences.shape[-1]
    return Variance.of(differences / math.sqrt(6 * count), count * 18 / 35)
