"""The MLP's inner loop, compiled by Numba: the forward pass, the backward pass and Adam.

`MlpNetwork` in mlp_training.py lays out the arrays. Nothing here checks a bound.

- `weights` holds each layer as panels of LANES outputs. A panel has one SIMD vector for each input, then the biases.
- `moments` holds Adam's two moments for each vector of weights, one after the other.
- `activations` and their gradients, `errors`, have a row of `stride` values for each example, with the layers side by
  side.
- `layers` has a row for each layer: where its weights start, its padded numbers of inputs and outputs, and the column
  of `activations` where its inputs start.

The loops handle TILE rows or inputs at a time, in the variables a, b, c and d, which stay in registers. A weight's
gradient goes straight from there into Adam, so a step passes over the weights twice and stores no gradient.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from probesweep.probes.simd import LANES, broadcast, constant, load, multiply_add, relu, sqrt, store, sum_lanes

TILE = 4
BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8
# These two prevent denormal numbers, which are slow. They are too small to change a float32 weight.
GRADIENT_FLOOR = 1e-16
NEGLIGIBLE_ERROR = 1e-20

# Numba's types have no Python annotation.
Array = Any
_compiled = njit(cache=True, nogil=True, error_model="numpy")
_inner = njit(nogil=True, error_model="numpy", no_cpython_wrapper=True)
_inlined = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True)


@_inner
def _dense(weights: Array, layer: Array, activations: Array, stride: int, rows: int, hidden: bool) -> None:
    """Apply one linear layer, followed by a ReLU if it is a hidden layer."""
    start, inputs, outputs, first_column = layer[0], layer[1], layer[2], layer[3]
    for column in range(0, outputs, LANES):
        panel = start + column * (inputs + 1)
        for row in range(0, rows, TILE):
            at = row * stride + first_column
            a = b = c = d = load(weights, panel + inputs * LANES)
            for i in range(inputs):
                weight = load(weights, panel + i * LANES)
                a = multiply_add(broadcast(activations, at + i), weight, a)
                b = multiply_add(broadcast(activations, at + stride + i), weight, b)
                c = multiply_add(broadcast(activations, at + 2 * stride + i), weight, c)
                d = multiply_add(broadcast(activations, at + 3 * stride + i), weight, d)
            if hidden:
                a, b, c, d = relu(a), relu(b), relu(c), relu(d)
            at += inputs + column
            store(activations, at, a)
            store(activations, at + stride, b)
            store(activations, at + 2 * stride, c)
            store(activations, at + 3 * stride, d)


@_inner
def _forward(
    weights: Array, layers: Array, activations: Array, stride: int, x: Array, batch: Array, dropout_mask: Array
) -> None:
    for row in range(len(batch)):
        target = activations[row * stride :]
        vector = x[batch[row]]
        for i in range(len(vector)):
            target[i] = vector[i]
    for index in range(len(layers)):
        layer = layers[index]
        for row in range(len(dropout_mask)):
            for i in range(layer[3], layer[3] + layer[1]):
                activations[row * stride + i] *= dropout_mask[row, i]
        _dense(weights, layer, activations, stride, len(batch), index < len(layers) - 1)


@_inner
def _softmax_errors(logits: Array, errors: Array, classes: int, label: int, rows: int) -> None:
    """The gradient of the batch's mean cross-entropy with respect to one row's logits."""
    highest = logits[0]
    for k in range(1, classes):
        highest = max(highest, logits[k])
    normaliser = 0.0
    for k in range(classes):
        normaliser += math.exp(np.float64(logits[k] - highest))
    for k in range(classes):
        error = (math.exp(np.float64(logits[k] - highest)) / normaliser - (k == label)) / rows
        errors[k] = 0.0 if abs(error) < NEGLIGIBLE_ERROR else error


@_inner
def _backward(
    weights: Array, layer: Array, activations: Array, errors: Array, stride: int, rows: int, dropout_scale: float
) -> None:
    """Backpropagate the errors of a layer's outputs through the layer, and through the ReLU and dropout before it."""
    start, inputs, outputs, first_column = layer[0], layer[1], layer[2], layer[3]
    for row in range(0, rows, TILE):
        at = row * stride + first_column
        for i in range(inputs):
            a = b = c = d = constant(0.0)
            for column in range(0, outputs, LANES):
                weight = load(weights, start + column * (inputs + 1) + i * LANES)
                output_at = at + inputs + column
                a = multiply_add(load(errors, output_at), weight, a)
                b = multiply_add(load(errors, output_at + stride), weight, b)
                c = multiply_add(load(errors, output_at + 2 * stride), weight, c)
                d = multiply_add(load(errors, output_at + 3 * stride), weight, d)
            errors[at + i] = sum_lanes(a)
            errors[at + stride + i] = sum_lanes(b)
            errors[at + 2 * stride + i] = sum_lanes(c)
            errors[at + 3 * stride + i] = sum_lanes(d)
    for row in range(rows):
        active = activations[row * stride + first_column :]
        error = errors[row * stride + first_column :]
        for i in range(inputs):
            error[i] *= np.float32(dropout_scale) * np.float32(active[i] > 0)


