"""Running texts through a model, and pooling every layer's states into one vector a text."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import PADDED_ARCHITECTURES, TREE_ARCHITECTURES
from probesweep.models.batching import Strand, batches, prefix_trees, single_strands
from probesweep.models.loading import LoadedModel

log = logging.getLogger(__name__)

BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}


@dataclass(frozen=True)
class Embedded:
    vectors: NDArray[np.float32]  # layers x texts x width
    truncated: int
    batch_tokens: int


def tokenize(loaded: LoadedModel, texts: Sequence[str]) -> tuple[list[list[int]], int]:
    """Token ids with the tokenizer's own special tokens, and how many texts were cut to the context."""
    sequences: list[list[int]] = loaded.tokenizer(list(texts), verbose=False)["input_ids"]
    limit = loaded.context
    too_long = [row for row, tokens in enumerate(sequences) if limit and len(tokens) > limit]
    for row in too_long:
        sequences[row] = loaded.tokenizer(texts[row], truncation=True, max_length=limit)["input_ids"]
    if [] in sequences:
        raise ProbesweepError(f"The tokenizer gives no tokens for row {sequences.index([]) + 1} of the task.")
    if max(map(max, sequences)) >= loaded.model.get_input_embeddings().weight.shape[0]:
        raise ProbesweepError("The tokenizer has tokens that the model lacks. Check the model's `tokenizer`.")
    return sequences, len(too_long)


def _model_inputs(batch: list[Strand], as_trees: bool, loaded: LoadedModel) -> dict[str, torch.Tensor]:
    """Padding goes on the right and is masked by length, so the tokenizer needs no pad token."""
    length = len(batch[0].tokens)
    tokens = np.full((len(batch), length), loaded.padding_id)
    for index, strand in enumerate(batch):
        tokens[index, : len(strand.tokens)] = strand.tokens
    if not as_trees:
        real = np.arange(length) < np.array([[len(strand.tokens)] for strand in batch])
        return {"input_ids": torch.from_numpy(tokens), "attention_mask": torch.from_numpy(real).long()}
    positions = np.zeros_like(tokens)
    visible = np.tile(np.eye(length, dtype=bool), (len(batch), 1, 1))
    for index, strand in enumerate(batch):
        for path in map(np.array, strand.paths.values()):
            positions[index, path] = np.arange(len(path))
            visible[index, path[:, None], path] = np.tri(len(path), dtype=bool)
    dtype = loaded.model.dtype
    mask = torch.zeros(visible.shape, dtype=dtype).masked_fill_(torch.from_numpy(~visible), torch.finfo(dtype).min)
    return {
        "input_ids": torch.from_numpy(tokens),
        "position_ids": torch.from_numpy(positions),
        "attention_mask": mask[:, None],
    }


def _pooling_weights(batch: list[Strand], pooling: str) -> tuple[torch.Tensor, NDArray[np.int64]]:
    """The weight of each place for each text (strands x texts x places), and the texts' rows; -1 is padding."""
    most = max(len(strand.paths) for strand in batch)
    weights = np.zeros((len(batch), most, len(batch[0].tokens)), np.float32)
    rows = np.full((len(batch), most), -1)
    for index, strand in enumerate(batch):
        for slot, (row, path) in enumerate(strand.paths.items()):
            places = {"mean": path, "cls": path[:1], "last": path[-1:]}[pooling]
            weights[index, slot, places] = 1 / len(places)
            rows[index, slot] = row
    return torch.from_numpy(weights), rows


def embed(
    loaded: LoadedModel, texts: Sequence[str], pooling: str, threads: int = 1, batch_tokens: int | None = None
) -> Embedded:
    model, device = loaded.model, loaded.model.device
    if pooling == "cls" and loaded.causal:
        raise ProbesweepError(
            "`pooling: cls` makes no sense for a causal model: its first token sees nothing of the text. "
            "Use `last` or `mean`."
        )
    sequences, truncated = tokenize(loaded, texts)
    architecture = None if loaded.remote_code else model.config.model_type
    as_trees = architecture in TREE_ARCHITECTURES and loaded.causal
    may_pad = as_trees or architecture in PADDED_ARCHITECTURES
    pending = prefix_trees(sequences) if as_trees else single_strands(sequences)
    vectors = np.empty((loaded.shape.n_layers + 1, len(texts), loaded.shape.width), np.float32)

    @torch.inference_mode()
    def run(batch: list[Strand]) -> None:
        inputs = {name: value.to(device) for name, value in _model_inputs(batch, as_trees, loaded).items()}
        weights, rows = _pooling_weights(batch, pooling)
        weights = weights.to(device)
        states = loaded.hidden_states(inputs)
        pooled = torch.stack([weights @ state.float() for state in states]).cpu().numpy()[:, rows >= 0]
        loaded.require_finite(pooled)
        vectors[:, rows[rows >= 0]] = pooled

    def run_if_it_fits(batch: list[Strand]) -> bool:
        try:
            run(batch)
        except torch.OutOfMemoryError:
            return False
        return True

    budget = batch_tokens or BATCH_TOKENS[device.type]
    # Each batch has one thread, with batches side by side, so the thread count cannot change a bit.
    torch.set_num_threads(1)
    workers = threads if device.type == "cpu" else 1
    with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        while pending:
            planned = batches(pending, budget, may_pad)
            failed = [b for b, fitted in zip(planned, pool.map(run_if_it_fits, planned), strict=True) if not fitted]
            pending = [strand for batch in failed for strand in batch]
            if any(len(batch) == 1 for batch in failed):
                raise ProbesweepError(
                    "Out of memory on a single text. Use a larger GPU, `dtype: bfloat16` or a lower `max_length`."
                )
            if failed:
                budget = min(len(batch) * len(batch[0].tokens) for batch in failed) // 2
                log.warning("Out of memory: halving the batch to %d tokens.", budget)
                torch.cuda.empty_cache()
    return Embedded(vectors, truncated, budget)
