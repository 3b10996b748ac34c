"""Scores over their replicates (a probe's seeds, or a family's runs): means, variances, intervals and paired ratios."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.probes.kinds import probe_class
from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.variance import BUCKETS, REPEATS, Variance, compression_bounds
from probesweep.results.estimates import Estimate
from probesweep.results.metrics import COMPRESSION, Metric, chance_codelength

CELL = ["model", "checkpoint", "layer", "task", "probe", "control", "seed"]
FEWEST_REPLICATES = 3  # with two, the interval of a trained probe misses the true value too often
SMALLEST_SCORE = 1e-3  # an F1 of 0 has no logarithm


def nan_mean(values: Floats, axis: int = -1) -> Floats:
    """Like `np.nanmean`, but without a warning where every value is NaN."""
    count = np.isfinite(values).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count, count, np.nan))


@dataclass(frozen=True)
class Replicates:
    """The last axis of `values` is a probe's seeds, or a family's runs. NaN marks a missing score."""

    values: Floats
    deviations: Floats  # relative to the values, with one more axis; see probes/variance.py
    independent: bool = False  # whether replicates differ mainly by their random weights, and not by the row order
    effective_groups: float = BUCKETS
    relative: bool = True  # False if the values can be negative. The deviations then have the values' own unit.

    def __getitem__(self, index: Any) -> "Replicates":
        return replace(self, values=self.values[index], deviations=self.deviations[index])

    @property
    def mean(self) -> Floats:
        return nan_mean(self.values)

    def _deviation_unit(self, values: Floats) -> Floats | float:
        return values[..., None] if self.relative else 1

    @property
    def absolute_deviations(self) -> Floats:
        return self.deviations * self._deviation_unit(self.values)

    def estimate(self) -> Estimate:
        """The mean."""
        return mean_estimate(self.values, self.absolute_deviations, self)

    def as_runs(self) -> "Replicates":
        """Average over seeds and make the runs the replicates: from runs x ... x seeds to ... x runs."""
        values = nan_mean(self.values)
        # Relative deviations are each weighted by their score.
        deviations = nan_mean(self.absolute_deviations, axis=-2)
        deviations /= self._deviation_unit(values)
        # Runs share their seeds, so the variance from the row order is common to them, like the sampling variance.
        deviations[..., :REPEATS] += np.nan_to_num(deviations[..., BUCKETS:])
        deviations[..., BUCKETS:] = np.nan
        return replace(
            self, values=np.moveaxis(values, 0, -1), deviations=np.moveaxis(deviations, 0, -2), independent=True
        )

    def log_estimate(self) -> Estimate:
        """The log of the mean."""
        return replace(mean_estimate(np.log(self.values), self.deviations, self), value=np.log(self.mean))

    def variance(self) -> Variance:
        """The variance of the log of the mean."""
        return self.log_estimate().variance()


def mean_estimate(values: Floats, deviations: Floats, like: Replicates) -> Estimate:
    """The mean over the last axis of `values`, which are derived from the replicates `like`.

    Replicates code the same rows, so their mean deviations hold the sampling variance. Where the deviations lack
    the variance from training the probe, the variance between replicates supplies it. It is divided by their
    number only if they are independent: every row order trains on the same rows.
    """
    present = np.isfinite(values)
    count = present.sum(axis=-1)
    summed = np.where(present[..., None], deviations, 0).sum(axis=-2)
    mean_deviations = summed / np.where(count, count, np.nan)[..., None]
    has_repeats = np.isfinite(mean_deviations[..., -1])
    mean_deviations[..., BUCKETS:] = np.nan_to_num(mean_deviations[..., BUCKETS:])

    mean = nan_mean(values)
    enough = np.where(count >= FEWEST_REPLICATES, count, np.nan)
    between = np.nansum((values - mean[..., None]) ** 2, axis=-1) / (enough - 1)
    if like.independent:
        # A cross-validated probe's deviations hold for its own initial weights. Enough seeds add their spread.
        noise = np.where(has_repeats & np.isnan(enough), 0, between / enough)
    else:
        noise = np.where(has_repeats, 0, between)
    return Estimate(mean, mean_deviations, Variance(noise, np.maximum(count - 1.0, 1)), like.effective_groups)


@dataclass(frozen=True)
class PairedRatio:
    """The ratio of two means over seeds. The interval and the p-value are NaN if the variance is unknown."""

    ratio: float
    low: float
    high: float
    p_value: float

    @classmethod
    def of(cls, first: Replicates, second: Replicates) -> "PairedRatio":
        """Over the replicates that both sides have, with the rows and the seeds paired."""
        ratios = Replicates(
            first.values / second.values,
            first.deviations - second.deviations,
            first.independent and second.independent,
            min(first.effective_groups, second.effective_groups),
        )
        first_mean, second_mean = (nan_mean(side.values[np.isfinite(ratios.values)]) for side in (first, second))
        change = np.log(first_mean / second_mean)
        variance = ratios.variance()
        margin = variance.margin()
        ratio, low, high = np.exp([change, change - margin, change + margin]).tolist()
        return cls(ratio, low, high, float(variance.p_value(change)))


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
        has_random_weights = kinds.isin([kind for kind in kinds.unique() if probe_class(kind).random_weights])
        # Each seed has its own projection, as it has its own initial weights.
        self._independent = (has_random_weights | scores["project"].notna()).to_numpy()
        self._columns: dict[str, Floats] = {}

    def column(self, name: str) -> Floats:
        if name not in self._columns:
            self._columns[name] = self.scores[name].to_numpy(float, na_value=np.nan)
        return self._columns[name]

    def take(self, rows: Indices, metric: Metric = COMPRESSION) -> Replicates:
        """The deviations are those of the probe's tested metric, so `metric` must be that one."""
        return self._take(rows, metric.name, self._deviations, relative=not metric.can_be_negative)

    def chance(self, rows: Indices) -> Replicates:
        """The compression of the chance code."""
        return self._take(rows, "compression_chance", self._prior_deviations)

    def paired_by_seed(
        self, first: pd.DataFrame, second: pd.DataFrame, metric: Metric = COMPRESSION
    ) -> tuple[Replicates, Replicates]:
        """Two cells' scores at the seeds that both have. Two single rows are paired whatever their seeds."""
        if len(first) == len(second) == 1:
            second = second.assign(seed=first["seed"].iloc[0])
        seeds = sorted(set(first["seed"]) & set(second["seed"]))
        return self.take(row_indices(first, seed=seeds), metric), self.take(row_indices(second, seed=seeds), metric)

    def _take(self, rows: Indices, column: str, deviations: Floats, relative: bool = True) -> Replicates:
        values = np.where(rows < 0, np.nan, self.column(column)[rows].clip(min=SMALLEST_SCORE if relative else -np.inf))
        taken = np.where(np.isnan(values)[..., None], np.nan, deviations[rows].astype(float))
        present = rows[rows >= 0]
        # Earlier releases did not store the effective number of groups.
        groups = np.nan_to_num(self.column("effective_groups")[present], nan=BUCKETS).min(initial=np.inf)
        return Replicates(values, taken, bool(self._independent[present].all()), float(groups), relative)

    def seed_mean_intervals(self) -> dict[str, Floats]:
        """For each row of the scores, the interval of its cell's mean compression over seeds."""
        bounds = np.full((2, len(self.scores)), np.nan)
        for _, cells in self.scores.groupby(["probe", "task"]):
            numbers = cells.groupby([key for key in CELL if key != "seed"], dropna=False, sort=False).ngroup()
            seeds = self.take(row_indices(cells.assign(number=numbers), number=None, seed=None))
            chance_bits = chance_codelength(cells).groupby(numbers).mean()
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