@_inlined
def _adam(weights: Array, moments: Array, at: int, gradient: Any, rate: float, epsilon: float) -> None:
    first = multiply_add(constant(BETA1), load(moments, 2 * at), constant(1 - BETA1) * gradient)
    squared = constant(1 - BETA2) * gradient * gradient
    second = multiply_add(constant(BETA2), load(moments, 2 * at + LANES), squared)
    store(moments, 2 * at, first)
    store(moments, 2 * at + LANES, second)
    store(weights, at, load(weights, at) - constant(rate) * first / (sqrt(second) + constant(epsilon)))


@_inner
def _update(
    weights: Array,
    moments: Array,
    layer: Array,
    activations: Array,
    errors: Array,
    stride: int,
    rows: int,
    rate: float,
    epsilon: float,
) -> None:
    """Compute one layer's gradients and apply Adam's step to its weights."""
    start, inputs, outputs, first_column = layer[0], layer[1], layer[2], layer[3]
    for column in range(0, outputs, LANES):
        panel = start + column * (inputs + 1)
        output_at = first_column + inputs + column
        for i in range(0, inputs, TILE):
            a = b = c = d = constant(GRADIENT_FLOOR)
            for row in range(rows):
                error = load(errors, row * stride + output_at)
                at = row * stride + first_column + i
                a = multiply_add(broadcast(activations, at), error, a)
                b = multiply_add(broadcast(activations, at + 1), error, b)
                c = multiply_add(broadcast(activations, at + 2), error, c)
                d = multiply_add(broadcast(activations, at + 3), error, d)
            _adam(weights, moments, panel + i * LANES, a, rate, epsilon)
            _adam(weights, moments, panel + (i + 1) * LANES, b, rate, epsilon)
            _adam(weights, moments, panel + (i + 2) * LANES, c, rate, epsilon)
            _adam(weights, moments, panel + (i + 3) * LANES, d, rate, epsilon)
        bias = constant(GRADIENT_FLOOR)
        for row in range(rows):
            bias = bias + load(errors, row * stride + output_at)
        _adam(weights, moments, panel + inputs * LANES, bias, rate, epsilon)


@_compiled
def train_epoch(
    weights: Array,
    moments: Array,
    layers: Array,
    activations: Array,
    errors: Array,
    stride: int,
    classes: int,
    x: Array,
    labels: Array,
    order: Array,
    batch_size: int,
    learning_rate: float,
    step: int,
    dropout_mask: Array,
    dropout_scale: float,
) -> int:
    """Train on the rows in `order`, and return Adam's step count. `dropout_mask` is empty without dropout."""
    logits = layers[-1, 3] + layers[-1, 1]
    for first in range(0, len(order), batch_size):
        batch = order[first : first + batch_size]
        rows = len(batch)
        _forward(weights, layers, activations, stride, x, batch, dropout_mask[first : first + rows])
        for row in range(rows):
            at = row * stride + logits
            _softmax_errors(activations[at:], errors[at:], classes, labels[batch[row]], rows)
        step += 1
        correction = math.sqrt(1 - BETA2**step)
        rate = learning_rate * correction / (1 - BETA1**step)
        for index in range(len(layers) - 1, -1, -1):
            layer = layers[index]
            if index:
                _backward(weights, layer, activations, errors, stride, rows, dropout_scale)
            _update(weights, moments, layer, activations, errors, stride, rows, rate, EPSILON * correction)
    return step


@_compiled
def predict(
    weights: Array,
    layers: Array,
    activations: Array,
    stride: int,
    x: Array,
    rows: Array,
    batch_size: int,
    no_dropout: Array,
    logits: Array,
) -> None:
    last = layers[-1, 3] + layers[-1, 1]
    for first in range(0, len(rows), batch_size):
        batch = rows[first : first + batch_size]
        _forward(weights, layers, activations, stride, x, batch, no_dropout)
        for row in range(len(batch)):
            for k in range(logits.shape[1]):
                logits[first + row, k] = activations[row * stride + last + k]
