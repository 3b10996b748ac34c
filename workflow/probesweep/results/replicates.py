"""Scores over their replicates (a probe's seeds, or a family's runs): means, variances, intervals and paired ratios."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.probes.kinds import probe_class
from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.variance import BUCKETS, LEVEL, REPEATS, Variance, compression_bounds, variance_with_repeats
from probesweep.results.metrics import COMPRESSION, Metric, prior_codelength

CELL = ["model", "checkpoint", "layer", "task", "probe", "control", "seed"]
FEWEST_REPLICATES = 3  # with two, the interval of a trained probe misses the true value too often
SMALLEST_SCORE = 1e-3  # an F1 of 0 has no logarithm


def _mean(values: Floats, axis: int = -1) -> Floats:
    """Like `np.nanmean`, but without a warning where every value is NaN."""
    count = np.isfinite(values).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count, count, np.nan))


@dataclass(frozen=True)
class Replicates:
    """The last axis of `values` is a probe's seeds, or a family's runs. NaN marks a missing score."""

    values: Floats
    deviations: Floats  # has one more axis than `values`; see probes/deviations.py
    independent: bool = False  # whether replicates differ mainly by their random weights, and not by the row order

    def __getitem__(self, index: Any) -> "Replicates":
        return Replicates(self.values[index], self.deviations[index], self.independent)

    @property
    def mean(self) -> Floats:
        return _mean(self.values)

    def averaged(self, axis: int = 0) -> "Replicates":
        """The mean along an axis. Deviations are relative, so each is weighted by its score."""
        values = _mean(self.values, axis)
        deviations = _mean(self.deviations * self.values[..., None], axis) / values[..., None]
        return Replicates(values, deviations, self.independent)

    def as_runs(self) -> "Replicates":
        """Average over seeds and make the runs the replicates: from runs x ... x seeds to ... x runs."""
        runs = self.averaged(self.values.ndim - 1)
        # Runs share their seeds, so the variance from the row order is common to them, like the sampling variance.
        runs.deviations[..., :REPEATS] += np.nan_to_num(runs.deviations[..., BUCKETS:])
        runs.deviations[..., BUCKETS:] = np.nan
        return Replicates(np.moveaxis(runs.values, 0, -1), np.moveaxis(runs.deviations, 0, -2), independent=True)

    def variance(self, between: Variance | None = None) -> Variance:
        """The variance of the log of the mean. `between` may give a better estimate of that between replicates.

        Replicates code the same rows, so their mean deviations hold the sampling variance. Where the deviations lack
        the variance from training the probe, the variance between replicates supplies it. It is divided by their
        number only if they are independent: every row order trains on the same rows.
        """
        present = np.isfinite(self.values)
        count = present.sum(axis=-1)
        summed = np.where(present[..., None], self.deviations, 0).sum(axis=-2)
        deviations = summed / np.where(count, count, np.nan)[..., None]
        from_deviations = variance_with_repeats(deviations)

        enough = np.where(count >= FEWEST_REPLICATES, count, np.nan)
        logs = np.log(self.values)
        squares = np.nansum((logs - _mean(logs)[..., None]) ** 2, axis=-1)
        between = between or Variance(squares / (enough - 1), enough - 1)
        training = Variance(
            between.value / np.where(self.independent, enough, enough.clip(max=1)), between.degrees_of_freedom
        )
        from_replicates = Variance.of(deviations[..., :BUCKETS]) + training

        known = np.isfinite(from_deviations.value)
        return Variance(
            np.where(known, from_deviations.value, from_replicates.value),
            np.where(known, from_deviations.degrees_of_freedom, from_replicates.degrees_of_freedom),
        )

    def variance_of_a_change(self) -> Variance:
        """The variance of one replicate's log ratio between two points of a flat curve, from a two-way ANOVA."""
        logs = np.log(self.values)
        centred = logs - _mean(logs)[:, None]
        residuals = centred - _mean(centred, axis=0)
        freedom = max(np.isfinite(logs).sum() - sum(logs.shape) + 1, 1)
        return Variance(np.asarray(2 * np.nansum(residuals**2) / freedom), np.asarray(float(freedom)))


def log_ratio(first: Replicates, second: Replicates, between: Variance | None = None) -> tuple[Floats, Variance]:
    """The log ratio of the means over the replicates that both sides have, and its variance with the rows paired."""
    ratios = Replicates(
        first.values / second.values, first.deviations - second.deviations, first.independent and second.independent
    )
    missing = np.isnan(ratios.values)
    first_mean = _mean(np.where(missing, np.nan, first.values))
    second_mean = _mean(np.where(missing, np.nan, second.values))
    return np.log(first_mean / second_mean), ratios.variance(between)


@dataclass(frozen=True)
class PairedRatio:
    """The ratio of two means over seeds. The interval and the p-value are NaN if the variance is unknown."""

    ratio: float
    low: float
    high: float
    p_value: float

    @classmethod
    def of(cls, first: Replicates, second: Replicates) -> "PairedRatio":
        change, variance = log_ratio(first, second)
        margin = variance.margin()
        ratio, low, high = np.exp([change, change - margin, change + margin]).tolist()
        return cls(ratio, low, high, float(variance.p_value(change)))

    @property
    def tested(self) -> bool:
        return not np.isnan(self.p_value)

    def significantly_above_one(self, tests: int = 1) -> bool:
        """With Bonferroni's correction, for a ratio that is the best of `tests`."""
        return self.ratio > 1 and self.p_value * tests < LEVEL


