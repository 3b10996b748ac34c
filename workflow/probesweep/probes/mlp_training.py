"""Training a ReLU network with Adam on the compiled kernel, and the two probes that do so: `mlp` and `cv`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from probesweep.errors import ProbesweepError
from probesweep.probes import mlp_kernel
from probesweep.probes.fitted import Fitted, LayerWeights, Network
from probesweep.probes.held_out_metrics import (
    cross_validated_uncertainty,
    held_out_columns,
    held_out_metrics,
    majority_accuracy,
)
from probesweep.probes.input_checks import describe_input
from probesweep.probes.kinds import CvProbe, MlpProbe, NetworkProbe, require_rows_for_folds
from probesweep.probes.online_code import OnlineCoder, cut_points, score_from_bits, shuffled_by_group
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, RandomStream, log_softmax
from probesweep.probes.score import Fold, HeldOutMetrics, Score
from probesweep.probes.simd import LANES

PREDICTION_BATCH = 64
# Layers are padded to a multiple of LANES units. This bias keeps the padding units' ReLU at zero.
PADDING_BIAS = -1e9
NO_DROPOUT = np.empty((0, 0), np.float32)
# For early stopping: the nats by which an epoch must lower the mean loss on the development rows.
MIN_GAIN = 1e-3
DIVERGED = "The probe diverged. Lower its `learning_rate`, or set `standardize: true`."


def initial_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[LayerWeights]:
    """Uniform within 1/sqrt(inputs) of zero, as in `torch.nn.Linear`."""
    layers = []
    for inputs, outputs in pairwise(sizes):
        weights = rng.uniform(-1, 1, (outputs, inputs)) / np.sqrt(inputs)
        biases = rng.uniform(-1, 1, outputs) / np.sqrt(inputs)
        layers.append((weights.astype(np.float32), biases.astype(np.float32)))
    return layers


def _round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


def _aligned_zeros(size: int) -> Floats:
    """Zeros that start on a cache line. A SIMD vector that straddles two cache lines costs two loads."""
    buffer = np.zeros(size + LANES, np.float32)
    skip = -buffer.ctypes.data % (4 * LANES) // 4
    return buffer[skip : skip + size]


def _as_panels(layer: LayerWeights) -> Floats:
    """A layer's padded weights and biases, in the order that mlp_kernel.py describes."""
    weights, biases = layer
    outputs, inputs = weights.shape
    padded = np.zeros((_round_up(outputs, LANES), _round_up(inputs, LANES) + 1), np.float32)
    padded[:outputs, :inputs] = weights
    padded[:, -1] = PADDING_BIAS
    padded[:outputs, -1] = biases
    return padded.reshape(-1, LANES, padded.shape[1]).transpose(0, 2, 1).ravel()


