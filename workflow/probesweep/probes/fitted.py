"""A fitted probe, which can be applied to vectors that it has never seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from probesweep.probes.probe_input import Floats, chunks, log_softmax

LayerWeights = tuple[Floats, Floats]  # weights (outputs x inputs) and biases
# From rows x width to rows x outputs. A classifier's outputs are log-probabilities, and a regression has one number.
VectorFunction = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Network:
    """Linear layers with a ReLU between them. A single layer is a linear probe."""

    layers: list[LayerWeights]
    classifies: bool = True

    def last_layer(self, x: Floats) -> Floats:
        for index, (weights, biases) in enumerate(self.layers):
            x = (np.maximum(x, 0) if index else x) @ weights.T + biases
        return x

    def __call__(self, x: Floats) -> Floats:
        return log_softmax(self.last_layer(x)) if self.classifies else self.last_layer(x)


@dataclass(frozen=True)
class Fitted:
    model: VectorFunction
    # The affine maps that lead to the model's input, in order. They keep the means and scales of the training task.
    input_maps: tuple[VectorFunction, ...] = ()

    def _inputs(self, x: Floats) -> Floats:
        x = x.astype(np.float64)
        for input_map in self.input_maps:
            x = input_map(x)
        return x

    def outputs(self, x: Floats) -> Floats:
        return np.concatenate([self.model(self._inputs(x[chunk])) for chunk in chunks(*x.shape)])

    def linear_weights(self, width: int) -> LayerWeights | None:
        """The weights on the raw vectors, with the input maps folded in. None unless the probe is a linear one."""
        if not isinstance(self.model, Network) or len(self.model.layers) > 1:
            return None
        (biases,) = self.model.last_layer(self._inputs(np.zeros((1, width))))
        return (self.model.last_layer(self._inputs(np.eye(width))) - biases).T, biases
