"""Running texts through a model, and pooling every layer's hidden states into a vector for each text or span."""

import time
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.batching import in_batches
from probesweep.errors import ProbesweepError
from probesweep.models.forward import BatchRow, Inputs, TokenIds, run_batches
from probesweep.models.loading import LoadedModel
from probesweep.models.token_checks import TokenChecks
from probesweep.models.tokens import TokenizedInput, tokenize
from probesweep.tasks.rows import Examples

# The number of examples whose vectors are held in memory at once. Changing it changes the batches, and so the rounding.
WINDOW = 8192
# Which of a text's or span's tokens each pooling averages.
POOLED_TOKENS = {"mean": slice(None), "first": slice(1), "cls": slice(1), "last": slice(-1, None)}


@dataclass(frozen=True)
class EmbeddingResult:
    vectors: NDArray[np.float32]  # layers x examples x width
    truncated: int  # the number of texts
    batch_tokens: int
    model_seconds: float
    lost: list[int]  # the examples whose span has no token or was truncated, even in part; their vectors are NaN
    checks: TokenChecks


@dataclass
class TokenizedWindow:
    """The model's inputs for a window of examples. The dictionaries' keys are the rows of the texts."""

    sequences: dict[int, TokenIds] = field(default_factory=dict)
    type_ids: dict[int, TokenIds] = field(default_factory=dict)
    # For each text and each of its examples, the positions that are averaged into the example's vector.
    pooled: dict[int, dict[int, list[int]]] = field(default_factory=dict)
    truncated: int = 0
    lost: list[int] = field(default_factory=list)
    checks: TokenChecks = field(default_factory=TokenChecks)


def span_positions(text: TokenizedInput, examples: Examples, example: int, kept: Container[int]) -> list[int]:
    """The positions of a span's tokens. There are none if it lies outside its text or any of them was truncated."""
    assert examples.spans
    row, start, end = examples.spans[example]
    if not 0 <= start < end <= len(examples.texts[row]):
        return []
    positions: set[int] = set()
    for piece in examples.character_ranges(example):
        positions.update(text.span_positions(*piece))
    return sorted(positions) if all(position in kept for position in positions) else []


def _text_positions(loaded: LoadedModel, text: TokenizedInput, kept: Collection[int]) -> list[int]:
    """The positions of a whole text. They include special tokens, but no chat template or `start_token`."""
    if loaded.chat_template:
        return [position for position in text.text_positions if position in kept]
    return list(kept)[1:] if loaded.start_token else list(kept)


def _cls_position(text: TokenizedInput) -> list[int]:
    """The position of the CLS token that the tokenizer added, as a list of one or none."""
    cls_id = text.tokenizer.cls_token_id
    # XLM calls its separator the CLS token, but classifies from its first token.
    if cls_id == text.tokenizer.sep_token_id:
        return []
    in_text = set(text.text_positions)
    for position, token in enumerate(text.ids):
        if token == cls_id and position not in in_text:
            return [position]
    return []


def tokenized_texts(loaded: LoadedModel, examples: Examples, rows: Iterable[int]) -> Iterator[TokenizedInput]:
    pairs = examples.text_pairs

    def length(row: int) -> int:
        return len(examples.texts[row]) + (len(pairs[row]) if pairs else 0)

    for batch in in_batches(rows, length):
        second_texts = [pairs[row] for row in batch] if pairs else None
        yield from tokenize(loaded, [examples.texts[row] for row in batch], second_texts, examples.start_token)


def _pooled_positions(
    loaded: LoadedModel, text: TokenizedInput, examples: Examples, example: int, kept: Collection[int], pooling: str
) -> list[int]:
    """The positions that are averaged into an example's vector. Only a span may have none."""
    if examples.spans:
        positions = span_positions(text, examples, example, kept)
        if pooling in ("first", "cls"):
            positions = text.without_space_marks(positions)
        return positions[POOLED_TOKENS[pooling]]
    positions = _text_positions(loaded, text, kept)
    if not positions:
        raise ProbesweepError(
            f"The tokenizer gives no tokens for row {example + 1} of the task. Remove that row, or check the "
            "model's `tokenizer`."
        )
    if pooling == "cls":
        positions = _cls_position(text) or positions
    return positions[POOLED_TOKENS[pooling]]


def _tokenize_window(loaded: LoadedModel, examples: Examples, window: range, pooling: str) -> TokenizedWindow:
    spans = examples.spans
    examples_by_row = defaultdict(list)
    for example in window:
        row = spans[example][0] if spans else example
        examples_by_row[row].append(example)
    # A text whose spans cross the start of the window has been counted with the previous window.
    already_counted = spans[window.start - 1][0] if spans and window.start else None

    result = TokenizedWindow()
    for row, text in zip(examples_by_row, tokenized_texts(loaded, examples, examples_by_row), strict=True):
        # From each position that survives truncation to its position afterwards.
        kept = {position: index for index, position in enumerate(text.kept_positions(loaded.context))}
        if row != already_counted:
            result.truncated += len(kept) < len(text.ids)
            result.checks.check_text(text, examples.texts[row])
        for example in examples_by_row[row]:
            positions = _pooled_positions(loaded, text, examples, example, kept, pooling)
            if not positions:
                result.lost.append(example)
                continue
            result.pooled.setdefault(row, {})[example] = [kept[position] for position in positions]
            if spans:
                result.checks.check_span(text, examples.texts[row], examples.character_ranges(example))
        if row in result.pooled:
            result.sequences[row] = [text.ids[position] for position in kept]
            if text.type_ids:
                result.type_ids[row] = [text.type_ids[position] for position in kept]
    if not spans:
        for good, bad in zip(window[::2], window[1::2], strict=False):
            sequences = result.sequences[good], result.sequences[bad]
            result.checks.check_pair(*sequences, examples.texts[good], examples.texts[bad])
    return result


