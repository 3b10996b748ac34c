"""Populations of groups from which many tasks can be sampled, to see how its score varies."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probesweep import score
from probesweep.probes.kinds import probe_class
from probesweep.probes.variance import compression_bounds
from probesweep.results.replicates import Replicates, deviation_matrix


@dataclass(frozen=True)
class Population:
    """Normal vectors, whose classes lie `distance` standard deviations apart. A group's rows share some noise."""

    # Or pairs, with one row of each of two classes; sentences, of 1 to 11 rows; even, of 10 rows; or skewed, of
    # 10 rows on average, with lognormal sizes.
    groups: str = "rows"
    shares: tuple = (0.5, 0.5)
    distance: float = 2
    rows: int = 600
    width: int = 16

    def task(self, rng):
        """Labels and groups. Half of a group's rows have the group's own label."""
        rows = np.arange(self.rows)
        if self.groups == "pairs":
            return rows % 2, rows // 2
        groups = np.repeat(rows, self._group_sizes(rng))[: self.rows]
        own, shared = rng.choice(len(self.shares), (2, self.rows), p=self.shares)
        return np.where(rng.random(self.rows) < 0.5, shared[groups], own), groups

    def _group_sizes(self, rng):
        if self.groups == "sentences":
            return rng.integers(1, 12, self.rows)
        if self.groups != "skewed":
            return {"rows": 1, "even": 10}[self.groups]
        count = self.rows // 10
        weights = rng.lognormal(0, 1.3, count)
        sizes = 1 + rng.multinomial(self.rows - count, weights / weights.sum())
        return np.pad(sizes, (0, self.rows - count))

    def noise(self, rng, groups):
        own, shared = rng.normal(size=(2, self.rows, self.width))
        return (own + shared[groups]) / 2**0.5

    def vectors(self, rng, labels, groups):
        x = self.noise(rng, groups)
        x[np.arange(self.rows), labels] += self.distance / 2**0.5
        return x


def replicates(scores, independent=False):
    """From what `score` returned, as nested lists with seeds last."""
    scores = np.array(scores)
    values = np.reshape([one["compression"] for one in scores.flat], scores.shape)
    deviations = deviation_matrix(one["deviations"] for one in scores.flat).reshape(*scores.shape, -1)
    return Replicates(values, deviations, independent, np.median([one["effective_groups"] for one in scores.flat]))


class Coverage(NamedTuple):
    share: float  # of the intervals that hold the mean of all the draws
    width: float  # over the ideal width, which is 3.92 standard deviations of the draws


def coverage_of(values, low, high):
    truth = np.mean(values)
    low, high = np.array([low, high])
    return Coverage(np.mean((low <= truth) & (truth <= high)), np.mean(high - low) / (3.92 * np.std(values)))


def coverage(population, probe, seeds, draws):
    """By metric. With several seeds, `probe` is a mapping, and only compression is judged.

    The interval from one seed takes that seed's initial weights as given, so the seed is then the same in all draws.
    """
    scores = []
    for draw in range(draws):
        rng = np.random.default_rng([1, draw])
        labels, groups = population.task(rng)
        x = population.vectors(rng, labels, groups)
        own_seeds = range(seeds * draw, seeds * (draw + 1)) if seeds > 1 else [0]
        with warnings.catch_warnings(action="ignore"):  # of few groups
            scores.append([score(x, labels, probe, groups=groups, seed=seed) for seed in own_seeds])

    if seeds > 1:
        cells = replicates(scores, independent=probe_class(probe["kind"]).random_weights)
        chance_bits = [one["codelength"] * one["compression"] / one["compression_chance"] for one, *_ in scores]
        bounds = compression_bounds(cells.mean, cells.variance(), np.array(chance_bits))
        return {"compression": coverage_of(cells.mean, *bounds)}
    found = {}
    for metric in ("compression", "accuracy"):
        if scores[0][0][f"{metric}_low"] is not None:
            found[metric] = coverage_of(*([one[metric + end] for (one,) in scores] for end in ("", "_low", "_high")))
    return found