class MlpNetwork:
    """Owns the arrays that the kernel works on. Its methods take indices into the rows of `x`."""

    def __init__(self, layers: Sequence[LayerWeights], x: Floats, labels: Indices, batch: int) -> None:
        first_weights, _ = layers[0]
        self._sizes = [first_weights.shape[1], *(len(biases) for _, biases in layers)]
        # The kernel checks no bounds.
        if x.shape != (len(labels), self._sizes[0]) or not 0 <= labels.min() <= labels.max() < self._sizes[-1]:
            raise ValueError("The vectors or labels do not fit the network.")
        self._x = np.require(x, np.float32, ["C", "W"])
        self._labels = np.require(labels, np.int64, ["C", "W"])
        self._batch = min(batch, len(labels))

        panels = [_as_panels(layer) for layer in layers]
        padded_sizes = [_round_up(size, LANES) for size in self._sizes]
        weight_starts = np.cumsum([0, *map(len, panels)])
        self._first_columns = np.cumsum([0, *padded_sizes])
        self._layout = np.column_stack(
            [weight_starts[:-1], padded_sizes[:-1], padded_sizes[1:], self._first_columns[:-2]]
        )
        self._initial_weights = np.concatenate(panels)
        self.weights = _aligned_zeros(len(self._initial_weights))
        self._moments = _aligned_zeros(2 * len(self._initial_weights))
        # A row takes an odd number of cache lines, so that the rows of a batch do not evict each other from the cache.
        self._stride = (sum(padded_sizes) // LANES | 1) * LANES
        rows = _round_up(max(self._batch, PREDICTION_BATCH), mlp_kernel.TILE)
        self._activations = _aligned_zeros(rows * self._stride)
        self._errors = _aligned_zeros(rows * self._stride)
        self.restart()

    def restart(self) -> None:
        """Go back to the initial weights and a fresh optimiser."""
        self.weights[:] = self._initial_weights
        self._moments[:] = 0
        self._step = 0

    def train_epoch(
        self, order: Indices, learning_rate: float, dropout: float = 0, rng: np.random.Generator | None = None
    ) -> None:
        """Train on the rows in `order`. Dropout applies to the input of every layer."""
        dropout_mask = NO_DROPOUT
        dropout_scale = 1 / (1 - dropout)
        if dropout and rng:
            dropout_mask = np.zeros((len(order), self._first_columns[-2]), np.float32)
            for column, size in zip(self._first_columns, self._sizes[:-1], strict=False):
                dropout_mask[:, column : column + size] = rng.random((len(order), size), np.float32) >= dropout
            dropout_mask *= dropout_scale
        self._step = mlp_kernel.train_epoch(
            self.weights,
            self._moments,
            self._layout,
            self._activations,
            self._errors,
            self._stride,
            self._sizes[-1],
            self._x,
            self._labels,
            np.ascontiguousarray(order),
            self._batch,
            learning_rate,
            self._step,
            dropout_mask,
            dropout_scale,
        )

    def log_probabilities(self, rows: Indices) -> Floats:
        logits = np.empty((len(rows), self._sizes[-1]))
        mlp_kernel.predict(
            self.weights,
            self._layout,
            self._activations,
            self._stride,
            self._x,
            np.ascontiguousarray(rows),
            PREDICTION_BATCH,
            NO_DROPOUT,
            logits,
        )
        if not np.isfinite(logits).all():
            raise ProbesweepError(DIVERGED)
        return log_softmax(logits)

    def layers(self) -> list[LayerWeights]:
        """The present weights, without their padding. This undoes `_as_panels`."""
        if not np.isfinite(self.weights).all():
            raise ProbesweepError(DIVERGED)
        layers = []
        for (start, padded_in, padded_out, _), (inputs, outputs) in zip(
            self._layout, pairwise(self._sizes), strict=True
        ):
            panels = self.weights[start : start + padded_out * (padded_in + 1)].reshape(-1, padded_in + 1, LANES)
            padded = panels.transpose(0, 2, 1).reshape(padded_out, padded_in + 1)
            layers.append((padded[:outputs, :inputs].copy(), padded[:outputs, -1].copy()))
        return layers


def _new_network(data: ProbeInput, probe: NetworkProbe) -> MlpNetwork:
    x = probe.inputs(data)
    layers = initial_layers(probe.layer_sizes(x.shape[1], data.n_classes), data.rng(RandomStream.WEIGHTS))
    return MlpNetwork(layers, x, data.labels, probe.batch)


def split_rows(data: ProbeInput, groups: Indices) -> tuple[Indices, Indices, Indices]:
    """Training, development and test rows, in random order: 80/10/10 unless the task has its own split."""
    order = shuffled_by_group(groups, data.rng(RandomStream.ORDER))
    if data.splits is None:
        parts = np.split(order, cut_points(groups[order], (80, 90, 100))[:-1])
    else:
        train, dev, test = (order[data.splits[order] == name] for name in ("train", "dev", "test"))
        parts = [train, dev, test]
        if not len(dev):
            parts = [*np.split(train, cut_points(groups[train], (90, 100))[:-1]), test]
    if len(parts) < 3:
        raise ProbesweepError(
            "The task's groups are too large to give training, development and test rows. "
            "Give it a `split` column, or use the `ridge` probe."
        )
    return parts[0], parts[1], parts[2]


def _train_with_early_stopping(
    network: MlpNetwork, data: ProbeInput, probe: MlpProbe, rows: Indices, dev: Indices
) -> None:
    network.restart()
    rng = data.rng(RandomStream.TRAINING, len(rows))
    best_loss = np.inf
    best_weights = network.weights.copy()
    epochs_without_gain = 0
    for _ in range(probe.epochs):
        network.train_epoch(rng.permutation(rows), probe.learning_rate)
        loss = -network.log_probabilities(dev)[np.arange(len(dev)), data.labels[dev]].mean()
        if loss < best_loss - MIN_GAIN:
            best_loss = loss
            best_weights[:] = network.weights
            epochs_without_gain = 0
        else:
            epochs_without_gain += 1
            if epochs_without_gain == probe.patience:
                break
    network.weights[:] = best_weights


def fit_mlp(data: ProbeInput, probe: MlpProbe, rows: Indices) -> Fitted:
    """The last tenth of the rows decides when to stop."""
    train, dev = np.split(rows, cut_points(data.groups[rows], (90, 100))[:-1])
    network = _new_network(data, probe)
    _train_with_early_stopping(network, data, probe, train, dev)
    return Fitted(Network(network.layers()), probe.input_maps(data))


def score_mlp(data: ProbeInput, probe: MlpProbe) -> Score:
    """Code the training rows, with a network that is trained afresh for each block."""
    groups = data.groups if probe.keep_groups or data.of_spans else np.arange(len(data.x))
    train, dev, test = split_rows(data, groups)
    network = _new_network(data, probe)

    def fit_and_predict(sent: Indices, block: Indices) -> Floats:
        _train_with_early_stopping(network, data, probe, sent, dev)
        return network.log_probabilities(block)

    held_out = held_out_columns(data, test, fit_and_predict(train, test))
    cuts = cut_points(groups[train], probe.portions)
    # The paper's recipe has no fallback to the label frequencies, so a probe that fails to train gets a long code.
    bits = OnlineCoder(data, fit_and_predict, fallback=False)(train, cuts)
    return score_from_bits(data, train, cuts, bits, held_out)


def stratified_folds(data: ProbeInput, count: int) -> list[tuple[Indices, Indices]]:
    """The training and test rows of each fold. Groups stay whole."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    require_rows_for_folds(count, int(np.bincount(data.labels).max()))
    state = int(data.rng(RandomStream.ORDER).integers(2**32))
    if len(np.unique(data.groups)) == len(data.groups):
        splits = StratifiedKFold(count, shuffle=True, random_state=state).split(data.x, data.labels)
    else:
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=state)
        splits = splitter.split(data.x, data.labels, data.groups)
    folds = list(splits)
    if not all(len(test) for _, test in folds):
        raise ProbesweepError(f"The task's groups do not fill {count} folds. Lower the probe's `folds`.")
    return folds


def _train_for_all_epochs(network: MlpNetwork, probe: CvProbe, rows: Indices, rng: np.random.Generator) -> None:
    network.restart()
    for _ in range(probe.epochs):
        network.train_epoch(rng.permutation(rows), probe.learning_rate, probe.dropout, rng)


def fit_cv(data: ProbeInput, probe: CvProbe, rows: Indices) -> Fitted:
    network = _new_network(data, probe)
    _train_for_all_epochs(network, probe, rows, data.rng(RandomStream.TRAINING, len(rows)))
    return Fitted(Network(network.layers()), probe.input_maps(data))


def score_cv(data: ProbeInput, probe: CvProbe) -> Score:
    """Train for a fixed number of epochs in each fold, and average the folds' metrics."""
    network = _new_network(data, probe)
    folds: list[Any] = []
    majority_accuracies = []
    predicted = np.empty_like(data.labels)
    for fold, (train, test) in enumerate(stratified_folds(data, probe.folds)):
        _train_for_all_epochs(network, probe, train, data.rng(RandomStream.TRAINING, fold))
        predicted[test] = network.log_probabilities(test).argmax(axis=1)
        folds.append(Fold(fold=fold, rows=len(test), **held_out_metrics(data, test, predicted[test])))
        # The baseline is averaged over the folds like the accuracy, so that a constant prediction cannot beat it.
        majority_accuracies.append(majority_accuracy(data.labels[test]))

    means: dict[str, Any] = {}
    for metric in HeldOutMetrics.__annotations__:
        values = [fold[metric] for fold in folds]
        means[metric] = None if None in values else float(np.mean(values))
    accuracy_prior = float(np.mean(majority_accuracies))
    return Score(
        n=len(data.x),
        n_classes=data.n_classes,
        accuracy_prior=accuracy_prior,
        folds=folds,
        **means,
        **cross_validated_uncertainty(data, predicted, means["accuracy"]),
        **describe_input(data, np.arange(len(data.x))),
    )
