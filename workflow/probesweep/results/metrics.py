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
    can_be_negative: bool = False

    def interval(self, scores: pd.DataFrame) -> tuple["pd.Series[float]", "pd.Series[float]"]:
        """The ends of each cell's 95% interval, which are NaN if the metric has none."""
        if self.from_code:
            if not self.higher_is_better:
                uniform_bits = scores[self.name] * scores["compression"]
                return uniform_bits / scores["mean_high"], uniform_bits / scores["mean_low"]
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
        """How far an axis must reach beyond chance, so that it does not magnify noise."""
        return chance + (3 if self.higher_is_better else -3) * self.smallest_change(chance)

    def best_first(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows in the order of their `value`."""
        return rows.sort_values("value", ascending=not self.higher_is_better, kind="stable")


def tested_metrics(scores: pd.DataFrame) -> "pd.Series[str]":
    """For each cell, the name of the metric that its deviations belong to, and that every claim is tested on.

    It does not depend on what the figures show, so that a plotting option cannot change a claim.
    """
    kinds = scores["probe_kind"]
    by_kind = {kind: COMPRESSION if probe_class(kind).makes_code else F1_WEIGHTED for kind in kinds.unique()}
    return kinds.map({kind: metric.name for kind, metric in by_kind.items()}).mask(scores["r2"].notna(), R2.name)


def chance_codelength(scores: pd.DataFrame) -> "pd.Series[float]":
    """The bits that the labels cost under the chance code."""
    return scores["codelength"] * scores["compression"] / scores["compression_chance"]


def beats_chance(scores: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each cell's score is above chance by more than rounding. Without a code, the held-out rows decide."""
    by_code = scores["compression"] > scores["compression_chance"] * (1 + 1e-9)
    on_held_out_rows = (scores["accuracy"] > scores["accuracy_prior"]) | (scores["r2"] > 0)
    return by_code.where(scores["compression"].notna(), on_held_out_rows).astype(bool)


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
    return from_counts(test_rows).where(tested_metrics(scores) == COMPRESSION.name, from_counts(labels["rows"]))


def _zero(scores: pd.DataFrame, labels: pd.DataFrame) -> "pd.Series[float]":
    return pd.Series(0.0, scores.index)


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
KAPPA = Metric("qwk", "quadratic weighted kappa", _zero, can_be_negative=True)
PAIR_ACCURACY = Metric("pair_accuracy", "pair accuracy", lambda scores, _: pd.Series(PAIR_CHANCE, scores.index))
BITS_SAVED = Metric("bits_saved", "bits saved over layer 0", _zero, can_be_negative=True)
TEST_BITS_SAVED = Metric("test_bits_saved", "bits saved on the test rows", _zero, can_be_negative=True)
R2 = Metric("r2", "R\N{SUPERSCRIPT TWO}", _zero, can_be_negative=True)
PEARSON = Metric("pearson", "Pearson's r", _zero, can_be_negative=True)
SPEARMAN = Metric("spearman", "Spearman's rho", _zero, can_be_negative=True)

HELD_OUT_METRICS = (ACCURACY, F1_MACRO, F1_WEIGHTED, KAPPA)
REGRESSION_METRICS = (R2, PEARSON, SPEARMAN)
SCORE_METRICS = (CODELENGTH, COMPRESSION, COMPRESSION_NATS, *HELD_OUT_METRICS, *REGRESSION_METRICS)
METRICS = {metric.name: metric for metric in (*SCORE_METRICS, PAIR_ACCURACY, BITS_SAVED, TEST_BITS_SAVED)}


def rising(metric: Metric) -> Metric:
    """The metric in which to describe a curve's peak and rise. For the codelength, that is compression."""
    return metric if metric.higher_is_better else COMPRESSION
