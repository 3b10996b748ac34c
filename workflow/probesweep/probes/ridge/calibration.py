"""Turning ridge predictions into probabilities, from the labels already sent and nothing else."""

from dataclasses import dataclass

import numpy as np

from probesweep.probes.cell import Floats, Indices, log_softmax

# Gaussian priors on the scale of the predictions (at unit spread) and on the weight of the label frequencies.
PRIOR_MEAN = np.array([0.0, 1.0])
PRIOR_PRECISION = np.array([1 / 4, 1 / 4])
# What using the vectors must save, in nats: the best of many penalties gains a little by luck.
VECTORS_TOLL = 2.0


@dataclass(frozen=True)
class Calibration:
    """logits = scale * prediction + bias."""

    penalty: int
    scale: float
    bias: Floats


def _fit(predictions: Floats, log_frequencies: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Damped Newton steps for all penalties at once; `predictions` is penalties x classes x rows."""
    rows = np.arange(len(labels))
    frequencies = log_frequencies[:, None]
    observed = np.column_stack(
        np.broadcast_arrays(predictions[:, labels, rows].sum(axis=1), log_frequencies[labels].sum())
    )
    best = np.tile(PRIOR_MEAN, (len(predictions), 1))
    step, lowest = np.zeros_like(best), np.full(len(best), np.inf)
    active = np.arange(len(best))
    for _ in range(100):
        trial, values = best[active] + step[active], predictions[active]
        log_p = log_softmax(trial[:, :1, None] * values + trial[:, 1:, None] * frequencies, axis=1)
        offset = trial - PRIOR_MEAN
        loss = offset**2 @ PRIOR_PRECISION / 2 - log_p[:, labels, rows].sum(axis=1)
        p = np.exp(log_p)
        features = np.stack(np.broadcast_arrays(values, frequencies), axis=1)
        weighted = features * p[:, None]
        means = weighted.sum(axis=2)
        gradient = means.sum(axis=2) - observed[active] + offset * PRIOR_PRECISION
        squares = weighted.reshape(len(p), 2, -1) @ features.reshape(len(p), 2, -1).transpose(0, 2, 1)
        hessian = squares - means @ means.transpose(0, 2, 1) + np.diag(PRIOR_PRECISION)
        newton = -np.linalg.solve(hessian, gradient[..., None])[..., 0]

        better = loss <= lowest[active]
        best[active[better]], lowest[active[better]] = trial[better], loss[better]
        step[active] = np.where(better[:, None], newton, step[active] / 2)
        active = active[np.abs(step[active]).max(axis=1) > 1e-5]
        if not len(active):
            break
    return best, lowest


def calibrate(left_out: Floats, labels: Indices) -> Calibration:
    """The cheapest of the uniform code, the label frequencies, and the ridge fit at each penalty.

    `left_out` is penalties x rows x classes. The frequencies pay a toll too, so that a handful of labels
    does not draw the code away from uniform.
    """
    _, n, classes = left_out.shape
    log_frequencies = np.log((np.bincount(labels, minlength=classes) + 1) / (n + classes))
    frequencies_toll = float(classes)
    spread = np.sqrt((left_out**2).mean(axis=(1, 2))) + 1e-9
    predictions = np.ascontiguousarray(left_out.transpose(0, 2, 1)) / spread[:, None, None]
    fitted, losses = _fit(predictions, log_frequencies - log_frequencies.mean(), labels)
    # A negative scale would exploit an artefact of leaving out, and not anything in the vectors.
    losses[fitted[:, 0] <= 0] = np.inf
    best = int(losses.argmin())
    candidates = [
        (n * np.log(classes), Calibration(0, 0.0, np.zeros(classes))),
        (frequencies_toll - log_frequencies[labels].sum(), Calibration(0, 0.0, log_frequencies)),
        (
            frequencies_toll + VECTORS_TOLL + losses[best],
            Calibration(best, fitted[best, 0] / spread[best], fitted[best, 1] * log_frequencies),
        ),
    ]
    return min(candidates, key=lambda candidate: candidate[0])[1]
