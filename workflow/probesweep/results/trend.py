"""Whether a curve over checkpoints rises or falls by more than its noise, and when."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.ndimage import median_filter

from probesweep.probes.cell import Floats
from probesweep.probes.interval import LEVEL, Variance
from probesweep.results.metrics import HELD_OUT_METRICS, is_above
from probesweep.results.replicates import Replicates, log_ratio

Trend = Literal["single", "untested", "flat", "rises", "falls", "rises_then_falls"]
Method = Literal["paired", "scatter"]


@dataclass(frozen=True)
class Onset:
    """Places on the curve: it is surely short of half its gain up to `after`, and surely past that from `by`."""

    at: int
    after: int
    by: int
    peak: int


def scatter(values: Floats) -> Variance:
    """Of one point, from second differences (Gasser, Sroka and Jennen-Steinmetz 1986)."""
    if len(values) < 3:
        return Variance(np.asarray(math.nan), np.asarray(math.nan))
    bends = np.diff(values, 2)
    # Neighbouring differences correlate by -2/3 and 1/6, so each is worth 18/35 of an independent one.
    return Variance(np.asarray((bends**2).mean() / 6), np.asarray(len(bends) * 18 / 35))


class Curve:
    """Each point is tested against an end of the curve by Student's t, with Bonferroni's correction.

    The variance comes from the points' deviations, paired. Where they have none, it comes from `noise`, or else from
    the scatter of the curve itself. `curves` is how many are tested together.
    """

    def __init__(
        self, points: Replicates, metric: str, chance: float, curves: int = 1, noise: Variance | None = None
    ) -> None:
        self.points, self.values, self.metric, self.chance = points, points.mean, metric, chance
        self.tests = curves * (len(self.values) - 1)
        self._own = points.variance().value
        self._scatter = noise or scatter(np.log(self.values))
        self.method: Method | None = None
        if self.tests and np.isfinite(self._own).all():
            self.method = "paired"
        elif self.tests and (noise or self._would_show_a_jump()):
            self.method = "scatter"

    def _would_show_a_jump(self) -> bool:
        """A jump adds to the scatter, so on a short curve none is significant, however great and clean."""
        jump = scatter((np.arange(len(self.values)) >= len(self.values) // 2).astype(float))
        return bool(self.tests * Variance(2 * jump.value, jump.freedom).p_value(np.asarray(1.0)) < LEVEL)

    @property
    def noise(self) -> float:
        """A point's standard deviation; for a compression, that of its logarithm."""
        relative = math.sqrt(self._own.mean() if self.method == "paired" else self._scatter.value)
        return relative * self.values.mean() if self.metric in HELD_OUT_METRICS else relative

    def _against(self, level: Replicates, spread: Variance | None = None) -> tuple[Floats, Variance]:
        if self.method == "paired":
            return log_ratio(self.points, level, spread)
        # One stray point is no movement, and has no interval that would say so.
        steady = median_filter(self.values, 3, mode="nearest")
        return np.log(steady / level.mean), Variance(2 * self._scatter.value, self._scatter.freedom)

    def _clearly_above(self, values: Floats, end: int) -> list[bool]:
        # Moving about below chance is a change in the probe's calibration, not in what the model knows.
        return [is_above(self.metric, value, np.fmax(values[end], self.chance)) for value in values]

    def p_value(self, end: int = 0) -> float:
        """That no point lies above the first, or the last. Only points that are clearly above it and chance count."""
        if self.method is None:
            return math.nan
        change, variance = self._against(self.points[end], self.points.spread_of_a_change())
        # One lucky seed, or one run, does not speak for the others.
        typical = np.nanmedian(self.points.values, axis=-1)
        counted = (change > 0) & self._clearly_above(self.values, end) & self._clearly_above(typical, end)
        return float(np.nanmin(self.tests * variance.p_value(change), where=counted, initial=1))

    def trend(self, shown: Floats) -> Trend:
        """`shown` is the curve that is described, which must move clearly too."""
        if len(shown) == 1:
            return "single"
        rises, falls = (any(self._clearly_above(shown, end)) for end in (0, -1))
        if self.method is None:
            return "untested" if rises or falls else "flat"
        falls = falls and self.p_value(-1) < LEVEL
        if rises and self.p_value() < LEVEL:
            return "rises_then_falls" if falls else "rises"
        return "falls" if falls else "flat"

    def onset(self) -> Onset | None:
        """The first point half way from the start, or chance, to the peak. Inverting that test gives its interval."""
        if not self.p_value() < LEVEL:
            return None
        peak = int(self.values.argmax())
        start = self.points[0]
        if self.values[0] < self.chance:
            start = replace(start, values=np.full_like(start.values, self.chance))
        # The peak may be the luckiest point of a plateau, whose mean then sets a lower mark.
        change, variance = self._against(self.points[peak])
        plateau = (change >= -variance.margin()) | (np.arange(len(self.values)) == peak)
        lower, upper = (_half_way(start, top) for top in (self.points[plateau].averaged(), self.points[peak]))
        at = int((self.values >= min(float(upper.mean), self.values[peak])).argmax())

        change, variance = self._against(lower)
        short = (change < -variance.margin())[1:at]
        change, variance = self._against(upper)
        past = (change > variance.margin())[at:peak]
        return Onset(at, int(short.cumprod().sum()), peak - int(past[::-1].cumprod().sum()), peak)


def _half_way(start: Replicates, top: Replicates) -> Replicates:
    """A replicate that lacks either end has no such mark."""
    total = start.values + top.values
    weighted = sum(end.deviations * end.values[:, None] for end in (start, top))
    return replace(top, values=total / 2, deviations=np.asarray(weighted / total[:, None]))
