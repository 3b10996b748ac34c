"""The cells of a scores table as arrays, from which any of them can be laid side by side."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from probesweep.probes.cell import Floats, Indices
from probesweep.probes.deviations import BUCKETS, REPEATS
from probesweep.probes.kinds import probe_class
from probesweep.results.metrics import HELD_OUT_METRICS
from probesweep.results.replicates import Replicates

CELL = ["model", "checkpoint", "layer", "task", "probe", "control", "seed"]
DEVIATIONS = ["deviations", "prior_deviations"]
SMALLEST_SCORE = 1e-3  # an F1 of 0 has no logarithm


def positions(cells: pd.DataFrame, **axes: Iterable[Any] | None) -> Indices:
    """The index of `cells`, with an axis for each named column, and -1 for a gap. None takes all its values, sorted."""
    levels = [
        pd.Index(cells[name].sort_values().unique() if wanted is None else wanted) for name, wanted in axes.items()
    ]
    places = np.array([level.get_indexer(pd.Index(cells[name])) for name, level in zip(axes, levels, strict=True)])
    kept = (places >= 0).all(axis=0)
    rows = np.full([len(level) for level in levels], -1)
    rows[tuple(places[:, kept])] = cells.index.to_numpy()[kept]
    return rows


def padded(lists: Iterable[Any]) -> Floats:
    """Lists of deviations as rows of one length. Anything else is a cell without any."""
    lists = list(lists)
    matrix = np.full((len(lists), BUCKETS + REPEATS), np.nan, np.float32)
    for row, values in zip(matrix, lists, strict=True):
        if isinstance(values, list | np.ndarray):
            row[: len(values)] = values
    return matrix


class Samples:
    def __init__(self, scores: pd.DataFrame, deviations: pd.DataFrame) -> None:
        self.scores = scores
        matched = scores[CELL].merge(deviations.astype(scores.dtypes[CELL].to_dict()), how="left", on=CELL)
        self._own, self._prior = (padded(matched[name]) for name in DEVIATIONS)
        kinds = scores["probe_kind"]
        self._independent = kinds.isin([kind for kind in kinds.unique() if probe_class(kind).random_weights]).to_numpy()

    def take(self, rows: Indices, metric: str = "compression") -> Replicates:
        """`rows` come from `positions`, with seeds last. A held-out metric has no deviations."""
        return self._take(rows, metric, self._own)

    def chance(self, rows: Indices) -> Replicates:
        return self._take(rows, "compression_prior", self._prior)

    def _take(self, rows: Indices, column: str, deviations: Floats) -> Replicates:
        values = np.where(rows < 0, np.nan, self.scores[column].to_numpy(float)[rows].clip(min=SMALLEST_SCORE))
        unknown = np.isnan(values) | (column in HELD_OUT_METRICS)
        own = np.where(unknown[..., None], np.nan, deviations[rows].astype(float))
        return Replicates(values, own, bool(self._independent[rows[rows >= 0]].all()))
