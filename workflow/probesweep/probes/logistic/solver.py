"""Softmax regression with a penalty on the squared weights, by conjugate gradients in float32.

Arrays are classes x rows, so that the softmax runs along whole rows of memory.
"""

import numpy as np

from probesweep.probes.cell import Floats

MAX_STEPS = 200
# A fit ends when a step gains less than this share of the objective, and these nats.
MIN_GAIN, MIN_NATS = 2e-3, 0.01


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """The probabilities, and their logarithms."""
    log_p = logits - logits.max(axis=0)
    # Denormal numbers are slow.
    p = np.exp(np.maximum(log_p, -40))
    total = p.sum(axis=0)
    p /= total
    log_p -= np.log(total)
    return p, log_p


def contrasts(classes: int) -> Floats:
    """Orthonormal columns that sum to zero. A softmax ignores the rest, so two classes need one row of weights."""
    basis: Floats = np.linalg.qr(np.eye(classes)[:, :-1] - 1 / classes)[0].astype(np.float32)
    return basis


def fit(x: Floats, targets: Floats, basis: Floats, offset: Floats, penalty: float, weights: Floats) -> Floats:
    """From `weights`, lowers the divergence of `softmax(basis @ weights @ x.T + offset)` from the targets.

    The penalty is on half the squared weights.
    """
    log_targets = np.log(targets)

    def evaluate(weights: Floats, logits: Floats) -> tuple[float, Floats]:
        p, log_p = softmax(logits)
        log_p -= log_targets
        return float(penalty / 2 * np.vdot(weights, weights) - np.vdot(targets, log_p)), p

    logits = basis @ (weights @ x.T) + offset
    objective, p = evaluate(weights, logits)
    direction, previous = np.zeros_like(weights), None
    for _ in range(MAX_STEPS):
        gradient = (basis.T @ (p - targets)) @ x + penalty * weights
        if previous is not None:
            # Polak and Ribiere's share of the last direction.
            direction *= max(np.vdot(gradient, gradient - previous) / np.vdot(previous, previous), 0)
        direction -= gradient
        if (slope := float(np.vdot(gradient, direction))) >= 0:
            direction, slope = -gradient, -float(np.vdot(gradient, gradient))
        previous = gradient
        if slope > -1e-12:
            break
        # The logits are linear in the step's length, so the search along it needs no further pass over `x`.
        along = basis @ (direction @ x.T)
        weighted = p * along
        bend = np.vdot(weighted, along) - np.square(weighted.sum(axis=0)).sum()
        length = -slope / (max(float(bend), 0) + penalty * float(np.vdot(direction, direction)))
        for _ in range(30):
            trial, trial_logits = weights + length * direction, logits + length * along
            lowered, p = evaluate(trial, trial_logits)
            if (gain := objective - lowered) >= -1e-4 * length * slope:
                break
            length /= 2
        else:
            break
        weights, logits, objective = trial, trial_logits, lowered
        if gain < MIN_GAIN * objective + MIN_NATS:
            break
    return weights
