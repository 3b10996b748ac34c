"""The course of a task over training: whether it is learnt, when, and whether before something else.

At each checkpoint the task counts as far learnt as its best layer so far. That is steadier than following one layer,
whose choice can be luck. Each test allows for having taken the best of many cells.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.variance import LEVEL
from probesweep.results.estimates import Estimate, Highest, highest
from probesweep.results.gains import Gains

Shape = Literal[
    "learnt", "learnt_and_lost", "already_there", "already_there_and_lost", "never_found", "unclear", "untested"
]


@dataclass(frozen=True)
class Crossing:
    """When the best gain so far reaches a level. Checkpoints are given by their index."""

    at: int
    layer: int  # the index of the best layer there
    level: float
    best_so_far: Floats  # for each checkpoint
    # For each checkpoint, the confidence that the level has been reached by then. One is as low as the choice of the
    # best cells may require, and the other as high.
    least_confidence: Floats
    most_confidence: Floats

    @property
    def low(self) -> int:
        """The last checkpoint that is significantly below the level, or else the first."""
        return max(int((self.most_confidence[: self.at] < LEVEL / 2).sum()) - 1, 0)

    @property
    def high(self) -> int:
        """The first checkpoint by which the level is significantly exceeded, or else the last."""
        return max(int((self.least_confidence > 1 - LEVEL / 2).argmax()), self.at)


@dataclass(frozen=True)
class Course:
    shape: Shape
    rise_p_value: float = math.nan
    first_p_value: float = math.nan  # for the first checkpoint against chance
    peak: Highest | None = None  # if anything is found
    onset: Crossing | None = None  # half of the peak's gain; at 0 if that is already there
    further_rise: Crossing | None = None  # for what is already there: half way from the first checkpoint to the peak
    first_share: float = math.nan  # of the peak's gain
    final_share: float = math.nan


def p_value_above_chance(gains: Gains, tests: int = 1) -> float:
    """For the null hypothesis that no cell is clearly above chance. `tests` grids are tested together."""
    is_clear = gains.estimate.value > gains.smallest_change()
    return float(gains.estimate.p_values_above_zero(tests).min(where=is_clear, initial=1))


def p_value_of_rise(gains: Gains, tests: int = 1) -> float:
    """For the null hypothesis that no cell is clearly above both chance and the first checkpoint's best layer."""
    estimate = gains.with_pooled_variance()
    first_layer = int(np.nanargmax(estimate.value[:, 0]))
    later = estimate[:, 1:]
    over_first = later - estimate[first_layer, 0]
    p_values = np.maximum(over_first.p_values_above_zero(tests), later.p_values_above_zero(tests))

    # The median must rise too, so that one outlying seed or run is not enough.
    is_clear = np.ones(p_values.shape, bool)
    for values in (estimate.value, np.ma.median(np.ma.masked_invalid(gains.replicates), axis=2).filled(np.nan)):
        start = max(values[first_layer, 0], 0)
        is_clear &= values[:, 1:] > start + gains.smallest_change(start)
    return float(p_values.min(where=is_clear, initial=1))


def course_of(gains: Gains, tests: int = 1) -> Course:
    """Every checkpoint of `gains` needs a value in some layer. `tests` grids are tested together."""
    estimate = gains.estimate
    if estimate.value.shape[1] < 2 or not estimate.tested:
        return Course("untested")
    rise_p_value = p_value_of_rise(gains, tests)
    first_p_value = p_value_above_chance(gains[:, :1], tests)
    if min(rise_p_value, first_p_value, p_value_above_chance(gains, tests)) >= LEVEL:
        return Course("never_found", rise_p_value, first_p_value)

    first, peak, final = highest(estimate[:, 0]), highest(estimate), highest(estimate[:, -1])
    shares = first.value / peak.value, final.value / peak.value
    onset = _crossing(estimate, peak.estimate * 0.5, peak.allowance / 2)
    rises = rise_p_value < LEVEL
    if not (rises if onset.at else first_p_value < LEVEL):
        return Course("unclear", rise_p_value, first_p_value, peak, None, None, *shares)

    shortfall = peak.estimate * 0.5 - final.estimate
    is_lost = shortfall.value - peak.allowance / 2 > shortfall.variance().margin()
    shape: Shape
    further_rise = None
    if onset.at:
        shape = "learnt_and_lost" if is_lost else "learnt"
    else:
        shape = "already_there_and_lost" if is_lost else "already_there"
        if rises:
            half_way = (first.estimate + peak.estimate) * 0.5
            further_rise = _crossing(estimate, half_way, (first.allowance + peak.allowance) / 2)
    return Course(shape, rise_p_value, first_p_value, peak, onset, further_rise, *shares)


def _crossing(estimate: Estimate, level: Estimate, level_allowance: float) -> Crossing:
    best_layers = np.nanargmax(estimate.value, axis=0)
    checkpoints = np.arange(len(best_layers))
    best = estimate[best_layers, checkpoints]
    is_record = best.value == np.maximum.accumulate(best.value)
    best_so_far = best[np.maximum.accumulate(np.where(is_record, checkpoints, 0))]

    excess = best_so_far - level
    at = int((excess.value >= 0).argmax())
    variance = excess.variance()
    # The best cell so far may be too high by chance, and so may the peak that sets the level.
    least = variance.confidence_above_zero(excess.value - highest(estimate[:, : at + 1]).allowance)
    most = variance.confidence_above_zero(excess.value + level_allowance)
    # The peak is one of the checkpoints, so the level is certainly reached by the last.
    least[-1] = most[-1] = 1
    return Crossing(
        at, int(best_layers[at]), float(level.value), best_so_far.value, *np.maximum.accumulate([least, most], axis=1)
    )


def p_value_of_order(earlier: Crossing, earlier_times: Floats, later: Crossing, later_times: Floats) -> float:
    """A two-sided test of the difference between two onsets, whose checkpoints lie at these times.

    It adds up the confidence in every way in which `later` could have come no later than `earlier`. Their errors
    are taken as independent, which is cautious if they come from the same rows.
    """
    confidence_at = np.diff(earlier.least_confidence, prepend=0)
    return min(2 * float(confidence_at @ later.most_confidence[next_checkpoints(earlier_times, later_times)]), 1)


def next_checkpoints(times: Floats, checkpoint_times: Floats) -> Indices:
    """For each time, the first checkpoint at or after it. Between two, a curve may be as far as at the second."""
    return np.asarray(np.searchsorted(checkpoint_times, times).clip(max=len(checkpoint_times) - 1))
