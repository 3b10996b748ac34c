"""Erasing a task's labels from one layer with LEACE (Belrose and others 2023), and the model's loss afterwards."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from concept_erasure import LeaceEraser, LeaceFitter
from numpy.typing import NDArray

from probesweep.interventions.blocks import Blocks
from probesweep.models.forward import BatchRow, Inputs, flat_positions
from probesweep.models.likelihood import ChunkedHead
from probesweep.models.loading import LoadedModel
from probesweep.models.tokens import tokenize
from probesweep.tasks.rows import TaskRows, sample

MASKED_SHARE = 0.15
SHUFFLE_SEED = 0
# The library's default drops weak directions. The control has only weak ones, and would lose some of its rank.
SMALLEST_SINGULAR_VALUE = 1e-7
# Each eraser is fitted from a covariance matrix. Only so many of their values are held at once.
COVARIANCE_VALUES = 2**27


@dataclass(frozen=True)
class LabelledText:
    ids: list[int]  # the model's input
    labels: list[tuple[int, int]]  # the position and label of each token of the task's spans
    targets: list[tuple[int, int]]  # each position at which the loss is measured, and the token that is right there
    group: int


@dataclass(frozen=True)
class Losses:
    """In nats, for each target of the test texts."""

    unchanged: NDArray[np.float32]
    erased: NDArray[np.float32]  # layers x targets
    control: NDArray[np.float32]
    groups: NDArray[np.int64]


def labelled_texts(loaded: LoadedModel, task: TaskRows, rows: Sequence[int]) -> tuple[list[LabelledText], int]:
    """The texts of these rows, and the number that are left out for being longer than the context."""
    examples = task.examples
    if not rows:
        return [], 0
    by_text = defaultdict(list)
    for row in rows:
        by_text[task.text_of(row)].append(row)
    # A causal model's first vector has a far larger norm than the others, so a start token takes that position.
    plain = replace(loaded, start_token=False, chat_template=False)
    inputs = tokenize(plain, [task.texts[index] for index in by_text], start_token=True)

    texts = []
    too_long = 0
    for (index, own_rows), text in zip(by_text.items(), inputs, strict=True):
        if len(text.ids) > (loaded.context or math.inf):
            too_long += 1
            continue
        labels = []
        for row in own_rows:
            positions: set[int] = set()
            for piece in examples.character_ranges(task.example_of(row)):
                positions.update(text.positions(*piece))
            labels += [(position, task.labels[row]) for position in sorted(positions)]
        ids = list(text.ids)
        words = text.text_positions
        if loaded.head_kind == "causal":
            targets = [(position - 1, ids[position]) for position in words if position > 0]
        else:
            masked = sample(words, math.ceil(MASKED_SHARE * len(words)), salt=str(index))
            targets = [(position, ids[position]) for position in masked]
            for position in masked:
                ids[position] = loaded.tokenizer.mask_token_id
        if labels and targets:
            texts.append(LabelledText(ids, labels, targets, task.groups[own_rows[0]]))
    return texts, too_long


def _labelled_states(blocks: Blocks, texts: Sequence[LabelledText]) -> Iterator[torch.Tensor]:
    """The states of the labelled tokens, a few texts at a time: layers x tokens x width."""
    for window in blocks.windows([len(text.ids) for text in texts]):
        states, starts = blocks.states([texts[index].ids for index in window])
        tokens = []
        for index, start in zip(window, starts, strict=True):
            tokens += [start + position for position, _ in texts[index].labels]
        yield states[:, tokens]


def fit_erasers(blocks: Blocks, texts: Sequence[LabelledText]) -> list[tuple[LeaceEraser, LeaceEraser]]:
    """For each layer, the eraser of the labels, and its control: the eraser of the same labels shuffled."""
    width, device = blocks.loaded.shape.width, blocks.loaded.model.device
    labels = torch.tensor([label for text in texts for _, label in text.labels], device=device)
    shuffled = labels[np.random.RandomState(SHUFFLE_SEED).permutation(len(labels))]
    n_classes = int(labels.max()) + 1

    def new_fitter() -> LeaceFitter:
        # Constraining the trace would mix in a projection that does not erase the labels.
        options = {"svd_tol": SMALLEST_SINGULAR_VALUE, "constrain_cov_trace": False}
        return LeaceFitter(width, n_classes, device=device, dtype=torch.float64, **options)

    erasers = []
    layers_at_once = max(COVARIANCE_VALUES // (2 * width**2), 1)
    for first in range(0, len(blocks.layers), layers_at_once):
        indices = range(len(blocks.layers))[first : first + layers_at_once]
        fitters = {index: (new_fitter(), new_fitter()) for index in indices}
        done = 0
        for states in _labelled_states(blocks, texts):
            tokens = slice(done, done + states.shape[1])
            done = tokens.stop
            for index, (real, control) in fitters.items():
                real.update(states[index], torch.nn.functional.one_hot(labels[tokens], n_classes))
                control.update(states[index], torch.nn.functional.one_hot(shuffled[tokens], n_classes))
        erasers += [(real.eraser, control.eraser) for real, control in fitters.values()]
    return erasers


def erasure_losses(blocks: Blocks, train: Sequence[LabelledText], test: Sequence[LabelledText]) -> Losses:
    erasers = fit_erasers(blocks, train)
    starts = np.cumsum([0, *(len(text.targets) for text in test)])
    unchanged = np.empty(starts[-1], np.float32)
    changed = np.empty((2, len(blocks.layers), starts[-1]), np.float32)

    def run(batch: list[BatchRow], inputs: Inputs) -> None:
        labelled: set[int] = set()
        wanted = []
        for index, own in flat_positions(batch).items():
            labelled.update(own[position] for position, _ in test[index].labels)
            for number, (position, token) in enumerate(test[index].targets):
                wanted.append((starts[index] + number, own[position], token))
        erased_positions = sorted(labelled)
        targets, positions, tokens = torch.tensor(wanted, device=blocks.loaded.model.device).T

        def loss(layer: int, states: torch.Tensor) -> NDArray[np.float32]:
            with blocks.replacing(layer, states):
                return (-head.log_probabilities(inputs, positions, tokens)).cpu().numpy()

        by_layer = blocks.batch_states(inputs)
        for layer, states in zip(blocks.layers, by_layer, strict=True):
            for number, eraser in enumerate(erasers[layer - 1]):
                erased = states.flatten(0, 1).clone()
                erased[erased_positions] = eraser(erased[erased_positions].double()).to(states.dtype)
                changed[number, layer - 1, targets.tolist()] = loss(layer, erased.view_as(states))
        unchanged[targets.tolist()] = loss(blocks.layers[-1], by_layer[-1])

    sequences = {index: text.ids for index, text in enumerate(test)}
    # Texts that begin alike may have spans in different places, so they share no tokens.
    changed_at = dict.fromkeys(sequences, 0)
    with ChunkedHead(blocks.loaded.language_model) as head:
        blocks.run_batches(sequences, run, batch_tokens=head.batch_tokens(blocks.batch_tokens), changed_at=changed_at)
    blocks.loaded.require_finite(changed)
    groups = np.repeat([text.group for text in test], np.diff(starts))
    return Losses(unchanged, changed[0], changed[1], groups)
