"""Populations of groups from which many tasks can be sampled, to see how its score varies."""

from dataclasses import dataclass

import numpy as np

from probesweep import score
from probesweep.probes.kinds import PRESETS, probe_class
from probesweep.probes.variance import compression_bounds
from probesweep.results.replicates import Replicates, deviation_matrix


@dataclass(frozen=True)
class Population:
    """Normal vectors, whose classes lie `distance` standard deviations apart. A group's rows share some noise."""

    groups: str = "rows"  # or pairs, with one row of each of two classes; or sentences, of 1 to 11 rows
    shares: tuple = (0.5, 0.5)
    distance: float = 2
    rows: int = 600
    width: int = 16

    def task(self, rng):
        """Labels and groups. Half of a sentence's rows have the sentence's own label."""
        rows = np.arange(self.rows)
        if self.groups == "pairs":
            return rows % 2, rows // 2
        groups = np.repeat(rows, rng.integers(1, 12, self.rows))[: self.rows] if self.groups == "sentences" else rows
        own, shared = rng.choice(len(self.shares), (2, self.rows), p=self.shares)
        return np.where(rng.random(self.rows) < 0.5, shared[groups], own), groups

    def vectors(self, rng, labels, groups):
        own, shared = rng.normal(size=(2, self.rows, self.width))
        x = (own + shared[groups]) / 2**0.5
        x[np.arange(self.rows), labels] += self.distance / 2**0.5
        return x


def replicates(scores, independent=False):
    """From what `score` returned, as nested lists with seeds last."""
    scores = np.array(scores)
    values = np.reshape([one["compression"] for one in scores.flat], scores.shape)
    return Replicates(
        values, deviation_matrix(one["deviations"] for one in scores.flat).reshape(*scores.shape, -1), independent
    )


def coverage(population, probe, seeds, draws):
    """How often the interval holds the mean compression of all the draws, and that mean."""
    scores = []
    for draw in range(draws):
        rng = np.random.default_rng([1, draw])
        labels, groups = population.task(rng)
        x = population.vectors(rng, labels, groups)
        scores.append([score(x, labels, probe, groups=groups, seed=seeds * draw + seed) for seed in range(seeds)])
    cells = replicates(scores, probe_class(PRESETS.get(probe, {"kind": probe})["kind"]).random_weights)
    if seeds == 1:
        low, high = (np.array([one[f"compression_{end}"] for (one,) in scores]) for end in ("low", "high"))
    else:
        chance_bits = np.array(
            [one["codelength"] * one["compression"] / one["compression_prior"] for one, *_ in scores]
        )
        low, high = compression_bounds(cells.mean, cells.variance(), chance_bits)
    truth = cells.values.mean()
    return np.mean((low <= truth) & (truth <= high)), truth
