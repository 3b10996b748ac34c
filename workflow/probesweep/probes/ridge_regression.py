"""The ridge probe's predictions.

Ridge regression on one-hot labels is fitted at every penalty at once. Its leave-one-group-out predictions then choose
the penalty, and calibrate the regression's outputs into probabilities. Only the labels already sent are used.
For a task with numbers as targets, they choose the penalty with the least squared error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probesweep.probes.fitted import Fitted, Network
from probesweep.probes.kinds import RIDGE_CALIBRATION_ENTRIES, RIDGE_PENALTIES
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, chunks, log_softmax

RELATIVE_PENALTIES = np.logspace(-4, 3, RIDGE_PENALTIES)  # times the mean squared length of a row
# Predicted numbers are not scaled up again as logits are, so a weak direction needs a lower penalty to come through.
NUMBER_PENALTIES = np.logspace(-7, 3, 21)
# The calibration has two parameters, with Gaussian priors: the scale of the predictions once they have unit variance,
# and the weight of the log label frequencies.
PRIOR_MEAN = np.array([0.0, 1.0])
PRIOR_PRECISION = np.array([1 / 4, 1 / 4])
MAX_NEWTON_STEPS = 100
# The nats that the regression must save before it is used, because the best of many penalties saves a little by chance.
MIN_SAVING = 2.0


@dataclass(frozen=True)
class Calibration:
    """logits = scale * (the prediction at this penalty) + bias."""

    penalty: int  # an index into the penalties
    scale: float
    bias: Floats


def _log_normaliser_sums(parameters: Floats, predictions: Floats, log_frequencies: Floats) -> Floats:
    """The log of the softmax's normaliser, its gradient and its Hessian in the two parameters, summed over the rows.

    `parameters` is penalties x 2, `predictions` is penalties x classes x rows, and the result is penalties x 7.
    """
    p = parameters[:, :1, None] * predictions + parameters[:, 1:, None] * log_frequencies[:, None]
    highest = p.max(axis=1, keepdims=True)
    np.exp(p - highest, out=p)
    total = p.sum(axis=1, keepdims=True)
    p /= total
    log_normaliser = (highest + np.log(total))[:, 0]

    # The gradient is the mean of the two features under `p`, and the Hessian is their covariance.
    weighted = p * predictions
    mean_prediction = weighted.sum(axis=1)
    mean_frequency = log_frequencies @ p
    prediction_variance = np.einsum("pkn,pkn->pn", weighted, predictions) - mean_prediction * mean_prediction
    covariance = log_frequencies @ weighted - mean_prediction * mean_frequency
    frequency_variance = log_frequencies**2 @ p - mean_frequency * mean_frequency
    hessian = [prediction_variance, covariance, covariance, frequency_variance]
    sums: Floats = np.sum([log_normaliser, mean_prediction, mean_frequency, *hessian], axis=2).T
    return sums


def _fit_calibration(predictions: Floats, log_frequencies: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Each penalty's two parameters and their loss, by damped Newton steps for all penalties at once."""
    rows = np.arange(len(labels))
    observed = np.column_stack(
        np.broadcast_arrays(predictions[:, labels, rows].sum(axis=1), log_frequencies[labels].sum())
    )
    best = np.tile(PRIOR_MEAN, (len(predictions), 1))
    best_loss = np.full(len(best), np.inf)
    step = np.zeros_like(best)
    active = np.arange(len(best))  # the penalties that are still being fitted
    for _ in range(MAX_NEWTON_STEPS):
        trial = best[active] + step[active]
        by_chunk = [
            _log_normaliser_sums(trial, predictions[active, :, chunk], log_frequencies)
            for chunk in chunks(len(labels), len(active) * len(log_frequencies), 2**16)
        ]
        sums = np.sum(by_chunk, axis=0)
        offset = trial - PRIOR_MEAN
        loss = offset**2 @ PRIOR_PRECISION / 2 + sums[:, 0] - (trial * observed[active]).sum(axis=1)
        gradient = sums[:, 1:3] - observed[active] + offset * PRIOR_PRECISION
        hessian = sums[:, 3:].reshape(-1, 2, 2) + np.diag(PRIOR_PRECISION)
        newton_step = -np.linalg.solve(hessian, gradient[..., None])[..., 0]

        improved = loss <= best_loss[active]
        best[active[improved]] = trial[improved]
        best_loss[active[improved]] = loss[improved]
        step[active] = np.where(improved[:, None], newton_step, step[active] / 2)
        # The priors make the loss strongly convex, so its gradient bounds its minimum. That ends most fits early.
        lower_bound = loss - gradient**2 @ (0.5 / PRIOR_PRECISION)
        may_win = lower_bound <= best_loss.min(where=best[:, 0] > 0, initial=np.inf)
        is_moving = np.abs(step[active]).max(axis=1) > 1e-4
        active = active[may_win & is_moving]
        if not len(active):
            break
    return best, best_loss


