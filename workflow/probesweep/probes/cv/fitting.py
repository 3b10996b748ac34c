"""Making the folds, and training in each."""

from typing import Any

import numpy as np

from probesweep.errors import ProbesweepError
from probesweep.probes.cell import Cell, Draw, Indices
from probesweep.probes.cv import CvProbe, require_rows_for_folds
from probesweep.probes.metrics import commonest_share, held_out_metrics
from probesweep.probes.network import Network, initial_layers
from probesweep.probes.score import Fold, Score


def stratified_folds(cell: Cell, count: int) -> list[tuple[Indices, Indices]]:
    """Training and test rows of each fold. Groups stay whole."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    require_rows_for_folds(count, int(np.bincount(cell.labels).max()))
    state = int(cell.rng(Draw.ORDER).integers(2**32))
    if len(np.unique(cell.groups)) == len(cell.groups):
        splits = StratifiedKFold(count, shuffle=True, random_state=state).split(cell.x, cell.labels)
    else:
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=state)
        splits = splitter.split(cell.x, cell.labels, cell.groups)
    folds = list(splits)
    if not all(len(test) for _, test in folds):
        raise ProbesweepError(f"The task's groups do not fill {count} folds. Lower the probe's `folds`.")
    return folds


def score_cv(cell: Cell, probe: CvProbe) -> Score:
    x = probe.inputs(cell)
    sizes = probe.layer_sizes(x.shape[1], cell.n_classes)
    network = Network(initial_layers(sizes, cell.rng(Draw.WEIGHTS)), x, cell.labels, probe.batch)
    folds, priors = [], []
    for fold, (train, test) in enumerate(stratified_folds(cell, probe.folds)):
        network.restart()
        rng = cell.rng(Draw.TRAINING, fold)
        for _ in range(probe.epochs):
            network.train_epoch(rng.permutation(train), probe.learning_rate, probe.dropout, rng)
        predicted = network.log_probabilities(test).argmax(axis=1)
        folds.append(Fold(fold=fold, rows=len(test), **held_out_metrics(cell, test, predicted)))
        # By fold, like the accuracy, so that always naming the commonest label cannot come out ahead.
        priors.append(commonest_share(cell.labels[test]))

    def mean(metric: str) -> Any:
        values = [dict[str, Any](fold)[metric] for fold in folds]
        return None if None in values else float(np.mean(values))

    means = {metric: mean(metric) for metric in ("accuracy", "f1_macro", "f1_weighted", "qwk")}
    return Score(n=len(x), n_classes=cell.n_classes, accuracy_prior=float(np.mean(priors)), folds=folds, **means)
