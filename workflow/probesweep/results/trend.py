"""Whether a curve over checkpoints moves by more than its own noise."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from probesweep.results.metrics import HELD_OUT_METRICS, is_above

Trend = Literal["single", "flat", "rises", "falls", "rises_then_falls"]

NOISE_MULTIPLE = 5
# A few turns can be small by luck, so the noise of n points is raised by this many parts in n.
SHORT_CURVE_ALLOWANCE = 6
# On a shorter curve, one high checkpoint may well be the real peak.
FEWEST_POINTS_TO_SMOOTH = 7
# The mean distance of a normal draw from the median of itself and two more, in standard deviations.
ZIGZAG_OF_UNIT_NOISE = 1 / np.sqrt(np.pi)


def running_median(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The median of each point and its neighbours. It leaves a steady rise or fall as it is."""
    padded = np.pad(values, 1, mode="edge")
    return np.asarray(np.median([padded[:-2], values, padded[2:]], axis=0))


def _even_scale(values: NDArray[np.float64], metric: str) -> NDArray[np.float64]:
    """Logarithms for a compression, whose noise grows with its size."""
    return values if metric in HELD_OUT_METRICS else np.log(np.maximum(values, np.finfo(float).tiny))


def curve_noise(values: NDArray[np.float64], seed_errors: NDArray[np.float64], metric: str) -> float:
    """A standard deviation, from the curve's turns other than its peak, or from the seeds if that is more."""
    scaled = _even_scale(values, metric)
    inner = [index for index in range(1, len(values) - 1) if index != values.argmax()]
    zigzag = np.abs(scaled - running_median(scaled))[inner].mean() if inner else 0.0
    from_turns = zigzag / ZIGZAG_OF_UNIT_NOISE * (1 + SHORT_CURVE_ALLOWANCE / len(values))
    known = np.isfinite(seed_errors)
    from_seeds = (_even_scale(values + seed_errors, metric) - scaled)[known].mean() if known.any() else 0.0
    return float(max(from_turns, from_seeds))


def trend(values: NDArray[np.float64], metric: str, chance: float, noise: float) -> Trend:
    if len(values) == 1:
        return "single"
    top = float((running_median(values) if len(values) >= FEWEST_POINTS_TO_SMOOTH else values).max())

    def stands_above(level: float) -> bool:
        # Moving about below chance is a change in the probe's calibration, not in what the model knows.
        level = float(np.fmax(level, chance))
        low, high = _even_scale(np.array([level, top]), metric)
        return is_above(metric, top, level) and bool(high - low > NOISE_MULTIPLE * noise)

    if stands_above(values[0]):
        return "rises_then_falls" if stands_above(values[-1]) else "rises"
    return "falls" if stands_above(values[-1]) else "flat"