def _pooling_weights(batch: list[BatchRow], tokenized: TokenizedWindow) -> tuple[torch.Tensor, NDArray[np.int64]]:
    """The weights that pool a batch's states (batch rows x slots x positions), and each slot's example or -1."""
    slots = max(sum(len(tokenized.pooled[row]) for row in batch_row.positions) for batch_row in batch)
    weights = np.zeros((len(batch), slots, len(batch[0].tokens)), np.float32)
    slot_examples = np.full((len(batch), slots), -1)
    for index, batch_row in enumerate(batch):
        slot = 0
        for row, in_batch_row in batch_row.positions.items():
            for example, positions in tokenized.pooled[row].items():
                weights[index, slot, [in_batch_row[position] for position in positions]] = 1 / len(positions)
                slot_examples[index, slot] = example
                slot += 1
    return torch.from_numpy(weights), slot_examples


def _embed_window(
    loaded: LoadedModel,
    tokenized: TokenizedWindow,
    window: range,
    threads: int,
    batch_tokens: int | None,
    layers: Sequence[int],
) -> EmbeddingResult:
    vectors = np.full((len(layers), len(window), loaded.shape.width), np.nan, np.float32)

    def pool(batch: list[BatchRow], inputs: Inputs) -> None:
        weights, slot_examples = _pooling_weights(batch, tokenized)
        weights = weights.to(loaded.model.device)
        states = loaded.hidden_states(inputs)
        used = slot_examples >= 0
        pooled = torch.stack([weights @ states[layer].float() for layer in layers]).cpu().numpy()[:, used]
        loaded.require_finite(pooled)
        vectors[:, slot_examples[used] - window.start] = pooled

    started = time.perf_counter()
    batch_tokens = run_batches(loaded, tokenized.sequences, pool, threads, batch_tokens, tokenized.type_ids)
    seconds = time.perf_counter() - started
    return EmbeddingResult(
        vectors, tokenized.truncated, batch_tokens, seconds, sorted(tokenized.lost), tokenized.checks
    )


def embed_windows(
    loaded: LoadedModel,
    examples: Examples,
    pooling: str,
    threads: int = 1,
    batch_tokens: int | None = None,
    layers: Sequence[int] | None = None,
    token_cache: dict[int, TokenizedWindow] | None = None,
) -> Iterator[EmbeddingResult]:
    """Embed the examples in order, a window at a time, so that memory does not grow with the task.

    `token_cache` is filled with the tokenized windows, for a later call that differs only in the model's weights.
    """
    if pooling in ("cls", "first") and examples.spans is None and loaded.causal:
        raise ProbesweepError(
            f"`pooling: {pooling}` makes no sense for a causal model: its first token sees nothing of the text. "
            "Use `last` or `mean`."
        )
    if layers is None:
        layers = range(loaded.shape.n_layers + 1)
    for start in range(0, len(examples), WINDOW):
        window = range(start, min(start + WINDOW, len(examples)))
        cache = {} if token_cache is None else token_cache
        if start not in cache:
            cache[start] = _tokenize_window(loaded, examples, window, pooling)
        result = _embed_window(loaded, cache[start], window, threads, batch_tokens, layers)
        batch_tokens = result.batch_tokens
        yield result
        # Free this window's vectors before the next window's are allocated.
        del result


def embed(
    loaded: LoadedModel,
    examples: Examples | Sequence[str],
    pooling: str,
    threads: int = 1,
    batch_tokens: int | None = None,
    layers: Sequence[int] | None = None,
) -> EmbeddingResult:
    """Embed all the examples into one array."""
    if not isinstance(examples, Examples):
        examples = Examples(list(examples))
    n_layers = loaded.shape.n_layers + 1 if layers is None else len(layers)
    vectors = np.empty((n_layers, len(examples), loaded.shape.width), np.float32)
    truncated = final_batch_tokens = 0
    seconds = 0.0
    lost = []
    checks = TokenChecks()
    for number, window in enumerate(embed_windows(loaded, examples, pooling, threads, batch_tokens, layers)):
        vectors[:, number * WINDOW : (number + 1) * WINDOW] = window.vectors
        truncated += window.truncated
        final_batch_tokens = window.batch_tokens
        seconds += window.model_seconds
        lost += window.lost
        checks.add(window.checks)
    return EmbeddingResult(vectors, truncated, final_batch_tokens, seconds, lost, checks)
