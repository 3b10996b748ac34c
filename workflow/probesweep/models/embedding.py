"""Running texts through a model, and pooling every layer's states into a vector for each text or span."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.batching import Strand, Tokens
from probesweep.models.forward import Inputs, run_batches
from probesweep.models.loading import LoadedModel
from probesweep.models.pooling import classification_token, pooled_places, pooling_weights
from probesweep.models.tokens import tokenize
from probesweep.tasks.examples import Examples

# The most examples whose vectors are held at once. Another size gives other batches, and so other rounding.
WINDOW = 8192


@dataclass(frozen=True)
class Embedded:
    vectors: NDArray[np.float32]  # layers x examples x width
    truncated: int  # texts
    batch_tokens: int
    model_seconds: float
    lost: list[int]  # spans without a token, or cut even in part, by their index among all examples; NaN vectors


@dataclass
class _Reading:
    """What the model reads for a window, by the row of each text that has something to pool."""

    sequences: dict[int, Tokens] = field(default_factory=dict)
    types: dict[int, Tokens] = field(default_factory=dict)
    pools: dict[int, dict[int, Sequence[int]]] = field(default_factory=dict)
    truncated: int = 0
    lost: list[int] = field(default_factory=list)


def _read(loaded: LoadedModel, examples: Examples, window: range, pooling: str) -> _Reading:
    spans, pairs, reading = examples.spans, examples.text_pairs, _Reading()
    members = defaultdict[int, list[int]](list)
    for example in window:
        members[spans[example][0] if spans else example].append(example)
    begun_earlier = spans[window.start - 1][0] if spans and window.start else None
    inputs = tokenize(loaded, [examples.texts[row] for row in members], pairs and [pairs[row] for row in members])
    for row, text in zip(members, inputs, strict=True):
        kept = {place: index for index, place in enumerate(text.kept(loaded.context))}
        reading.truncated += len(kept) < len(text.ids) and row != begun_earlier
        for example in members[row]:
            if spans:
                _, start, end = spans[example]
                pieces = examples.stretches(example) if 0 <= start < end <= len(examples.texts[row]) else []
                covered = sorted({place for piece in pieces for place in text.span(*piece)})
                if not covered or not all(place in kept for place in covered):
                    reading.lost.append(example)
                    continue
            else:
                covered = [place for place in text.own if place in kept] if loaded.chat_template else list(kept)
                if not covered:
                    raise ProbesweepError(f"The tokenizer gives no tokens for row {row + 1} of the task.")
                if pooling == "cls":
                    covered = classification_token(text) or covered
            reading.pools.setdefault(row, {})[example] = [kept[place] for place in pooled_places(covered, pooling)]
        if row in reading.pools:
            reading.sequences[row] = [text.ids[place] for place in kept]
            if text.types:
                reading.types[row] = [text.types[place] for place in kept]
    return reading


def _embed_window(
    loaded: LoadedModel,
    reading: _Reading,
    window: range,
    threads: int,
    batch_tokens: int | None,
    layers: Sequence[int],
) -> Embedded:
    vectors = np.full((len(layers), len(window), loaded.shape.width), np.nan, np.float32)

    def pool(batch: list[Strand], inputs: Inputs) -> None:
        weights, slots = pooling_weights(batch, reading.pools)
        weights, states, real = weights.to(loaded.model.device), loaded.hidden_states(inputs), slots >= 0
        pooled = torch.stack([weights @ states[layer].float() for layer in layers]).cpu().numpy()[:, real]
        loaded.require_finite(pooled)
        vectors[:, slots[real] - window.start] = pooled

    started = time.perf_counter()
    budget = run_batches(loaded, reading.sequences, pool, threads, batch_tokens, reading.types)
    return Embedded(vectors, reading.truncated, budget, time.perf_counter() - started, sorted(reading.lost))


def embed_windows(
    loaded: LoadedModel,
    examples: Examples,
    pooling: str,
    threads: int = 1,
    batch_tokens: int | None = None,
    layers: Sequence[int] | None = None,
    readings: dict[int, _Reading] | None = None,
) -> Iterator[Embedded]:
    """Consecutive windows of the examples, in order, so that memory does not grow with the task.

    `readings` keeps their tokens for a later call that differs only in the model's weights.
    """
    if pooling in ("cls", "first") and examples.spans is None and loaded.causal:
        raise ProbesweepError(
            f"`pooling: {pooling}` makes no sense for a causal model: its first token sees nothing of the text. "
            "Use `last` or `mean`."
        )
    layers = range(loaded.shape.n_layers + 1) if layers is None else layers
    for start in range(0, len(examples), WINDOW):
        window = range(start, min(start + WINDOW, len(examples)))
        known = {} if readings is None else readings
        if start not in known:
            known[start] = _read(loaded, examples, window, pooling)
        embedded = _embed_window(loaded, known[start], window, threads, batch_tokens, layers)
        batch_tokens = embedded.batch_tokens
        yield embedded
        del embedded


def embed(
    loaded: LoadedModel,
    examples: Examples | Sequence[str],
    pooling: str,
    threads: int = 1,
    batch_tokens: int | None = None,
    layers: Sequence[int] | None = None,
) -> Embedded:
    """All the windows as one."""
    examples = examples if isinstance(examples, Examples) else Examples(list(examples))
    depth = loaded.shape.n_layers + 1 if layers is None else len(layers)
    whole = Embedded(np.empty((depth, len(examples), loaded.shape.width), np.float32), 0, 0, 0, [])
    for number, part in enumerate(embed_windows(loaded, examples, pooling, threads, batch_tokens, layers)):
        whole.vectors[:, number * WINDOW : (number + 1) * WINDOW] = part.vectors
        whole = Embedded(
            whole.vectors,
            whole.truncated + part.truncated,
            part.batch_tokens,
            whole.model_seconds + part.model_seconds,
            whole.lost + part.lost,
        )
    return whole
