"""Held-out metrics. They equal scikit-learn's, which is not used because importing it costs each job a second."""

import math
from typing import Any

import numpy as np

from probesweep.probes.chance_code import smoothed, smoothed_log_frequencies
from probesweep.probes.probe_input import Floats, Indices, ProbeInput
from probesweep.probes.proportions import pair_wins, proportion
from probesweep.probes.score import HeldOutMetrics
from probesweep.probes.variance import BUCKETS, REPEATS, Variance, buckets_of, effective_count, excess_by_group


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


def held_out_columns(data: ProbeInput, rows: Indices, log_p: Floats) -> dict[str, Any]:
    """The held-out metrics and their intervals, from one probe's log-probabilities (rows x classes) for `rows`."""
    predicted = log_p.argmax(axis=1)
    accuracy = proportion((predicted == data.labels[rows]).astype(float), data.groups[rows])
    columns = {**held_out_metrics(data, rows, predicted), "accuracy_low": accuracy.low, "accuracy_high": accuracy.high}
    if data.splits is not None:
        columns |= _saving_on_test_rows(data, rows, log_p)
    return columns | _pair_accuracy(data, rows, log_p)


def _saving_on_test_rows(data: ProbeInput, rows: Indices, log_p: Floats) -> dict[str, float]:
    """The bits per label that the probe saves over the training rows' label frequencies.

    Accuracy cannot show whether the probe carries over to the test rows if one label is much the commonest.
    """
    training_labels = np.delete(data.labels, rows)
    labels = data.labels[rows]
    of_probe = smoothed(np.exp(log_p[np.arange(len(rows)), labels]), len(training_labels), data.n_classes)
    saved = (of_probe - smoothed_log_frequencies(training_labels, data.n_classes)[labels]) / math.log(2)
    groups = data.groups[rows]
    freedom = max(effective_count(np.bincount(groups)) - 1, 1)
    margin = float(Variance.of(excess_by_group(saved, groups) / len(rows), freedom).margin())
    mean = float(saved.mean())
    return {"test_bits_saved": mean, "test_bits_saved_low": mean - margin, "test_bits_saved_high": mean + margin}


def _pair_accuracy(data: ProbeInput, rows: Indices, log_p: Floats) -> dict[str, float]:
    """How often the probe ranks the two rows of a minimal pair rightly, which is what the model itself is scored on."""
    first, second = rows[::2], rows[1::2]
    are_whole_pairs = (
        data.n_classes == 2
        and len(first) == len(second)
        and (first + 1 == second).all()
        and (data.groups[first] == data.groups[second]).all()
        and (data.labels[first] != data.labels[second]).all()
    )
    if not are_whole_pairs:
        return {}
    log_odds = log_p[:, 1] - log_p[:, 0]
    of_class_1 = data.labels[rows] == 1
    accuracy = proportion(pair_wins(log_odds[of_class_1], log_odds[~of_class_1]), data.groups[first])
    return {"pair_accuracy": accuracy.value, "pair_accuracy_low": accuracy.low, "pair_accuracy_high": accuracy.high}


def cross_validated_uncertainty(data: ProbeInput, predicted: Indices, accuracy: float) -> dict[str, Any]:
    """The interval of `accuracy`, and the deviations of the log weighted F1, from each row's out-of-fold prediction."""
    # Two rows in different folds each help to predict the other, so a chance resemblance between them counts twice.
    # That doubles the variance when there is nothing else to learn, and matters less the fewer errors there are.
    chance_errors = 1 - majority_accuracy(data.labels)
    variance_factor = 1 + ((1 - accuracy) / chance_errors if 1 - accuracy < chance_errors else 1)
    pooled = proportion((predicted == data.labels).astype(float), data.groups, variance_factor)

    # A jackknife: how far the F1 falls without each bucket.
    def f1_weighted(rows: Indices) -> float:
        return held_out_metrics(data, rows, predicted[rows])["f1_weighted"]

    whole = f1_weighted(np.arange(len(predicted)))
    buckets = buckets_of(data.groups)
    falls = np.array([whole - f1_weighted(np.flatnonzero(buckets != bucket)) for bucket in range(BUCKETS)])
    relative = falls * math.sqrt(variance_factor) / (whole or 1)
    return {
        # The accuracy is a mean over folds, which differs a little from the mean over rows.
        "accuracy_low": min(pooled.low, accuracy),
        "accuracy_high": max(pooled.high, accuracy),
        "deviations": np.append(relative, np.zeros(REPEATS)).astype(np.float32).tolist(),
    }
