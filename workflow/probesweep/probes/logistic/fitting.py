"""Choosing the penalty and the sharpness of a logistic regression from the labels already sent."""

from dataclasses import dataclass

import numpy as np

from probesweep.probes.cell import Cell, Floats, Indices, chunks
from probesweep.probes.logistic.solver import contrasts, fit, softmax
from probesweep.probes.online_code import cut_points, smoothed

# The share of each target that goes to the label frequencies. It lets every row inform the weights where the classes
# can be separated, and not only those at the border. The scale then restores the confidence.
SMOOTHING = 0.1
INTERCEPT = 3.0  # the constant feature: above 1, so that the penalty bears on it less
FIRST_PENALTY = 0.02  # times the mean squared length of a row
PENALTY_STEP = 4.0
SCALES = np.array([0, 0.25, 0.5, 0.7, 1, 1.3, 1.7, 2.2, 3], np.float32)
# In nats, so that a handful of labels changes nothing.
PENALTY_TOLL, SCALE_TOLLS = 1.0, (SCALES - 1) ** 2
FEWEST_TO_JUDGE = 64  # new rows, without which no other penalty is fitted
LONGEST_STRIDE = 3  # between rows this many times as many, a fit to half of them comes first


@dataclass(frozen=True)
class _Fit:
    rows: Indices
    penalty: float
    weights: Floats
    log_frequencies: Floats
    losses: Floats  # of each scale, on rows that the earlier fits had not seen; the older count for less


def _scale_losses(logits: Floats, log_frequencies: Floats, labels: Indices) -> Floats:
    losses = np.zeros(len(SCALES))
    for part in chunks(len(labels), len(SCALES) * len(logits), 2**16):
        log_p = softmax(SCALES[:, None] * logits[:, None, part] + log_frequencies[:, None])[1]
        losses -= log_p[labels[part], :, np.arange(log_p.shape[2])].sum(axis=0)
    return losses


class LogisticPredictor:
    """Each fit goes on from one of about half the rows, whose penalty and scale the other half has judged."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.basis = cell, contrasts(cell.n_classes)
        self.latest = self.start = _Fit(
            rows=np.empty(0, np.int64),
            penalty=FIRST_PENALTY * cell.mean_squared_length(),
            weights=np.zeros((cell.n_classes - 1, cell.x.shape[1] + 1), np.float32),
            log_frequencies=np.zeros((cell.n_classes, 1), np.float32),
            losses=np.zeros(len(SCALES)),
        )

    def _features(self, rows: Indices) -> Floats:
        x = np.empty((len(rows), self.cell.x.shape[1] + 1), np.float32)
        x[:, -1] = INTERCEPT
        for part in chunks(len(x), x.shape[1], 2**16):
            x[part, :-1] = self.cell.standardized(rows[part], np.float32)
        return x

    def _weights(self, x: Floats, labels: Indices, log_frequencies: Floats, penalty: float, start: Floats) -> Floats:
        targets = np.repeat(SMOOTHING * np.exp(log_frequencies), len(labels), axis=1)
        targets[labels, np.arange(len(labels))] += 1 - SMOOTHING
        return fit(x, targets, self.basis, log_frequencies, penalty, start)

    def _extended(self, old: _Fit, rows: Indices, x: Floats) -> _Fit:
        labels, known = self.cell.labels[rows], len(old.rows)

        def judged(penalty: float) -> tuple[float, float, Floats, Floats]:
            weights, toll = old.weights, 0.0
            if penalty != old.penalty:
                weights = self._weights(x[:known], labels[:known], old.log_frequencies, penalty, weights)
                toll = PENALTY_TOLL
            logits = self.basis @ (weights @ x[known:].T)
            losses = _scale_losses(logits, old.log_frequencies, labels[known:])
            return (losses + SCALE_TOLLS).min() + toll, penalty, weights, losses

        steps = (1, PENALTY_STEP, 1 / PENALTY_STEP) if known and len(rows) - known >= FEWEST_TO_JUDGE else (1,)
        _, penalty, weights, losses = min((judged(old.penalty * step) for step in steps), key=lambda found: found[0])
        counts = np.bincount(labels, minlength=self.cell.n_classes) + 1
        log_frequencies = np.log(counts / counts.sum(), dtype=np.float32)[:, None]
        weights = self._weights(x, labels, log_frequencies, penalty, weights)
        return _Fit(rows, penalty, weights, log_frequencies, losses + old.losses / 2)

    def __call__(self, sent: Indices, block: Indices) -> Floats:
        """Log-probabilities for `block`. Of the labels, only those of `sent` are read."""
        known = len(self.latest.rows)
        fitted = self.latest if known < len(sent) and np.array_equal(sent[:known], self.latest.rows) else self.start
        x = self._features(sent)
        cuts = [len(sent)]
        while cuts[0] > LONGEST_STRIDE * len(fitted.rows):
            halves = cut_points(self.cell.groups[sent[: cuts[0]]], (50, 100))
            if len(halves) == 1 or halves[0] <= len(fitted.rows):
                break
            cuts.insert(0, halves[0])
        for cut in cuts:
            fitted = self._extended(fitted, sent[:cut], x[:cut])
        self.latest = fitted
        weights = SCALES[(fitted.losses + SCALE_TOLLS).argmin()] * fitted.weights
        products = np.hstack([weights @ self._features(block[part]).T for part in chunks(len(block), x.shape[1])])
        return smoothed(softmax(self.basis @ products + fitted.log_frequencies)[0].T, len(sent))
