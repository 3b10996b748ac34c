"""Scores with their replicates, and the variance of a mean or of a paired ratio of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from probesweep.probes.cell import Floats
from probesweep.probes.deviations import BUCKETS, REPEATS
from probesweep.probes.interval import Variance, own_variance

FEWEST_REPLICATES = 3  # with two, the interval of a trained probe covers too seldom


def _mean(values: Floats, axis: int = -1) -> Floats:
    """Of those that are not NaN. Unlike NumPy's, it is silent where there are none."""
    count = np.isfinite(values).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count, count, np.nan))


@dataclass(frozen=True)
class Replicates:
    """The last axis of `values` is a probe's seeds, or a family's runs. NaN marks whatever is missing."""

    values: Floats
    deviations: Floats  # with one more axis; see probes/deviations.py
    independent: bool = False  # whether they differ mainly by chance of their own, and not by the order of the rows

    def __getitem__(self, index: Any) -> "Replicates":
        return Replicates(self.values[index], self.deviations[index], self.independent)

    @property
    def mean(self) -> Floats:
        return _mean(self.values)

    def averaged(self, axis: int = 0) -> "Replicates":
        """Deviations are relative, so each counts by its value."""
        values = _mean(self.values, axis)
        return Replicates(
            values, _mean(self.deviations * self.values[..., None], axis) / values[..., None], self.independent
        )

    def as_runs(self) -> "Replicates":
        """From runs x ... x seeds to ... x runs. Only their spread shows how runs differ."""
        runs = self.averaged(self.values.ndim - 1)
        # Runs share their seeds, and so the luck of the order, as they share that of the rows.
        runs.deviations[..., :REPEATS] += np.nan_to_num(runs.deviations[..., BUCKETS:])
        runs.deviations[..., BUCKETS:] = np.nan
        return Replicates(np.moveaxis(runs.values, 0, -1), np.moveaxis(runs.deviations, 0, -2), independent=True)

    def variance(self, spread: Variance | None = None) -> Variance:
        """Of the log of the mean. `spread` is that of one replicate's log, if there is more to go by than these.

        Replicates code the same rows, whose luck stays in their mean deviations. Where those lack the luck of training,
        the replicates' spread gives it. That averages out only if they are independent: every order trains on the same
        rows, and the spread over orders is all that shows how much those rows matter.
        """
        present = np.isfinite(self.values)
        count = present.sum(axis=-1)
        deviations = (
            np.where(present[..., None], self.deviations, 0).sum(axis=-2) / np.where(count, count, np.nan)[..., None]
        )
        own = own_variance(deviations)

        enough, logs = np.where(count >= FEWEST_REPLICATES, count, np.nan), np.log(self.values)
        squares = np.nansum((logs - _mean(logs)[..., None]) ** 2, axis=-1)
        spread = spread or Variance(squares / (enough - 1), enough - 1)
        training = Variance(spread.value / np.where(self.independent, enough, enough.clip(max=1)), spread.freedom)
        across = Variance.of(deviations[..., :BUCKETS]) + training
        known = np.isfinite(own.value)
        return Variance(np.where(known, own.value, across.value), np.where(known, own.freedom, across.freedom))

    def spread_of_a_change(self) -> Variance:
        """Of one replicate's log ratio between two points of a flat curve: the residual of a two-way ANOVA."""
        logs = np.log(self.values)
        centred = logs - _mean(logs)[:, None]
        residuals = centred - _mean(centred, axis=0)
        freedom = max(np.isfinite(logs).sum() - sum(logs.shape) + 1, 1)
        return Variance(np.asarray(2 * np.nansum(residuals**2) / freedom), np.asarray(float(freedom)))


def log_ratio(first: Replicates, second: Replicates, spread: Variance | None = None) -> tuple[Floats, Variance]:
    """Of the means over the replicates that both have, and its variance with their rows paired."""
    ratios = Replicates(
        first.values / second.values, first.deviations - second.deviations, first.independent and second.independent
    )
    one, other = (_mean(np.where(np.isnan(ratios.values), np.nan, side.values)) for side in (first, second))
    return np.log(one / other), ratios.variance(spread)
