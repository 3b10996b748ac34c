"""The logistic probe's predictions: softmax regression with an L2 penalty, by conjugate gradients in float32.

The penalty, and a scale for the logits, are chosen from the labels already sent. Arrays are classes x rows, so that
the softmax runs along contiguous memory.
"""

from dataclasses import dataclass

import numpy as np

from probesweep.probes.chance_code import smoothed_log_frequencies
from probesweep.probes.fitted import Fitted, Network
from probesweep.probes.online_code import cut_points
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, chunks

MAX_STEPS = 200
MAX_HALVINGS = 30  # of a step's length
# A fit ends when PATIENCE steps in a row lower the objective by less than this share of it plus these nats. A single
# small step is often only a turn in a narrow valley.
PATIENCE = 2
MIN_GAIN = 2e-3
MIN_NATS = 0.01

# The share of each target that goes to the label frequencies. With separable classes, this lets every row influence
# the weights, and not only the rows near the boundary. Scaling the logits then restores the lost confidence.
LABEL_SMOOTHING = 0.05
INTERCEPT = 3.0  # the value of the constant feature; above 1, so that the intercept is penalised less
FIRST_PENALTY = 0.05  # times the mean squared length of a row
PENALTY_FACTOR = 4.0  # each fit also tries the previous penalty times and divided by this
SCALES = np.array([0.12, 0.25, 0.5, 0.7, 1, 1.3, 1.7, 2.2, 3], np.float32)
# The nats that a change of the penalty or the scale must save, so that a few labels cannot change either.
PENALTY_CHANGE_COST = 1.0
SCALE_COSTS = (SCALES - 1) ** 2
MIN_VALIDATION_ROWS = 24  # with fewer new rows than this, no other penalty is tried
MAX_GROWTH = 3  # a fit to more than this many times the previous fit's rows is preceded by a fit to half of them


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """The probabilities, and their logarithms."""
    log_p = logits - logits.max(axis=0)
    # The floor avoids denormal numbers, which are slow.
    p = np.exp(np.maximum(log_p, -40))
    total = p.sum(axis=0)
    p /= total
    log_p -= np.log(total)
    return p, log_p


def contrast_basis(classes: int) -> Floats:
    """Orthonormal columns that each sum to zero. A softmax ignores the logits' mean, so this saves a row of weights."""
    basis: Floats = np.linalg.qr(np.eye(classes)[:, :-1] - 1 / classes)[0].astype(np.float32)
    return basis


def fit_weights(x: Floats, targets: Floats, basis: Floats, offset: Floats, penalty: float, weights: Floats) -> Floats:
    """Starting from `weights`, fit `softmax(basis @ weights @ x.T + offset)` to the targets.

    The objective is the KL divergence plus `penalty` times half the squared weights.
    """
    log_targets = np.log(targets)

    def evaluate(weights: Floats, logits: Floats) -> tuple[float, Floats]:
        p, log_p = softmax(logits)
        log_p -= log_targets
        return float(penalty / 2 * np.vdot(weights, weights) - np.vdot(targets, log_p)), p

    logits = basis @ (weights @ x.T) + offset
    objective, p = evaluate(weights, logits)
    direction = np.zeros_like(weights)
    last_gradient = None
    small_steps = 0
    for _ in range(MAX_STEPS):
        gradient = (basis.T @ (p - targets)) @ x + penalty * weights
        if last_gradient is not None:
            # The Polak-Ribiere formula.
            direction *= max(np.vdot(gradient, gradient - last_gradient) / np.vdot(last_gradient, last_gradient), 0)
        direction -= gradient
        slope = float(np.vdot(gradient, direction))
        if slope >= 0:
            direction = -gradient
            slope = -float(np.vdot(gradient, gradient))
        last_gradient = gradient
        if slope > -1e-12:
            break

        # A backtracking line search, from the length of a Newton step. The logits are linear in that length, so the
        # search needs no further pass over `x`.
        logit_direction = basis @ (direction @ x.T)
        weighted = p * logit_direction
        curvature = np.vdot(weighted, logit_direction) - np.square(weighted.sum(axis=0)).sum()
        length = -slope / (max(float(curvature), 0) + penalty * float(np.vdot(direction, direction)))
        for _ in range(MAX_HALVINGS):
            new_weights = weights + length * direction
            new_logits = logits + length * logit_direction
            new_objective, p = evaluate(new_weights, new_logits)
            gain = objective - new_objective
            if gain >= -1e-4 * length * slope:
                break
            length /= 2
        else:
            return weights
        weights = new_weights
        logits = new_logits
        objective = new_objective
        small_steps = small_steps + 1 if gain < MIN_GAIN * objective + MIN_NATS else 0
        if small_steps == PATIENCE:
            break
    return weights


@dataclass(frozen=True)
class _Fit:
    rows: Indices
    penalty: float
    weights: Floats
    log_frequencies: Floats
    scale_losses: Floats  # each scale's loss on rows that the earlier fits had not seen; older rows count for less