def calibrate(left_out: Floats, labels: Indices, counts: Indices) -> Calibration:
    """Choose the cheapest of the uniform code, the label frequencies, and the calibrated regression at each penalty.

    `left_out` is penalties x classes x rows, and is overwritten. `counts` counts all the labels that were sent.
    """
    _, classes, n = left_out.shape
    log_frequencies = np.log((counts + 1) / (counts.sum() + classes))
    # Using the frequencies costs a nat for each class, so that a few labels cannot move the code away from uniform.
    frequencies_cost = float(classes)
    std = np.sqrt(np.einsum("pkn,pkn->p", left_out, left_out) / (classes * n)) + 1e-9
    left_out /= std[:, None, None]
    parameters, losses = _fit_calibration(left_out, log_frequencies - log_frequencies.mean(), labels)
    # A negative scale would exploit an artefact of leaving groups out, and not any information in the vectors.
    losses[parameters[:, 0] <= 0] = np.inf
    best = int(losses.argmin())
    scale, frequency_weight = parameters[best]

    uniform = Calibration(0, 0.0, np.zeros(classes))
    frequencies = Calibration(0, 0.0, log_frequencies)
    regression = Calibration(best, scale / std[best], frequency_weight * log_frequencies)
    candidates = [
        (n * np.log(classes), uniform),
        (frequencies_cost - log_frequencies[labels].sum(), frequencies),
        (frequencies_cost + MIN_SAVING + losses[best], regression),
    ]
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _left_out_residuals(components: Floats, shrinkage: Floats, residuals: Floats) -> Floats:
    """Solve (I - H) e = r for groups of one size, where H is a group's block of the hat matrix.

    components: groups x size x rank; shrinkage: penalties x rank; residuals: penalties x groups x size x classes.
    """
    n_groups, size, rank = components.shape
    if size <= 2:
        # Single rows and pairs use Cramer's rule, because a call to LAPACK for each takes several times as long.
        diagonal = 1 - (shrinkage @ (components**2).reshape(-1, rank).T).reshape(-1, n_groups, size, 1)
        if size == 1:
            return residuals / diagonal
        off_diagonal = (shrinkage @ (components[:, 0] * components[:, 1]).T)[..., None, None]
        determinant = diagonal[:, :, :1] * diagonal[:, :, 1:] - off_diagonal**2
        return (diagonal[:, :, ::-1] * residuals + off_diagonal * residuals[:, :, ::-1]) / determinant
    # Loop over a group's rows or over the penalties, whichever are fewer.
    if size <= len(shrinkage):
        hat = np.empty((len(shrinkage), n_groups, size, size))
        for i in range(size):
            for j in range(i + 1):
                hat[..., i, j] = hat[..., j, i] = shrinkage @ (components[:, i] * components[:, j]).T
        return np.linalg.solve(np.eye(size) - hat, residuals)
    transposed = components.transpose(0, 2, 1)
    result = np.empty_like(residuals)
    if size <= rank:
        for index, factors in enumerate(shrinkage):
            result[index] = np.linalg.solve(np.eye(size) - (components * factors) @ transposed, residuals[index])
        return result
    # A group that is larger than the rank is cheaper to solve in the space of the features, by Woodbury's identity.
    gram = transposed @ components
    for index, factors in enumerate(shrinkage):
        correction = np.linalg.solve(np.diag(1 / factors) - gram, transposed @ residuals[index])
        result[index] = residuals[index] + components @ correction
    return result


