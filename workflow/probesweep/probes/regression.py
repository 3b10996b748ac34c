"""The score of a task whose targets are numbers: R², and the correlations of the predictions with the true values."""

import math
from typing import Any

import numpy as np

from probesweep.errors import ProbesweepError
from probesweep.probes.fitting import Fitter
from probesweep.probes.input_checks import describe_input
from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.proportions import Average
from probesweep.probes.score import Score
from probesweep.probes.variance import (
    BUCKETS,
    REPEATS,
    Variance,
    buckets_of,
    effective_count,
    excess_by_group,
    variance_of_deviations,
)

# The jackknife's variance of the values is at least this share of the total. It would otherwise be 0 without the only
# group whose values differ.
LEAST_SPREAD = 1e-3


def regression_score(fitter: Fitter) -> Score:
    """On the task's own test rows, or else on all rows by cross-validation, with the folds' predictions pooled."""
    data = fitter.data
    is_scored, outputs = fitter.held_out_outputs(only_test_rows=True)
    rows = np.flatnonzero(is_scored)
    columns, deviations = regression_metrics(data.labels[rows], outputs[:, 0], data.groups[rows], data.splits is None)
    return Score(n=len(rows), deviations=deviations, **columns, **describe_input(data, rows))


def regression_metrics(
    values: Floats, predicted: Floats, groups: Indices, cross_validated: bool = False
) -> tuple[dict[str, Any], list[float]]:
    """The three metrics with their intervals, and the deviations of R² (see variance.py)."""
    if not np.ptp(values):
        raise ProbesweepError(f"All the test rows have the value {values[0]:g}, so a regression cannot be scored.")
    # R² does not depend on the unit, and squares of very large values would overflow.
    unit = np.ptp(values)
    squared_errors = ((values - predicted) / unit) ** 2
    squared_spread = ((values - values.mean()) / unit) ** 2
    unexplained = squared_errors.sum() / squared_spread.sum()
    # Two rows in different folds each help to predict the other, which doubles the variance where little is explained.
    widening = math.sqrt(1 + min(unexplained, 1)) if cross_validated else 1

    # How much lower R² is without each bucket of groups. A large group also holds much of the values' spread.
    buckets = buckets_of(groups)
    deviations = np.zeros(BUCKETS + REPEATS)
    for bucket in np.unique(buckets):
        others = buckets != bucket
        spread = np.var(values[others] / unit) * others.sum() if others.any() else 0
        unexplained_by_others = squared_errors[others].sum() / max(spread, LEAST_SPREAD * squared_spread.sum())
        deviations[bucket] = widening * (unexplained_by_others - unexplained)
    margin = float(variance_of_deviations(deviations, effective_count(np.bincount(groups))).margin())
    r2 = float(1 - unexplained)
    columns = Average(r2, r2 - margin, min(r2 + margin, 1)).columns("r2")
    # Predictions that are all the same have no correlation.
    if np.ptp(predicted):
        columns |= _correlation(values / unit, predicted / unit, groups, widening).columns("pearson")
        columns |= _correlation(_ranks(values), _ranks(predicted), groups, widening).columns("spearman")
    return columns, deviations.astype(np.float32).tolist()


def _ranks(values: Floats) -> Floats:
    """Equal values share their mean rank. Importing SciPy's function for this would cost each job a second."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[which])


def _correlation(one: Floats, other: Floats, groups: Indices, widening: float) -> Average:
    """Pearson's r, with an interval on Fisher's scale that allows for the groups."""
    a, b = ((values - values.mean()) / values.std() for values in (one, other))
    r = float(np.clip((a * b).mean(), -1, 1))
    if abs(r) == 1:
        return Average(r, r, r)
    influence = (a * b - r * (a**2 + b**2) / 2) / len(a)
    freedom = max(effective_count(np.bincount(groups)) - 1, 1)
    margin = widening * float(Variance.of(excess_by_group(influence, groups), freedom).margin()) / (1 - r**2)
    return Average(r, math.tanh(math.atanh(r) - margin), math.tanh(math.atanh(r) + margin))
