"""Whether a curve over checkpoints rises or falls by more than its noise, and when."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from probesweep.probes.probe_input import Floats
from probesweep.probes.variance import LEVEL, Variance
from probesweep.results.metrics import METRICS
from probesweep.results.replicates import Replicates, log_ratio

Trend = Literal["single", "untested", "flat", "rises", "falls", "rises_then_falls"]
Method = Literal["paired", "scatter"]


@dataclass(frozen=True)
class Onset:
    """Indices of checkpoints. The curve reaches half of its gain `at` one, with an interval from `low` to `high`."""

    at: int
    low: int  # up to here, the curve is significantly below half of its gain
    high: int  # from here to the peak, it is significantly above
    peak: int


def scatter(values: Floats) -> Variance:
    """A point's variance around the curve, from second differences (Gasser, Sroka and Jennen-Steinmetz 1986)."""
    if len(values) < 3:
        return Variance(np.asarray(math.nan), np.asarray(math.nan))
    differences = np.diff(values, 2)
    # Neighbouring differences correlate by -2/3 and 1/6, so each is worth 18/35 of an independent one.
    return Variance(np.asarray((differences**2).mean() / 6), np.asarray(len(differences) * 18 / 35))


class LearningCurve:
    """A score over checkpoints. Each point is tested against an end of the curve, by a t-test.

    The variance comes from the points' paired deviations. Where they have none, it comes from `noise`, or else from
    the scatter of the curve itself. Bonferroni's correction covers the points of all `curves` that are tested together.
    """

    def __init__(
        self, points: Replicates, metric: str, chance: float, curves: int = 1, noise: Variance | None = None
    ) -> None:
        self.points = points
        self.values = points.mean
        self.metric = METRICS[metric]
        self.chance = chance
        self.tests = curves * (len(self.values) - 1)
        self._point_variances = points.variance().value
        self._scatter = noise or scatter(np.log(self.values))
        self.method: Method | None = None
        if self.tests and np.isfinite(self._point_variances).all():
            self.method = "paired"
        elif self.tests and (noise or self._can_detect_a_jump()):
            self.method = "scatter"

    def _can_detect_a_jump(self) -> bool:
        """A jump adds to the scatter, so on a short curve even a large, clean jump is not significant."""
        jump = scatter((np.arange(len(self.values)) >= len(self.values) // 2).astype(float))
        return bool(self.tests * Variance(2 * jump.value, jump.degrees_of_freedom).p_value(np.asarray(1.0)) < LEVEL)

    @property
    def noise(self) -> float:
        """The standard deviation of a point; for a compression, that of its logarithm."""
        relative = math.sqrt(self._point_variances.mean() if self.method == "paired" else self._scatter.value)
        return relative if self.metric.from_code else relative * self.values.mean()

    def _log_ratios_to(self, level: Replicates, between: Variance | None = None) -> tuple[Floats, Variance]:
        if self.method == "paired":
            return log_ratio(self.points, level, between)
        # Without intervals, only a median filter keeps a single outlier from counting as a change.
        smoothed = median_filter(self.values, 3, mode="nearest")
        return np.log(smoothed / level.mean), Variance(2 * self._scatter.value, self._scatter.degrees_of_freedom)

    def _clearly_above(self, values: Floats, end: int) -> list[bool]:
        # A change below chance reflects the probe's calibration, and not what the model encodes.
        return [self.metric.clearly_better(value, np.fmax(values[end], self.chance)) for value in values]

    def p_value(self, end: int = 0) -> float:
        """For the null hypothesis that no point is clearly above both chance and the point at index `end`."""
        if self.method is None:
            return math.nan
        change, variance = self._log_ratios_to(self.points[end], self.points.variance_of_a_change())
        # The median must rise too, so that one outlying seed or run is not enough.
        medians = np.nanmedian(self.points.values, axis=-1)
        counted = (change > 0) & self._clearly_above(self.values, end) & self._clearly_above(medians, end)
        return float(np.nanmin(self.tests * variance.p_value(change), where=counted, initial=1))

    def trend(self, shown: Floats) -> Trend:
        """The shape of the curve. `shown` holds the values that the summary reports, which must change clearly too."""
        if len(shown) == 1:
            return "single"
        rises = any(self._clearly_above(shown, 0))
        falls = any(self._clearly_above(shown, -1))
        if self.method is None:
            return "untested" if rises or falls else "flat"
        falls = falls and self.p_value(-1) < LEVEL
        if rises and self.p_value() < LEVEL:
            return "rises_then_falls" if falls else "rises"
        return "falls" if falls else "flat"

    def onset(self) -> Onset | None:
        """The first point half way from the start (or chance) to the peak. The interval comes from inverting a test."""
        if not self.p_value() < LEVEL:
            return None
        peak = int(self.values.argmax())
        start = self.points[0]
        if self.values[0] < self.chance:
            start = replace(start, values=np.full_like(start.values, self.chance))
        # The peak may be only the noisiest point of a plateau, so the plateau's mean sets a lower threshold.
        change, variance = self._log_ratios_to(self.points[peak])
        plateau = (change >= -variance.margin()) | (np.arange(len(self.values)) == peak)
        lower = _half_way(start, self.points[plateau].averaged())
        upper = _half_way(start, self.points[peak])
        at = int((self.values >= min(float(upper.mean), self.values[peak])).argmax())

        change, variance = self._log_ratios_to(lower)
        below = (change < -variance.margin())[1:at]
        change, variance = self._log_ratios_to(upper)
        above = (change > variance.margin())[at:peak]
        return Onset(at, _leading_count(below), peak - _leading_count(above[::-1]), peak)


def _leading_count(flags: NDArray[np.bool_]) -> int:
    """How many flags are true before the first false one."""
    return int(flags.cumprod().sum())


def _half_way(start: Replicates, top: Replicates) -> Replicates:
    """The mean of two points. It is NaN for a replicate that lacks either."""
    total = start.values + top.values
    weighted = sum(end.deviations * end.values[:, None] for end in (start, top))
    return replace(top, values=total / 2, deviations=np.asarray(weighted / total[:, None]))
