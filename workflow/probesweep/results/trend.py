"""Whether a curve over checkpoints moves by more than its own noise."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from probesweep.results.metrics import smallest_change

Trend = Literal["single", "flat", "rises", "falls", "rises_then_falls"]

NOISE_MULTIPLE = 5
# On a shorter curve, one high checkpoint may well be the real peak.
FEWEST_POINTS_TO_SMOOTH = 7
# The mean distance of a normal draw from the median of itself and two more, in standard deviations.
ZIGZAG_OF_UNIT_NOISE = 1 / np.sqrt(np.pi)


def running_median(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The median of each point and its neighbours. It leaves a steady rise or fall as it is."""
    padded = np.pad(values, 1, mode="edge")
    return np.asarray(np.median([padded[:-2], values, padded[2:]], axis=0))


def zigzag_noise(values: NDArray[np.float64]) -> float:
    """A standard deviation, from the curve's turns other than the one at its peak."""
    inner = [index for index in range(1, len(values) - 1) if index != values.argmax()]
    turns = np.abs(values - running_median(values))[inner]
    return float(turns.mean() / ZIGZAG_OF_UNIT_NOISE) if inner else 0.0


def trend(values: NDArray[np.float64], metric: str, chance: float, noise: float) -> Trend:
    if len(values) == 1:
        return "single"
    top = (running_median(values) if len(values) >= FEWEST_POINTS_TO_SMOOTH else values).max()

    def stands_above(level: float) -> bool:
        # Moving about below chance is a change in the probe's calibration, not in what the model knows.
        level = float(np.fmax(level, chance))
        return bool(top - level > max(smallest_change(metric, level), NOISE_MULTIPLE * noise))

    if stands_above(values[0]):
        return "rises_then_falls" if stands_above(values[-1]) else "rises"
    return "falls" if stands_above(values[-1]) else "flat"
