"""Plain versions of the numerical code. They share only its random numbers."""

import copy
import math
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from probesweep.probes.mlp_training import initial_layers
from probesweep.probes.probe_input import RandomStream


def sequential(layers):
    modules = []
    for weights, biases in layers:
        linear = nn.Linear(weights.shape[1], weights.shape[0])
        linear.weight.data, linear.bias.data = torch.tensor(weights), torch.tensor(biases)
        modules += [linear, nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def plain_mlp(data, probe):
    """The paper's recipe with nn.Sequential and default Adam. Returns each block's bits, and the accuracy."""
    x, y = torch.tensor(data.x), torch.tensor(data.labels)
    if probe.standardize:
        x = (x - x.mean(0)) / x.std(0, correction=0)
    n, width = x.shape
    order = np.argsort(data.rng(RandomStream.ORDER).permutation(n))
    train, dev, test = order[: n * 8 // 10], order[n * 8 // 10 : n * 9 // 10], order[n * 9 // 10 :]
    sizes = [width, *[probe.width or width // 4] * probe.depth, data.n_classes]
    initial = initial_layers(sizes, data.rng(RandomStream.WEIGHTS))

    def fit(rows):
        model = sequential(initial)
        optimiser = torch.optim.Adam(model.parameters(), lr=probe.learning_rate)
        rng = data.rng(RandomStream.TRAINING, len(rows))
        best, best_loss, waited = None, math.inf, 0
        for _ in range(probe.epochs):
            for batch in torch.tensor(rng.permutation(rows)).split(probe.batch):
                optimiser.zero_grad()
                nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
                optimiser.step()
            with torch.no_grad():
                loss = nn.functional.cross_entropy(model(x[dev]), y[dev]).item()
            waited += 1
            if best_loss - loss > 0.001:
                best, best_loss, waited = copy.deepcopy(model), loss, 0
            if waited == probe.patience:
                break
        return best.requires_grad_(False)

    cuts = sorted({max(1, int(len(train) * portion / 100 + 1e-9)) for portion in probe.portions})
    bits = [cuts[0] * math.log2(data.n_classes)]
    for start, end in pairwise(cuts):
        block = train[start:end]
        nats = nn.functional.cross_entropy(fit(train[:start])(x[block]), y[block], reduction="sum")
        bits.append(nats.item() / math.log(2))
    return bits, (fit(train)(x[test]).argmax(1) == y[test]).double().mean().item()


def sentence_by_sentence(model, sequences, pooling):
    """Layers x texts x width, from one forward pass for each text, with no padding or mask."""
    pool = {"mean": lambda s: s.mean(0), "cls": lambda s: s[0], "last": lambda s: s[-1]}[pooling]
    with torch.no_grad():
        outputs = [model(input_ids=torch.tensor([tokens]), output_hidden_states=True) for tokens in sequences]
    return np.stack([[pool(state[0]).numpy() for state in output.hidden_states] for output in outputs], axis=1)


def plain_cka(x, y):
    """From the unbiased HSIC estimator, with whole Gram matrices of the vectors as they are."""
    n = len(x)
    first, second = (vectors.astype(float) @ vectors.astype(float).T for vectors in (x, y))
    np.fill_diagonal(first, 0)
    np.fill_diagonal(second, 0)

    def hsic(a, b):
        total = np.vdot(a, b) + a.sum() * b.sum() / ((n - 1) * (n - 2)) - 2 * a.sum(0) @ b.sum(0) / (n - 2)
        return total / (n * (n - 3))

    return hsic(first, second) / math.sqrt(hsic(first, first) * hsic(second, second))
