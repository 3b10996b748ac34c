"""Ridge regression at every penalty at once, with each group left out in turn."""

import numpy as np

from probesweep.probes.cell import Cell, Draw, Floats, Indices, log_softmax
from probesweep.probes.metrics import held_out_metrics
from probesweep.probes.online_code import code_blocks, coded_score, cut_points, shuffled_by_group
from probesweep.probes.ridge import RidgeProbe
from probesweep.probes.ridge.calibration import calibrate
from probesweep.probes.score import Score

RELATIVE_PENALTIES = np.logspace(-4, 3, 15)  # times the mean squared length of a row


def principal_scores(centred: Floats) -> tuple[Floats, Floats]:
    """Orthogonal columns with the same row products as `centred`, and their squared lengths."""
    if len(centred) <= centred.shape[1]:
        values, vectors = np.linalg.eigh(centred @ centred.T)
        values = values.clip(min=0)
        return vectors * np.sqrt(values), values
    values, vectors = np.linalg.eigh(centred.T @ centred)
    return centred @ vectors, values.clip(min=0)


def _left_out_residuals(scores: Floats, shrink: Floats, residuals: Floats) -> Floats:
    """Solve (I - H) e = r for groups of one size, where H is a group's block of the hat matrix.

    scores: groups x size x rank; shrink: penalties x rank; residuals: penalties x groups x size x classes.
    """
    count, size, rank = scores.shape
    if size <= len(shrink):
        hat = np.empty((len(shrink), count, size, size))
        for a in range(size):
            for b in range(a + 1):
                hat[..., a, b] = hat[..., b, a] = shrink @ (scores[:, a] * scores[:, b]).T
        return np.linalg.solve(np.eye(size) - hat, residuals)
    across = scores.transpose(0, 2, 1)
    result = np.empty_like(residuals)
    # A group larger than the rank is cheaper in the space of the features (Woodbury's identity).
    gram = across @ scores if size > rank else None
    for index, factors in enumerate(shrink):
        if gram is None:
            result[index] = np.linalg.solve(np.eye(size) - (scores * factors) @ across, residuals[index])
        else:
            correction = np.linalg.solve(np.diag(1 / factors) - gram, across @ residuals[index])
            result[index] = residuals[index] + scores @ correction
    return result


def fit_path(centred: Floats, targets: Floats, groups: Indices, penalties: Floats) -> tuple[Floats, Floats]:
    """Ridge regression with a free intercept at every penalty, from one eigendecomposition.

    Returns the residuals, and what a fit without each row's group predicts for it beyond that fit's mean
    target. Both are penalties x rows x classes.
    """
    n, classes = targets.shape
    scores, lengths = principal_scores(centred)
    scores = np.column_stack([scores, np.full(n, n**-0.5)])
    shrink = np.column_stack([1 / (lengths + penalties[:, None]), np.ones(len(penalties))])
    coefficients = shrink.T[:, :, None] * (scores.T @ targets)[:, None, :]
    fitted = (scores @ coefficients.reshape(len(coefficients), -1)).reshape(n, -1, classes)
    residuals = targets - fitted.transpose(1, 0, 2)

    by_group = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[by_group], return_index=True, return_counts=True)
    left_out = np.empty_like(residuals)
    for size in np.unique(sizes):
        rows = by_group[starts[sizes == size, None] + np.arange(size)]
        others_mean = (targets.sum(axis=0) - targets[rows].sum(axis=1, keepdims=True)) / (n - size)
        errors = _left_out_residuals(scores[rows], shrink, residuals[:, rows])
        left_out[:, rows] = targets[rows] - errors - others_mean
    return residuals, left_out


class RidgeCoder:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.x = cell.standardized()
        self.penalties = RELATIVE_PENALTIES * (np.vdot(self.x, self.x) / len(self.x) or 1)
        self.latest: tuple[Indices, Floats] | None = None

    def __call__(self, sent: Indices, block: Indices) -> Floats:
        """Log-probabilities for `block`. Of the labels, only those of `sent` are read."""
        labels, groups, classes = self.cell.labels[sent], self.cell.groups[sent], self.cell.n_classes
        logits = np.zeros((len(block), classes))
        if groups.min() != groups.max():
            centred = self.x[sent]
            mean = centred.mean(axis=0)
            centred -= mean
            residuals, left_out = fit_path(centred, np.eye(classes)[labels], groups, self.penalties)
            chosen = calibrate(left_out, labels)
            weights = centred.T @ residuals[chosen.penalty] / self.penalties[chosen.penalty]
            logits = chosen.scale * (self.x[block] @ weights - mean @ weights) + chosen.bias
        self.latest = block, logits
        return log_softmax(logits)


def score_ridge(cell: Cell, probe: RidgeProbe) -> Score:
    order = shuffled_by_group(cell.groups, cell.rng(Draw.ORDER))
    coder = RidgeCoder(cell)
    blocks = code_blocks(cell, order, cut_points(cell.groups[order], probe.portions), coder)
    if cell.splits is not None:
        coder(np.flatnonzero(cell.splits != "test"), np.flatnonzero(cell.splits == "test"))
    if coder.latest is None:
        raise ValueError("The ridge probe needs at least two groups.")
    held_out, logits = coder.latest
    return coded_score(cell, order, blocks, held_out_metrics(cell, held_out, logits.argmax(axis=1)))