def row_indices(cells: pd.DataFrame, **axes: Iterable[Any] | None) -> Indices:
    """The index of `cells` as an array with an axis for each named column, and -1 where a cell is missing.

    Each argument gives the values along its axis. None stands for all of the column's values, sorted.
    """
    shape = []
    along_axes = []
    for column, wanted in axes.items():
        values = pd.Index(cells[column].sort_values().unique() if wanted is None else wanted)
        shape.append(len(values))
        along_axes.append(values.get_indexer(pd.Index(cells[column])))
    coordinates = np.array(along_axes)
    kept = (coordinates >= 0).all(axis=0)
    rows = np.full(shape, -1)
    rows[tuple(coordinates[:, kept])] = cells.index.to_numpy()[kept]
    return rows


def deviation_matrix(lists: Iterable[Any]) -> Floats:
    """Each cell's list of deviations as a row, padded with NaN. A cell without a list gets a row of NaN."""
    lists = list(lists)
    matrix = np.full((len(lists), BUCKETS + REPEATS), np.nan, np.float32)
    for row, values in zip(matrix, lists, strict=True):
        if isinstance(values, list | np.ndarray):
            row[: len(values)] = values
    return matrix


class ScoreArrays:
    """A scores table with its deviations, from which `Replicates` are taken by `row_indices` with the seeds last."""

    def __init__(self, scores: pd.DataFrame, deviations: pd.DataFrame) -> None:
        self.scores = scores
        matched = scores[CELL].merge(deviations.astype(scores.dtypes[CELL].to_dict()), how="left", on=CELL)
        self._deviations = deviation_matrix(matched["deviations"])
        self._prior_deviations = deviation_matrix(matched["prior_deviations"])
        kinds = scores["probe_kind"]
        self._independent = kinds.isin([kind for kind in kinds.unique() if probe_class(kind).random_weights]).to_numpy()

    def take(self, rows: Indices, metric: Metric = COMPRESSION) -> Replicates:
        return self._take(rows, metric.name, self._deviations, metric.from_code)

    def chance(self, rows: Indices) -> Replicates:
        """The compression of the label frequencies alone."""
        return self._take(rows, "compression_prior", self._prior_deviations, has_deviations=True)

    def paired_ratio(self, first: pd.DataFrame, second: pd.DataFrame, metric: Metric) -> PairedRatio:
        return PairedRatio.of(*self.paired_by_seed(first, second, metric))

    def paired_by_seed(
        self, first: pd.DataFrame, second: pd.DataFrame, metric: Metric = COMPRESSION
    ) -> tuple[Replicates, Replicates]:
        """Two cells' scores at the seeds that both have. Two single rows are paired whatever their seeds."""
        if len(first) == len(second) == 1:
            second = second.assign(seed=first["seed"].iloc[0])
        seeds = sorted(set(first["seed"]) & set(second["seed"]))
        return self.take(row_indices(first, seed=seeds), metric), self.take(row_indices(second, seed=seeds), metric)

    def _take(self, rows: Indices, column: str, deviations: Floats, has_deviations: bool) -> Replicates:
        values = np.where(rows < 0, np.nan, self.scores[column].to_numpy(float)[rows].clip(min=SMALLEST_SCORE))
        known = ~np.isnan(values) & has_deviations
        taken = np.where(known[..., None], deviations[rows].astype(float), np.nan)
        return Replicates(values, taken, bool(self._independent[rows[rows >= 0]].all()))

    def seed_mean_intervals(self) -> dict[str, Floats]:
        """For each row of the scores, the interval of its cell's mean compression over seeds."""
        bounds = np.full((2, len(self.scores)), np.nan)
        for _, cells in self.scores.groupby("probe"):
            numbers = cells.groupby([key for key in CELL if key != "seed"], dropna=False, sort=False).ngroup()
            seeds = self.take(row_indices(cells.assign(number=numbers), number=None, seed=None))
            chance_bits = prior_codelength(cells).groupby(numbers).mean()
            ends = compression_bounds(seeds.mean, seeds.variance(), chance_bits.to_numpy(float))
            bounds[:, cells.index] = np.array(ends)[:, numbers]
        return {"mean_low": bounds[0], "mean_high": bounds[1]}


def with_intervals_across_seeds(scores: pa.Table, deviations: pa.Table) -> pa.Table:
    """Give a cell without an interval that of its mean over seeds, widened if necessary to hold its own value."""
    frame = scores.to_pandas()
    bounds = ScoreArrays(frame, deviations.to_pandas()).seed_mean_intervals()
    for end, outer in (("low", np.minimum), ("high", np.maximum)):
        name = f"compression_{end}"
        filled = frame[name].fillna(outer(frame["compression"], bounds[f"mean_{end}"]))
        scores = scores.set_column(scores.column_names.index(name), name, pa.array(filled, pa.float64()))
    return scores
