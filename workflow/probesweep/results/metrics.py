"""Each metric's label, direction and chance level, and the smallest change in it that is worth reporting."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probesweep.probes.kinds import probe_class

SMALLEST_RELATIVE_CHANGE = 0.1
SMALLEST_ABSOLUTE_CHANGE = 0.05
PAIR_CHANCE = 0.5


@dataclass(frozen=True)
class Metric:
    name: str  # as in tables and the study file
    label: str  # as in figures and sentences
    # From the scores and labels tables, the best that each cell could expect without seeing the texts.
    chance: Callable[[pd.DataFrame, pd.DataFrame], "pd.Series[float]"]
    # A measure of the online code changes by ratios. Any other metric is at most 1, and changes by differences.
    from_code: bool = False
    higher_is_better: bool = True

    def interval(self, scores: pd.DataFrame) -> tuple["pd.Series[float]", "pd.Series[float]"]:
        """The ends of each cell's 95% interval, which are NaN if the metric has none."""
        if self.from_code:
            # The paper's scale is nearly a multiple of compression, so that interval can be rescaled.
            scale = scores[self.name] / scores["compression"]
            return scores["mean_low"] * scale, scores["mean_high"] * scale
        ends = scores.reindex(columns=[f"{self.name}_low", f"{self.name}_high"]).astype(float)
        return ends.iloc[:, 0], ends.iloc[:, 1]

    def smallest_change(self, level: float) -> float:
        return SMALLEST_RELATIVE_CHANGE * level if self.from_code else SMALLEST_ABSOLUTE_CHANGE

    def clearly_better(self, value: float, level: float) -> bool:
        gain = value - level if self.higher_is_better else level - value
        return gain > self.smallest_change(level)

    def lowest_axis_top(self, chance: float) -> float:
        """How far an axis must reach above chance, so that it does not magnify noise."""
        return chance + 3 * self.smallest_change(chance)


def makes_code(scores: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each cell's probe has an online code. Cross-validated probes have none."""
    kinds = scores["probe_kind"]
    return kinds.isin([kind for kind in kinds.unique() if probe_class(kind).makes_code])


def chance_codelength(scores: pd.DataFrame) -> "pd.Series[float]":
    """The bits that the labels cost under the chance code."""
    return scores["codelength"] * scores["compression"] / scores["compression_chance"]


def beats_chance(scores: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each cell's score is above chance by more than rounding. Without a code, accuracy decides."""
    by_code = scores["compression"] > scores["compression_chance"] * (1 + 1e-9)
    return by_code.where(scores["compression"].notna(), scores["accuracy"] > scores["accuracy_prior"]).astype(bool)


def blind_macro_f1(label_counts: ArrayLike) -> float:
    return 1 / np.size(label_counts)


def blind_weighted_f1(label_counts: ArrayLike) -> float:
    """The highest weighted F1 of a guesser that predicts each label at a fixed rate.

    Neither always predicting the commonest label nor guessing by frequency is best. A label with share p,
    predicted at rate q, adds 2p²q/(p+q), so the best rates are c·p^1.5 - p, or 0 where that is negative.
    """
    counts = np.sort(np.asarray(label_counts, dtype=float))
    shares = counts[counts > 0] / counts.sum()
    while True:
        rates = (1 + shares.sum()) / (shares**1.5).sum() * shares**1.5 - shares
        if rates[0] >= 0:
            return float((2 * shares**2 * rates / (shares + rates)).sum())
        shares = shares[1:]


def _f1_chance(
    blind_f1: Callable[[ArrayLike], float], scores: pd.DataFrame, labels: pd.DataFrame
) -> "pd.Series[float]":
    def from_counts(counts: "pd.Series[int]") -> "pd.Series[float]":
        by_task = {task: blind_f1(rows.astype(float)) for task, rows in counts.groupby(labels["task"])}
        return scores["task"].map(by_task).astype(float)

    # Cross-validation ignores a task's own split, and tests on all rows.
    test_rows = labels["test_rows"].fillna(labels["rows"])
    return from_counts(test_rows).where(makes_code(scores), from_counts(labels["rows"]))


CODELENGTH = Metric(
    "codelength", "codelength", lambda scores, _: chance_codelength(scores), from_code=True, higher_is_better=False
)
COMPRESSION = Metric("compression", "compression", lambda scores, _: scores["compression_chance"], from_code=True)
COMPRESSION_NATS = Metric(
    "compression_nats",
    "compression (paper's scale)",
    lambda scores, _: scores["compression_chance"] / math.log(2),
    from_code=True,
)
ACCURACY = Metric("accuracy", "accuracy", lambda scores, _: scores["accuracy_prior"])
F1_MACRO = Metric("f1_macro", "macro F1", partial(_f1_chance, blind_macro_f1))
F1_WEIGHTED = Metric("f1_weighted", "weighted F1", partial(_f1_chance, blind_weighted_f1))
KAPPA = Metric("qwk", "quadratic weighted kappa", lambda scores, _: pd.Series(0.0, scores.index))
PAIR_ACCURACY = Metric("pair_accuracy", "pair accuracy", lambda scores, _: pd.Series(PAIR_CHANCE, scores.index))

HELD_OUT_METRICS = (ACCURACY, F1_MACRO, F1_WEIGHTED, KAPPA)
SCORE_METRICS = (CODELENGTH, COMPRESSION, COMPRESSION_NATS, *HELD_OUT_METRICS)
# Peaks, onsets and best layers are maxima, so only a metric in which higher is better can be plotted.
PLOTTED_METRICS = tuple(metric for metric in SCORE_METRICS if metric.higher_is_better)
METRICS = {metric.name: metric for metric in (*SCORE_METRICS, PAIR_ACCURACY)}
# Onsets and conclusions use this whatever the figures show, so that a plotting option cannot change a claim.
TESTED_METRIC = COMPRESSION


def held_out_metric(wanted: Metric) -> Metric:
    """The metric that stands in for `wanted` where there is no online code."""
    return F1_WEIGHTED if wanted.from_code else wanted