def _scale_losses(logits: Floats, log_frequencies: Floats, labels: Indices) -> Floats:
    losses = np.zeros(len(SCALES))
    for chunk in chunks(len(labels), len(SCALES) * len(logits), 2**16):
        _, log_p = softmax(SCALES[:, None] * logits[:, None, chunk] + log_frequencies[:, None])
        losses -= log_p[labels[chunk], :, np.arange(log_p.shape[2])].sum(axis=0)
    return losses


class LogisticPredictor:
    """Each fit continues from a fit to about half of its rows. The other half validates the penalty and the scale."""

    def __init__(self, data: ProbeInput) -> None:
        self.data = data
        self.basis = contrast_basis(data.n_classes)
        self.initial = _Fit(
            rows=np.empty(0, np.int64),
            penalty=FIRST_PENALTY * data.mean_squared_length(),
            weights=np.zeros((data.n_classes - 1, data.x.shape[1] + 1), np.float32),
            log_frequencies=np.zeros((data.n_classes, 1), np.float32),
            scale_losses=np.zeros(len(SCALES)),
        )
        self.latest = self.initial

    def _features(self, rows: Indices) -> Floats:
        x = np.empty((len(rows), self.data.x.shape[1] + 1), np.float32)
        x[:, -1] = INTERCEPT
        for chunk in chunks(len(x), x.shape[1], 2**16):
            x[chunk, :-1] = self.data.standardized(rows[chunk], np.float32)
        return x

    def _weights(self, x: Floats, labels: Indices, log_frequencies: Floats, penalty: float, start: Floats) -> Floats:
        targets = np.repeat(LABEL_SMOOTHING * np.exp(log_frequencies), len(labels), axis=1)
        targets[labels, np.arange(len(labels))] += 1 - LABEL_SMOOTHING
        return fit_weights(x, targets, self.basis, log_frequencies, penalty, start)

    def _extend(self, old: _Fit, rows: Indices, x: Floats) -> _Fit:
        """Fit `rows`, which begin with the old fit's rows. The rest choose the penalty first."""
        labels = self.data.labels[rows]
        n_old = len(old.rows)
        penalties = [old.penalty]
        if n_old and len(rows) - n_old >= MIN_VALIDATION_ROWS:
            penalties += [old.penalty * PENALTY_FACTOR, old.penalty / PENALTY_FACTOR]

        candidates = []
        for penalty in penalties:
            weights = old.weights
            change_cost = 0.0
            if penalty != old.penalty:
                weights = self._weights(x[:n_old], labels[:n_old], old.log_frequencies, penalty, weights)
                change_cost = PENALTY_CHANGE_COST
            logits = self.basis @ (weights @ x[n_old:].T)
            losses = _scale_losses(logits, old.log_frequencies, labels[n_old:])
            candidates.append(((losses + SCALE_COSTS).min() + change_cost, penalty, weights, losses))
        _, penalty, weights, losses = min(candidates, key=lambda candidate: candidate[0])

        log_frequencies = smoothed_log_frequencies(labels, self.data.n_classes).astype(np.float32)[:, None]
        weights = self._weights(x, labels, log_frequencies, penalty, weights)
        return _Fit(rows, penalty, weights, log_frequencies, losses + old.scale_losses / 2)

    def _scaled_weights(self, sent: Indices) -> Floats:
        """Fit `sent`, which becomes the latest fit."""
        n_latest = len(self.latest.rows)
        continues_latest = n_latest < len(sent) and np.array_equal(sent[:n_latest], self.latest.rows)
        fit = self.latest if continues_latest else self.initial
        x = self._features(sent)
        cuts = [len(sent)]
        while cuts[0] > MAX_GROWTH * len(fit.rows):
            halves = cut_points(self.data.groups[sent[: cuts[0]]], (50, 100))
            if len(halves) == 1 or halves[0] <= len(fit.rows):
                break
            cuts.insert(0, halves[0])
        for cut in cuts:
            fit = self._extend(fit, sent[:cut], x[:cut])
        self.latest = fit
        return np.asarray(SCALES[(fit.scale_losses + SCALE_COSTS).argmin()] * fit.weights)

    def __call__(self, sent: Indices, block: Indices) -> Floats:
        """Log-probabilities for the rows of `block`. Only the labels of `sent` are read."""
        weights = self._scaled_weights(sent)
        parts = chunks(len(block), weights.shape[1])
        contrasts = np.hstack([weights @ self._features(block[part]).T for part in parts])
        _, log_p = softmax(self.basis @ contrasts + self.latest.log_frequencies)
        return log_p.T

    def fit(self, rows: Indices) -> Fitted:
        weights = self.basis @ self._scaled_weights(rows)
        biases = INTERCEPT * weights[:, -1] + self.latest.log_frequencies[:, 0]
        return Fitted(Network([(weights[:, :-1], biases)]), (self.data.standardization,))
