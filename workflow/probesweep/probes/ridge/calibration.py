"""Turning ridge predictions into probabilities, from the labels already sent and nothing else."""

from dataclasses import dataclass

import numpy as np

from probesweep.probes.cell import Floats, Indices, chunks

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


def _sums(trial: Floats, values: Floats, log_frequencies: Floats) -> Floats:
    """Over some rows, for each penalty: the log of the softmax's normaliser, and its derivatives in `trial`."""
    p = trial[:, :1, None] * values + trial[:, 1:, None] * log_frequencies[:, None]
    highest = p.max(axis=1, keepdims=True)
    np.exp(p - highest, out=p)
    total = p.sum(axis=1, keepdims=True)
    p /= total
    weighted = p * values
    a, b = weighted.sum(axis=1), log_frequencies @ p
    aa, ab, bb = np.einsum("pkn,pkn->pn", weighted, values), log_frequencies @ weighted, log_frequencies**2 @ p
    terms = [(highest + np.log(total))[:, 0], a, b, aa - a * a, ab - a * b, ab - a * b, bb - b * b]
    sums: Floats = np.sum(terms, axis=2).T
    return sums


def _fit(predictions: Floats, log_frequencies: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Damped Newton steps for all penalties at once; `predictions` is penalties x classes x rows."""
    rows = np.arange(len(labels))
    observed = np.column_stack(
        np.broadcast_arrays(predictions[:, labels, rows].sum(axis=1), log_frequencies[labels].sum())
    )
    best = np.tile(PRIOR_MEAN, (len(predictions), 1))
    step, lowest = np.zeros_like(best), np.full(len(best), np.inf)
    active = np.arange(len(best))
    for _ in range(100):
        trial = best[active] + step[active]
        parts = chunks(len(labels), len(active) * len(log_frequencies), 2**16)
        sums = np.sum([_sums(trial, predictions[active, :, part], log_frequencies) for part in parts], axis=0)
        offset = trial - PRIOR_MEAN
        loss = offset**2 @ PRIOR_PRECISION / 2 + sums[:, 0] - (trial * observed[active]).sum(axis=1)
        gradient = sums[:, 1:3] - observed[active] + offset * PRIOR_PRECISION
        hessian = sums[:, 3:].reshape(-1, 2, 2) + np.diag(PRIOR_PRECISION)
        newton = -np.linalg.solve(hessian, gradient[..., None])[..., 0]

        better = loss <= lowest[active]
        best[active[better]], lowest[active[better]] = trial[better], loss[better]
        step[active] = np.where(better[:, None], newton, step[active] / 2)
        # The priors make the loss so convex that its gradient bounds its minimum. That rules out most penalties early.
        hopeful = loss - gradient**2 @ (0.5 / PRIOR_PRECISION) <= lowest.min(where=best[:, 0] > 0, initial=np.inf)
        active = active[hopeful & (np.abs(step[active]).max(axis=1) > 1e-4)]
        if not len(active):
            break
    return best, lowest


def calibrate(left_out: Floats, labels: Indices, counts: Indices) -> Calibration:
    """The cheapest of the uniform code, the label frequencies, and the ridge fit at each penalty.

    `left_out` is penalties x classes x rows, and is overwritten. `counts` are of all the labels sent. The
    frequencies pay a toll too, so that a handful of labels does not draw the code away from uniform.
    """
    _, classes, n = left_out.shape
    log_frequencies = np.log((counts + 1) / (counts.sum() + classes))
    frequencies_toll = float(classes)
    spread = np.sqrt(np.einsum("pkn,pkn->p", left_out, left_out) / (classes * n)) + 1e-9
    left_out /= spread[:, None, None]
    fitted, losses = _fit(left_out, log_frequencies - log_frequencies.mean(), labels)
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