class RidgePath:
    """Ridge regression of one-hot labels on standardised rows, with an unpenalised intercept, at every penalty.

    One eigendecomposition serves all penalties. It is of the rows' Gram matrix or the columns', whichever is smaller.
    """

    relative_penalties = RELATIVE_PENALTIES

    mean: Floats
    _eigenvalues: Floats
    _products: Floats  # of each principal component with each class's targets
    _components: Callable[[Indices], Floats]  # from indices into `rows` to those rows' principal components
    _to_columns: Callable[[Floats], Floats]  # from weights on the principal components to weights on the columns

    def __init__(self, data: ProbeInput, rows: Indices) -> None:
        self.data = data
        self.rows = rows
        self.penalties = self.relative_penalties * data.mean_squared_length()
        self.counts = self._target_sums()
        if len(rows) <= data.x.shape[1]:
            self._decompose_rows()
        else:
            self._decompose_columns()

    def _decompose_rows(self) -> None:
        x = self.data.standardized(self.rows)
        self.mean = x.mean(axis=0)
        x -= self.mean
        eigenvalues, eigenvectors = np.linalg.eigh(x @ x.T)
        nonzero = eigenvalues > 1e-12 * eigenvalues[-1]
        self._eigenvalues = eigenvalues[nonzero]
        components = eigenvectors[:, nonzero] * np.sqrt(self._eigenvalues)
        self._products = components.T @ self._targets(self.rows)
        # These functions must not refer to `self`: a reference cycle would keep the arrays in memory.
        self._components = lambda indices: components[indices]
        self._to_columns = lambda weights: x.T @ (components @ (weights / eigenvalues[nonzero, None]))

    def _decompose_columns(self) -> None:
        data, rows = self.data, self.rows
        width = data.x.shape[1]
        gram = np.zeros((width, width))
        products = np.zeros((width, len(self.counts)))
        for chunk in chunks(len(rows), width, 2**22):
            x = data.standardized(rows[chunk])
            gram += x.T @ x
            products += x.T @ self._targets(rows[chunk])
        self.mean = mean = products.sum(axis=1) / len(rows)
        products -= np.outer(mean, self.counts)
        eigenvalues, axes = np.linalg.eigh(gram - len(rows) * np.outer(mean, mean))
        self._eigenvalues = eigenvalues.clip(min=0)
        self._products = axes.T @ products
        self._components = lambda indices: (data.standardized(rows[indices]) - mean) @ axes
        self._to_columns = lambda weights: axes @ weights

    def _targets(self, rows: Indices) -> Floats:
        return np.asarray(self.data.labels[rows][..., None] == np.arange(self.data.n_classes), np.float64)

    def _target_sums(self) -> NDArray[Any]:
        return np.bincount(self.data.labels[self.rows], minlength=self.data.n_classes)

    def weights(self, penalty: int) -> Floats:
        """The weights (width x classes) at the penalty with this index."""
        return self._to_columns(self._products / (self._eigenvalues + self.penalties[penalty])[:, None])

    def left_out(self, count: int) -> Floats:
        """Each row's prediction from a fit without its group, minus that fit's mean target.

        The result is penalties x classes x the first `count` rows, which must be whole groups.
        """
        n = len(self.rows)
        classes, penalties = len(self.counts), len(self.penalties)
        # The intercept is one more component, of unit length and with no penalty.
        shrinkage = np.column_stack([1 / (self._eigenvalues + self.penalties[:, None]), np.ones(penalties)])
        products = np.vstack([self._products, self.counts / np.sqrt(n)])
        coefficients = (shrinkage.T[:, :, None] * products[:, None]).reshape(len(products), -1)

        groups = self.data.groups[self.rows[:count]]
        by_group = np.argsort(groups, kind="stable")
        _, starts, sizes = np.unique(groups[by_group], return_index=True, return_counts=True)
        result = np.empty((penalties, classes, count))
        # Groups of the same size are solved together.
        for size in np.unique(sizes):
            members = by_group[starts[sizes == size, None] + np.arange(size)]  # groups x size
            for chunk in chunks(len(members), size * (self.data.x.shape[1] + penalties * classes)):
                rows = self.rows[members[chunk]]
                components = np.column_stack([self._components(members[chunk].ravel()), np.full(rows.size, n**-0.5)])
                targets = self._targets(rows)
                fitted = (components @ coefficients).reshape(*rows.shape, penalties, classes)
                residuals = targets - fitted.transpose(2, 0, 1, 3)
                errors = _left_out_residuals(components.reshape(*rows.shape, -1), shrinkage, residuals)
                mean_of_others = (self.counts - targets.sum(axis=1, keepdims=True)) / (n - size)
                result[:, :, members[chunk]] = (targets - errors - mean_of_others).transpose(0, 3, 1, 2)
        return result

    def _calibration_rows(self) -> int:
        """A large task is calibrated on its first groups. The groups are in random order, so those are a sample."""
        groups = self.data.groups[self.rows]
        group_ends = np.append(np.flatnonzero(np.diff(groups)) + 1, len(groups))
        return int(group_ends[np.searchsorted(group_ends[:-1], RIDGE_CALIBRATION_ENTRIES // len(self.counts))])

    def calibrated(self) -> Calibration:
        count = self._calibration_rows()
        return calibrate(self.left_out(count), self.data.labels[self.rows[:count]], self.counts)


class NumberRidgePath(RidgePath):
    """The same for numbers. A scaled value z has the targets z and 1 - z, which sum to 1 as one-hot labels do."""

    relative_penalties = NUMBER_PENALTIES

    def __init__(self, data: ProbeInput, rows: Indices) -> None:
        self._centre = float(data.labels[rows].mean())
        self._unit = float(np.ptp(data.labels[rows])) or 1.0
        super().__init__(data, rows)

    def _targets(self, rows: Indices) -> Floats:
        z = (self.data.labels[rows] - self._centre) / self._unit
        return np.stack([z, 1 - z], axis=-1)

    def _target_sums(self) -> Floats:
        return np.asarray(self._targets(self.rows).sum(axis=0))

    def calibrated(self) -> Calibration:
        """The penalty with the least squared error on left-out groups. The first output is then the number itself."""
        count = self._calibration_rows()
        z = self._targets(self.rows[:count])[:, 0]
        groups = self.data.groups[self.rows[:count]]
        mean_of_others = (self.counts[0] - np.bincount(groups, z)[groups]) / (
            len(self.rows) - np.bincount(groups)[groups]
        )
        errors = z - mean_of_others - self.left_out(count)[:, 0]
        return Calibration(int((errors**2).sum(axis=1).argmin()), self._unit, np.full(2, self._centre))


def ridge_path(data: ProbeInput, rows: Indices) -> RidgePath:
    return (NumberRidgePath if data.target == "numbers" else RidgePath)(data, rows)


def _calibrated_weights(data: ProbeInput, rows: Indices) -> tuple[Floats, Floats]:
    """The weights (width x outputs) on standardised rows, and the bias."""
    path = ridge_path(data, rows)
    calibration = path.calibrated()
    weights = calibration.scale * path.weights(calibration.penalty)
    return weights, calibration.bias - path.mean @ weights


def fit_ridge(data: ProbeInput, rows: Indices) -> Fitted:
    weights, bias = _calibrated_weights(data, rows)
    outputs = data.n_classes or 1
    network = Network([(weights.T[:outputs], bias[:outputs])], classifies=data.target == "classes")
    return Fitted(network, (data.standardization,))


class RidgePredictor:
    def __init__(self, data: ProbeInput) -> None:
        self.data = data

    def __call__(self, sent: Indices, block: Indices) -> Floats:
        """Log-probabilities for the rows of `block`. Only the labels of `sent` are read."""
        data = self.data
        # A single group cannot be left out, so the code stays uniform.
        if np.ptp(data.groups[sent]) == 0:
            return log_softmax(np.zeros((len(block), data.n_classes)))
        weights, bias = _calibrated_weights(data, sent)
        log_p = np.empty((len(block), data.n_classes))
        for chunk in chunks(len(block), sum(weights.shape)):
            log_p[chunk] = log_softmax(data.standardized(block[chunk]) @ weights + bias)
        return log_p
