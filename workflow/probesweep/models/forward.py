"""Running token sequences through a model in batches, so that each gets the states that it would get alone."""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import PADDED_ARCHITECTURES, TREE_ARCHITECTURES, position_switches
from probesweep.models.batching import Strand, Tokens, batches, prefix_trees, single_strands
from probesweep.models.loading import LoadedModel

log = logging.getLogger(__name__)

BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}
Inputs = dict[str, torch.Tensor]


def _padded_inputs(batch: list[Strand], padding_id: int) -> Inputs:
    """Padding goes on the right and is masked by length, so the tokenizer needs no pad token."""
    lengths = np.array([len(strand.tokens) for strand in batch])
    real = np.arange(lengths[0]) < lengths[:, None]
    tokens, types = np.full(real.shape, padding_id), np.zeros(real.shape, np.int64)
    tokens[real] = np.concatenate([strand.tokens for strand in batch])
    inputs = {"input_ids": torch.from_numpy(tokens), "attention_mask": torch.from_numpy(real).long()}
    if batch[0].types:
        types[real] = np.concatenate([strand.types or () for strand in batch])
        inputs["token_type_ids"] = torch.from_numpy(types)
    return inputs


def _tree_inputs(batch: list[Strand], dtype: torch.dtype) -> Inputs:
    """Each token is numbered along its own text, and sees that text's earlier tokens only."""
    length = len(batch[0].tokens)
    positions = np.zeros((len(batch), length), np.int64)
    visible = np.tile(np.eye(length, dtype=bool), (len(batch), 1, 1))
    for index, strand in enumerate(batch):
        for path in map(np.array, strand.paths.values()):
            positions[index, path] = np.arange(len(path))
            visible[index, path[:, None], path] = np.tri(len(path), dtype=bool)
    mask = torch.zeros(visible.shape, dtype=dtype).masked_fill_(torch.from_numpy(~visible), torch.finfo(dtype).min)
    return {"position_ids": torch.from_numpy(positions), "attention_mask": mask[:, None]}


def _run_within_memory(
    pending: list[Strand], run: Callable[[list[Strand]], None], workers: int, budget: int, may_pad: bool
) -> int:
    def fits(batch: list[Strand]) -> bool:
        try:
            run(batch)
        except torch.OutOfMemoryError:
            return False
        return True

    # Each batch has one thread, with batches side by side, so the thread count cannot change a bit.
    torch.set_num_threads(1)
    with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        while pending:
            planned = batches(pending, budget, may_pad)
            failed = [b for b, fitted in zip(planned, pool.map(fits, planned), strict=True) if not fitted]
            pending = [strand for batch in failed for strand in batch]
            if any(len(batch) == 1 for batch in failed):
                raise ProbesweepError(
                    "Out of memory on a single text. Use a larger GPU, `dtype: bfloat16` or a lower `max_length`."
                )
            if failed:
                budget = min(len(batch) * len(batch[0].tokens) for batch in failed) // 2
                log.warning("Out of memory: halving the batch to %d tokens.", budget)
                torch.cuda.empty_cache()
    return budget


def run_batches(
    loaded: LoadedModel,
    sequences: Mapping[int, Tokens],
    work: Callable[[list[Strand], Inputs], None],
    threads: int,
    batch_tokens: int | None,
    types: Mapping[int, Tokens] | None = None,
) -> int:
    """Call `work` on batches that hold each sequence once. Returns the number of tokens that fitted in a batch."""
    model, device = loaded.model, loaded.model.device
    architecture = None if loaded.remote_code else model.config.model_type
    as_trees = architecture in TREE_ARCHITECTURES and loaded.causal and not types
    may_pad = as_trees or architecture in PADDED_ARCHITECTURES

    @torch.inference_mode()
    def run(batch: list[Strand]) -> None:
        inputs = _padded_inputs(batch, loaded.padding_id) | (_tree_inputs(batch, model.dtype) if as_trees else {})
        work(batch, {name: value.to(device) for name, value in inputs.items()})

    switches, sides = position_switches(model.config), defaultdict[int, dict[int, Tokens]](dict)
    for row, tokens in sequences.items():
        sides[bisect_left(switches, len(tokens))][row] = tokens
    budget = batch_tokens or BATCH_TOKENS[device.type]
    for switched, side in sides.items():
        strands = prefix_trees(side) if as_trees else single_strands(side, types or {})
        # A pass that changes the model must run alone. LongRoPE's does, and a model's own code often caches by length.
        alone = switched or loaded.remote_code or device.type != "cpu"
        budget = _run_within_memory(strands, run, 1 if alone else threads, budget, may_pad)
    return budget
