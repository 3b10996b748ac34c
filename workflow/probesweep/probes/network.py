"""A ReLU network with a softmax output, trained by Adam, on the compiled kernel."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from probesweep.errors import ProbesweepError
from probesweep.probes import kernel
from probesweep.probes.cell import Floats, Indices, log_softmax
from probesweep.probes.simd import LANES

Layer = tuple[Floats, Floats]  # weights (outputs x inputs) and biases
PREDICTION_BATCH = 64
# The bias of units that only pad a layer: it keeps their ReLU shut.
SHUT = -1e9
NO_DROPOUT = np.empty((0, 0), np.float32)


def initial_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[Layer]:
    """Uniform within 1/sqrt(inputs), as `torch.nn.Linear` starts."""

    def draw(inputs: int, *shape: int) -> Floats:
        return np.asarray(rng.uniform(-1, 1, shape) / np.sqrt(inputs), np.float32)

    return [(draw(inputs, outputs, inputs), draw(inputs, outputs)) for inputs, outputs in pairwise(sizes)]


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _aligned_zeros(size: int) -> Floats:
    """A vector that straddles two cache lines costs two loads."""
    spare = np.zeros(size + LANES, np.float32)
    skip = -spare.ctypes.data % (4 * LANES) // 4
    return spare[skip : skip + size]


def _panels(layer: Layer) -> Floats:
    weights, biases = layer
    outputs, inputs = weights.shape
    padded = np.zeros((_round_up(outputs, LANES), _round_up(inputs, LANES) + 1), np.float32)
    padded[:outputs, :inputs] = weights
    padded[:, -1] = SHUT
    padded[:outputs, -1] = biases
    return padded.reshape(-1, LANES, padded.shape[1]).transpose(0, 2, 1).ravel()


class Network:
    def __init__(self, layers: Sequence[Layer], x: Floats, labels: Indices, batch: int) -> None:
        self._sizes = [layers[0][0].shape[1], *(len(biases) for _, biases in layers)]
        if x.shape != (len(labels), self._sizes[0]) or not 0 <= labels.min() <= labels.max() < self._sizes[-1]:
            raise ValueError("The vectors or labels do not fit the network.")
        self._x = np.require(x, np.float32, ["C", "W"])
        self._labels = np.require(labels, np.int64, ["C", "W"])
        self._batch = min(batch, len(labels))

        panels = [_panels(layer) for layer in layers]
        padded = [_round_up(size, LANES) for size in self._sizes]
        starts = np.cumsum([0, *map(len, panels)])
        self._columns = np.cumsum([0, *padded])
        self._layers = np.column_stack([starts[:-1], padded[:-1], padded[1:], self._columns[:-2]])
        self._initial = np.concatenate(panels)
        self.weights = _aligned_zeros(len(self._initial))
        self._moments = _aligned_zeros(2 * len(self._initial))
        # An odd number of cache lines a row, so that the rows of a batch do not evict each other.
        self._stride = (sum(padded) // LANES | 1) * LANES
        rows = _round_up(max(self._batch, PREDICTION_BATCH), kernel.TILE)
        self._activations = _aligned_zeros(rows * self._stride)
        self._errors = _aligned_zeros(rows * self._stride)
        self.restart()

    def restart(self) -> None:
        """Go back to the initial weights and a fresh optimiser."""
        self.weights[:] = self._initial
        self._moments[:] = 0
        self._step = 0

    def train_epoch(
        self, order: Indices, learning_rate: float, dropout: float = 0, rng: np.random.Generator | None = None
    ) -> None:
        """Dropout applies to the input of every layer."""
        kept, gain = NO_DROPOUT, 1 / (1 - dropout)
        if dropout and rng:
            kept = np.zeros((len(order), self._columns[-2]), np.float32)
            for column, size in zip(self._columns, self._sizes[:-1], strict=False):
                kept[:, column : column + size] = rng.random((len(order), size), np.float32) >= dropout
            kept *= gain
        self._step = kernel.train_epoch(
            self.weights,
            self._moments,
            self._layers,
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
            kept,
            gain,
        )

    def log_probabilities(self, rows: Indices) -> Floats:
        logits = np.empty((len(rows), self._sizes[-1]))
        kernel.predict(
            self.weights,
            self._layers,
            self._activations,
            self._stride,
            self._x,
            np.ascontiguousarray(rows),
            PREDICTION_BATCH,
            NO_DROPOUT,
            logits,
        )
        if not np.isfinite(logits).all():
            raise ProbesweepError("The probe diverged. Lower its `learning_rate`, or set `standardize: true`.")
        return log_softmax(logits)
