"""A model's attention and loss on random tokens that are repeated once (Olsson and others 2022).

An induction head attends from a token of the second copy to the token that followed it in the first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.interventions.blocks import trial_inputs
from probesweep.interventions.requirements import UnsupportedError
from probesweep.models.forward import BatchRow, Inputs, flat_positions, run_batches
from probesweep.models.likelihood import ChunkedHead
from probesweep.models.loading import LoadedModel, quiet_transformers
from probesweep.models.tokenizer_loading import start_token_id

SEED = 0
FEWEST_TOKENS = 4


@dataclass(frozen=True)
class RepeatScores:
    scores: list[NDArray[np.float32]]  # for each layer: sequences x heads
    chance: float  # the score of a head that attends uniformly
    losses: NDArray[np.float32]  # sequences x copies x tokens


def repeated_sequences(loaded: LoadedModel, count: int, length: int) -> list[list[int]]:
    """A start token and two copies. A copy is shorter than `length` if the context or the vocabulary is too small."""
    tokenizer = loaded.tokenizer
    start = start_token_id(tokenizer)
    if start is None:
        raise UnsupportedError("its tokenizer has no start or end token")
    size = min(len(tokenizer), loaded.model.get_input_embeddings().weight.shape[0])
    ordinary = sorted(set(range(size)) - {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder})
    # The tokens of a copy all differ, so that each has just one first occurrence.
    length = min(length, len(ordinary), (loaded.context - 1) // 2 if loaded.context else length)
    if length < FEWEST_TOKENS:
        raise UnsupportedError(f"its context or vocabulary is too small to repeat {FEWEST_TOKENS} tokens")
    generator = np.random.RandomState(SEED)
    return [[start, *generator.choice(ordinary, length, replace=False).tolist() * 2] for _ in range(count)]


@contextmanager
def _eager_attention(loaded: LoadedModel) -> Iterator[None]:
    """The faster implementations of attention never compute its weights."""
    model = loaded.language_model
    # transformers has a public method to set this, but none to read it.
    before = model.config._attn_implementation
    with quiet_transformers():
        model.set_attn_implementation("eager")
        try:
            yield
        finally:
            model.set_attn_implementation(before)


def _attention(loaded: LoadedModel, inputs: Inputs) -> list[torch.Tensor]:
    """Each layer's weights: batch x heads x from token x to token."""
    output = loaded.model(**inputs, output_attentions=True, return_dict=True)
    weights = [layer for layer in getattr(output, "attentions", None) or () if layer is not None]
    rows, tokens = inputs["input_ids"].shape
    shapes = [(len(layer), *layer.shape[2:]) for layer in weights]
    if shapes != [(rows, tokens, tokens)] * loaded.shape.n_layers:
        raise UnsupportedError("it does not give attention weights for each of its layers")
    return weights


@torch.inference_mode()
def repeat_scores(
    loaded: LoadedModel, sequences: list[list[int]], threads: int = 1, batch_tokens: int | None = None
) -> RepeatScores:
    length = len(sequences[0]) // 2
    second_copy = np.arange(length + 1, 2 * length + 1)
    losses = np.empty((len(sequences), 2 * length), np.float32)
    scores: list[NDArray[np.float32]] = []

    def run(batch: list[BatchRow], inputs: Inputs) -> None:
        weights = _attention(loaded, inputs)
        for number, row in enumerate(batch):
            for index, in_row in row.positions.items():
                own = np.array(in_row)
                for layer, of_layer in enumerate(weights):
                    to_next = of_layer[number][:, own[second_copy], own[second_copy - length + 1]]
                    scores[layer][index] = to_next.float().mean(dim=1).cpu().numpy()
        positions = flat_positions(batch)
        before = torch.tensor([own[:-1] for own in positions.values()], device=loaded.model.device)
        tokens = torch.tensor([sequences[index][1:] for index in positions], device=loaded.model.device)
        log_p = head.log_probabilities(inputs, before.flatten(), tokens.flatten())
        losses[list(positions)] = -log_p.view_as(tokens).cpu().numpy()

    with _eager_attention(loaded), ChunkedHead(loaded.language_model) as head:
        for of_layer in _attention(loaded, trial_inputs(loaded)):
            scores.append(np.empty((len(sequences), of_layer.shape[1]), np.float32))
        run_batches(loaded, dict(enumerate(sequences)), run, threads, head.batch_tokens(batch_tokens))
    loaded.require_finite(losses)
    return RepeatScores(scores, float(np.mean(1 / (second_copy + 1))), losses.reshape(len(sequences), 2, length))
