"""How often a model prefers the good sentence of a minimal pair."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probesweep.results.schema import PAIR_KEYS, PAIR_SCORES
from probesweep.results.subjects import Subject
from probesweep.store.likelihoods import likelihoods_path, read_likelihoods
from probesweep.store.resolved import ResolvedStudy
from probesweep.tasks.task import Task

Z = NormalDist().inv_cdf(0.975)


def accuracy_with_interval(wins: NDArray[np.float64], groups: NDArray[np.int64]) -> dict[str, Any]:
    """Wilson's interval. Pairs of one group that succeed or fail together count as fewer pairs."""
    n, accuracy = float(len(wins)), float(wins.mean())
    if variance := float((np.bincount(groups, wins - accuracy) ** 2).sum()) / n**2:
        n = min(n, accuracy * (1 - accuracy) / variance)
    elif accuracy in (0, 1):
        n = len(np.unique(groups))
    centre = (accuracy + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * (accuracy * (1 - accuracy) / n + Z**2 / (4 * n**2)) ** 0.5 / (1 + Z**2 / n)
    low, high = min(max(centre - half, 0.0), accuracy), max(min(centre + half, 1.0), accuracy)
    return {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high, "pairs": len(wins)}


def gather_pairs(resolved: ResolvedStudy, subject: Subject, task: Task, groups: NDArray[np.int64]) -> None:
    """`groups` has one for each pair."""
    assert subject.checkpoint
    model, path = subject.checkpoint.model, likelihoods_path(resolved.store, subject.checkpoint.encoder, task)
    if not path.exists():
        subject.missing += 1
        return
    likelihoods = read_likelihoods(path)
    subject.note_extraction(likelihoods.extraction)
    if likelihoods.no_head:
        subject.warnings.append(f"model '{model}' is left out of pair_accuracy: {likelihoods.no_head}.")
    for scoring, scores in likelihoods.scores.items():
        good, bad = np.array(scores, float).reshape(-1, 2).T
        keys = subject.keys(resolved.study.name, task.name) | {"scoring": scoring}
        if unscored := int((~(scored := np.isfinite(good - bad))).sum()):
            subject.warnings.append(
                f"model '{model}': pair_accuracy leaves out {unscored} pairs of task '{task.name}', "
                "which are longer than its context or have no tokens."
            )
        if scored.any():
            wins = (np.sign(good - bad)[scored] + 1) / 2
            subject.rows.setdefault("pair_accuracy", []).append(keys | accuracy_with_interval(wins, groups[scored]))
        repeated = [pa.repeat(pa.scalar(keys[name], kind), len(good)) for name, kind in PAIR_KEYS]
        values = [np.arange(len(good)), pa.array(good, from_pandas=True), pa.array(bad, from_pandas=True)]
        subject.rows.setdefault("pair_scores", []).append(pa.table([*repeated, *values], schema=PAIR_SCORES))
