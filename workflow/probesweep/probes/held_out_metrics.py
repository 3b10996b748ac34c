"""Held-out metrics. They equal scikit-learn's, which is not used because importing it costs each job a second."""

import numpy as np

from probesweep.probes.probe_input import Indices, ProbeInput
from probesweep.probes.score import HeldOutMetrics


def held_out_metrics(data: ProbeInput, rows: Indices, predicted: Indices) -> HeldOutMetrics:
    k = data.n_classes
    confusion = np.bincount(data.labels[rows] * k + predicted, minlength=k * k).reshape(k, k)
    true_counts = confusion.sum(axis=1)
    predicted_counts = confusion.sum(axis=0)
    correct = confusion.diagonal()
    # A class that these rows lack has an F1 of 0. If it were left out, a constant prediction could score 1.
    f1 = 2 * correct / (true_counts + predicted_counts).clip(min=1)

    # The quadratic weighted kappa.
    squared_distance = np.subtract.outer(np.arange(k), np.arange(k)) ** 2
    disagreement = (squared_distance * confusion).sum()
    chance_disagreement = (squared_distance * np.outer(true_counts, predicted_counts)).sum() / len(rows)
    return {
        "accuracy": float(correct.sum() / len(rows)),
        "f1_macro": float(f1.mean()),
        "f1_weighted": float((f1 * true_counts).sum() / len(rows)),
        "qwk": float(1 - disagreement / chance_disagreement) if data.ordered and chance_disagreement else None,
    }


def majority_accuracy(labels: Indices) -> float:
    """The accuracy of always predicting the commonest label."""
    return float(np.bincount(labels).max() / len(labels))
