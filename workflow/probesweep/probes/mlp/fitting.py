"""Splitting the rows, and training with early stopping."""

import numpy as np

from probesweep.errors import ProbesweepError
from probesweep.probes.cell import Cell, Draw, Floats, Indices
from probesweep.probes.metrics import held_out_metrics
from probesweep.probes.mlp import MlpProbe
from probesweep.probes.network import Network, initial_layers
from probesweep.probes.online_code import Coder, coded_score, cut_points, shuffled_by_group
from probesweep.probes.score import Score

MIN_GAIN = 1e-3  # in the mean loss on the development rows, in nats


def split_rows(cell: Cell, groups: Indices) -> tuple[Indices, Indices, Indices]:
    """Training, development and test rows, in random order: 80/10/10 unless the task has its own split."""
    order = shuffled_by_group(groups, cell.rng(Draw.ORDER))
    if cell.splits is None:
        parts = np.split(order, cut_points(groups[order], (80, 90, 100))[:-1])
    else:
        parts = [order[cell.splits[order] == name] for name in ("train", "dev", "test")]
        if not len(parts[1]):
            parts[:2] = np.split(parts[0], cut_points(groups[parts[0]], (90, 100))[:-1])
    if len(parts) < 3:
        raise ProbesweepError(
            "The task's groups are too large to give training, development and test rows. "
            "Give it a `split` column, or use the `ridge` probe."
        )
    return parts[0], parts[1], parts[2]


def score_mlp(cell: Cell, probe: MlpProbe) -> Score:
    x = probe.inputs(cell)
    groups = cell.groups if probe.keep_groups or cell.of_spans else np.arange(len(x))
    train, dev, test = split_rows(cell, groups)
    sizes = probe.layer_sizes(x.shape[1], cell.n_classes)
    network = Network(initial_layers(sizes, cell.rng(Draw.WEIGHTS)), x, cell.labels, probe.batch)

    def fit_and_predict(sent: Indices, block: Indices) -> Floats:
        network.restart()
        rng = cell.rng(Draw.TRAINING, len(sent))
        best_loss, best_weights, stale_epochs = np.inf, network.weights.copy(), 0
        for _ in range(probe.epochs):
            network.train_epoch(rng.permutation(sent), probe.learning_rate)
            loss = -network.log_probabilities(dev)[np.arange(len(dev)), cell.labels[dev]].mean()
            if loss < best_loss - MIN_GAIN:
                best_loss, stale_epochs = loss, 0
                best_weights[:] = network.weights
            elif (stale_epochs := stale_epochs + 1) == probe.patience:
                break
        network.weights[:] = best_weights
        return network.log_probabilities(block)

    # The recipe has no fallback: a probe that fails to train shows as one.
    coder = Coder(cell, fit_and_predict, fallback=False)
    predicted = fit_and_predict(train, test).argmax(axis=1)
    cuts = cut_points(groups[train], probe.portions)
    return coded_score(cell, train, cuts, coder(train, cuts), held_out_metrics(cell, test, predicted))
