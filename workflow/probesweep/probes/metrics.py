"""Held-out metrics. They equal scikit-learn's, whose import would cost each job a second."""

import numpy as np

from probesweep.probes.cell import Cell, Indices
from probesweep.probes.score import HeldOut


def held_out_metrics(cell: Cell, rows: Indices, predicted: Indices) -> HeldOut:
    k = cell.n_classes
    confusion = np.bincount(cell.labels[rows] * k + predicted, minlength=k * k).reshape(k, k)
    true, guessed, hits = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    # A class that these rows lack counts as 0. Left out, it would let a probe that names one label score 1.
    f1 = 2 * hits / (true + guessed).clip(min=1)
    distance = np.subtract.outer(np.arange(k), np.arange(k)) ** 2
    by_chance = (distance * np.outer(true, guessed)).sum() / len(rows)
    return {
        "accuracy": float(hits.sum() / len(rows)),
        "f1_macro": float(f1.mean()),
        "f1_weighted": float((f1 * true).sum() / len(rows)),
        "qwk": float(1 - (distance * confusion).sum() / by_chance) if cell.ordered and by_chance else None,
    }


def commonest_share(labels: Indices) -> float:
    return float(np.bincount(labels).max() / len(labels))
