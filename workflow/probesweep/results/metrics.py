"""What each metric is called, where its chance level lies, and what counts as a difference."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probesweep.probes.kinds import probe_class

HELD_OUT_METRICS = ("accuracy", "f1_macro", "f1_weighted", "qwk")
METRICS = ("codelength", "compression", "compression_nats", *HELD_OUT_METRICS)
METRIC_NAMES = {
    "compression": "compression",
    "compression_nats": "compression (paper's scale)",
    "accuracy": "accuracy",
    "f1_macro": "macro F1",
    "f1_weighted": "weighted F1",
    "qwk": "quadratic weighted kappa",
}
# Onsets and verdicts rest on this whatever the figures show, so that a plotting option cannot change a claim.
JUDGED_METRIC = "compression"
SMALLEST_RELATIVE_CHANGE = 0.1
SMALLEST_HELD_OUT_CHANGE = 0.05


def metric_for(probe_kind: str, wanted: str) -> str:
    """Cross-validated probes send no code, so they have no compression."""
    return wanted if probe_class(probe_kind).makes_code else held_out_metric(wanted)


def held_out_metric(wanted: str) -> str:
    return wanted if wanted in HELD_OUT_METRICS else "f1_weighted"


def makes_code(scores: pd.DataFrame) -> "pd.Series[bool]":
    kinds = scores["probe_kind"]
    return kinds.isin([kind for kind in kinds.unique() if probe_class(kind).makes_code])


def smallest_change(metric: str, level: float) -> float:
    """The least difference from `level` that is worth putting into words."""
    return SMALLEST_HELD_OUT_CHANGE if metric in HELD_OUT_METRICS else SMALLEST_RELATIVE_CHANGE * level


def is_above(metric: str, value: float, level: float) -> bool:
    return value - level > smallest_change(metric, level)


def chance(scores: pd.DataFrame, metric: str, labels: pd.DataFrame) -> "pd.Series[float]":
    """For each row of scores, the best that can be expected without seeing the texts."""
    if metric == "compression":
        return scores["compression_prior"]
    if metric == "compression_nats":
        return scores["compression_prior"] / math.log(2)
    if metric == "accuracy":
        return scores["accuracy_prior"]
    blind = blind_macro_f1 if metric == "f1_macro" else blind_weighted_f1

    def of_rows(counts: "pd.Series[int]") -> "pd.Series[float]":
        by_task = {task: blind(rows.astype(float)) for task, rows in counts.groupby(labels["task"])}
        return scores["task"].map(by_task).astype(float)

    # Cross-validation makes its own folds of all rows.
    tested = labels["test_rows"].fillna(labels["rows"])
    return of_rows(tested).where(makes_code(scores), of_rows(labels["rows"]))


def blind_macro_f1(label_counts: ArrayLike) -> float:
    return 1 / np.size(label_counts)


def blind_weighted_f1(label_counts: ArrayLike) -> float:
    """The highest weighted F1 of a guesser that names each label at a fixed rate.

    Neither always naming the commonest label nor guessing by frequency is best. A label with share p,
    named at rate q, adds 2p²q/(p+q), so the best rates are c·p^1.5 - p, or 0 where that is negative.
    """
    counts = np.sort(np.asarray(label_counts, dtype=float))
    shares = counts[counts > 0] / counts.sum()
    while True:
        rates = (1 + shares.sum()) / (shares**1.5).sum() * shares**1.5 - shares
        if rates[0] >= 0:
            return float((2 * shares**2 * rates / (shares + rates)).sum())
        shares = shares[1:]
