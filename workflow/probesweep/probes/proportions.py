"""Accuracies, means and medians with their 95% intervals, where the rows of a group may vary together."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.variance import LEVEL, Variance, effective_count, excess_by_group


class Average(NamedTuple):
    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def proportion(successes: Floats, groups: Indices, variance_factor: float = 1) -> Average:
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
    return Average(value, min(max(centre - half_width, 0), value), max(min(centre + half_width, 1), value))


def group_mean(values: Floats, groups: Indices) -> Average:
    """The mean of `values`, with Student's interval over the groups. With one group, the ends are NaN."""
    values = values.astype(float)
    effective_groups = effective_count(np.bincount(groups))
    variance = Variance.of(excess_by_group(values, groups) / len(values), max(effective_groups - 1, 1))
    margin = float(variance.margin()) if effective_groups > 1 else math.nan
    mean = float(values.mean())
    return Average(mean, mean - margin, mean + margin)


def median(values: Floats) -> Average:
    """The median of at least six independent values, with the interval of the sign test."""
    ordered = np.sort(values)
    # The number of values below the true median is binomial, which gives the ranks of the interval's ends.
    rank = int((bdtr(np.arange(len(values)), len(values), 0.5) <= LEVEL / 2).sum()) - 1
    return Average(float(np.median(ordered)), float(ordered[rank]), float(ordered[-1 - rank]))


def pair_wins(good: Floats, bad: Floats) -> Floats:
    """For each pair, 1 if the good sentence has the higher score, and a half for a tie."""
    return np.asarray((np.sign(good - bad) + 1) / 2)


def pair_metrics(good: Floats, bad: Floats, groups: Indices) -> dict[str, float]:
    """From each sentence's log-probability: how often the good one is preferred, and by how many nats on average."""
    accuracy = proportion(pair_wins(good, bad), groups)
    return {**accuracy.columns("accuracy"), "pairs": len(good), **group_mean(good - bad, groups).columns("margin")}
