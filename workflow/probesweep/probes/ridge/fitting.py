"""Ridge regression at every penalty at once, with each group left out in turn."""

from collections.abc import Callable

import numpy as np

from probesweep.probes.cell import Cell, Floats, Indices, chunks, log_softmax
from probesweep.probes.ridge import CALIBRATION_ENTRIES, PENALTIES
from probesweep.probes.ridge.calibration import Calibration, calibrate

RELATIVE_PENALTIES = np.logspace(-4, 3, PENALTIES)  # times the mean squared length of a row


def _left_out_residuals(scores: Floats, shrink: Floats, residuals: Floats) -> Floats:
    """Solve (I - H) e = r for groups of one size, where H is a group's block of the hat matrix.

    scores: groups x size x rank; shrink: penalties x rank; residuals: penalties x groups x size x classes.
    """
    count, size, rank = scores.shape
    if size <= 2:
        # Single rows and pairs, by Cramer's rule: a call of LAPACK for each would take several times as long.
        own = 1 - (shrink @ (scores**2).reshape(-1, rank).T).reshape(-1, count, size, 1)
        if size == 1:
            return residuals / own
        shared = (shrink @ (scores[:, 0] * scores[:, 1]).T)[..., None, None]
        determinant = own[:, :, :1] * own[:, :, 1:] - shared**2
        return (own[:, :, ::-1] * residuals + shared * residuals[:, :, ::-1]) / determinant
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


class RidgePath:
    """Ridge regression of one-hot labels on standardised rows, with a free intercept, from one eigendecomposition.

    It decomposes the rows' products or the columns', whichever are fewer, and takes many rows a chunk at a time.
    """

    _scores: Callable[[Indices], Floats]  # of some places in `rows`, on the principal axes
    _along_axes: Callable[[Floats], Floats]  # from those axes back to the columns

    def __init__(self, cell: Cell, rows: Indices) -> None:
        self.cell, self.rows = cell, rows
        self.penalties = RELATIVE_PENALTIES * cell.mean_squared_length()
        self.counts = np.bincount(cell.labels[rows], minlength=cell.n_classes)
        width = cell.x.shape[1]
        if len(rows) <= width:
            x = cell.standardized(rows)
            self.mean = x.mean(axis=0)
            x -= self.mean
            lengths, vectors = np.linalg.eigh(x @ x.T)
            real = lengths > 1e-12 * lengths[-1]
            self.lengths = lengths[real]
            scores = vectors[:, real] * np.sqrt(self.lengths)
            self.products = scores.T @ self._targets(rows)
            self._scores = lambda places: scores[places]
            self._along_axes = lambda values: x.T @ (scores @ (values / lengths[real, None]))
        else:
            gram, products = np.zeros((width, width)), np.zeros((width, cell.n_classes))
            for part in chunks(len(rows), width, 2**22):
                x = cell.standardized(rows[part])
                gram += x.T @ x
                products += x.T @ self._targets(rows[part])
            self.mean = mean = products.sum(axis=1) / len(rows)
            products -= np.outer(self.mean, self.counts)
            lengths, axes = np.linalg.eigh(gram - len(rows) * np.outer(self.mean, self.mean))
            self.lengths = lengths.clip(min=0)
            self.products = axes.T @ products
            self._scores = lambda places: (cell.standardized(rows[places]) - mean) @ axes
            self._along_axes = lambda values: axes @ values

    def _targets(self, rows: Indices) -> Floats:
        return np.asarray(self.cell.labels[rows][..., None] == np.arange(self.cell.n_classes), np.float64)

    def weights(self, penalty: int) -> Floats:
        weights: Floats = self._along_axes(self.products / (self.lengths + self.penalties[penalty])[:, None])
        return weights

    def left_out(self, count: int) -> Floats:
        """What a fit without each row's group predicts for it, beyond that fit's mean target.

        It is penalties x classes x the first `count` rows, which must be whole groups.
        """
        n, classes = len(self.rows), self.cell.n_classes
        shrink = np.column_stack([1 / (self.lengths + self.penalties[:, None]), np.ones(PENALTIES)])
        # The intercept is one more column, of unit length and with no penalty.
        products = np.vstack([self.products, self.counts / np.sqrt(n)])
        coefficients = (shrink.T[:, :, None] * products[:, None]).reshape(len(products), -1)

        groups = self.cell.groups[self.rows[:count]]
        by_group = np.argsort(groups, kind="stable")
        _, starts, sizes = np.unique(groups[by_group], return_index=True, return_counts=True)
        result = np.empty((PENALTIES, classes, count))
        for size in np.unique(sizes):
            members = by_group[starts[sizes == size, None] + np.arange(size)]
            for part in chunks(len(members), size * (self.cell.x.shape[1] + PENALTIES * classes)):
                rows = self.rows[members[part]]
                scores = np.column_stack([self._scores(members[part].ravel()), np.full(rows.size, n**-0.5)])
                targets = self._targets(rows)
                fitted = (scores @ coefficients).reshape(*rows.shape, PENALTIES, classes).transpose(2, 0, 1, 3)
                errors = _left_out_residuals(scores.reshape(*rows.shape, -1), shrink, targets - fitted)
                others_mean = (self.counts - targets.sum(axis=1, keepdims=True)) / (n - size)
                result[:, :, members[part]] = (targets - errors - others_mean).transpose(0, 3, 1, 2)
        return result

    def calibrated(self) -> Calibration:
        """The rows come in a random order of groups, so the first groups are a sample."""
        groups = self.cell.groups[self.rows]
        ends = np.append(np.flatnonzero(np.diff(groups)) + 1, len(groups))
        count = ends[np.searchsorted(ends[:-1], CALIBRATION_ENTRIES // self.cell.n_classes)]
        return calibrate(self.left_out(count), self.cell.labels[self.rows[:count]], self.counts)


class RidgePredictor:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def __call__(self, sent: Indices, block: Indices) -> Floats:
        """Log-probabilities for `block`. Of the labels, only those of `sent` are read."""
        cell = self.cell
        if np.ptp(cell.groups[sent]) == 0:
            return log_softmax(np.zeros((len(block), cell.n_classes)))
        path = RidgePath(cell, sent)
        chosen = path.calibrated()
        weights = chosen.scale * path.weights(chosen.penalty)
        bias = chosen.bias - path.mean @ weights
        log_p = np.empty((len(block), cell.n_classes))
        for part in chunks(len(block), sum(weights.shape)):
            log_p[part] = log_softmax(cell.standardized(block[part]) @ weights + bias)
        return log_p
