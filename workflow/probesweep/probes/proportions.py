"""Accuracy with its 95% interval, where the rows of a group may be right or wrong together."""

import math
from typing import NamedTuple

import numpy as np

from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.variance import Variance, effective_count, excess_by_group


class Proportion(NamedTuple):
    value: float
    low: float
    high: float


def proportion(successes: Floats, groups: Indices, variance_factor: float = 1) -> Proportion:
    """The mean of `successes`, with Wilson's interval for the number of independent rows that would vary as much.

    This is the construction of Korn and Graubard (1998). `variance_factor` allows for noise that the rows do not show.
    """
    rows = len(successes)
    value = float(successes.mean())
    effective_groups = effective_count(np.bincount(groups))
    if value in (0, 1) or effective_groups == 1:
        independent_rows = effective_groups
    else:
        design_effect = (excess_by_group(successes, groups) ** 2).sum() / (rows * value * (1 - value))
        independent_rows = rows / max(design_effect, 1)
    independent_rows /= variance_factor

    quantile = float(Variance(np.asarray(1.0), np.asarray(max(effective_groups - 1, 1))).quantile())
    weight = quantile**2 / independent_rows
    centre = (value + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * value * (1 - value) + weight**2 / 4) / (1 + weight)
    return Proportion(value, min(max(centre - half_width, 0), value), max(min(centre + half_width, 1), value))


def pair_wins(good: Floats, bad: Floats) -> Floats:
    """For each pair, 1 if the good sentence has the higher score, and a half for a tie."""
    return np.asarray((np.sign(good - bad) + 1) / 2)
