"""Running token sequences through a model in batches, so that each gets the hidden states that it would get alone."""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import PADDED_ARCHITECTURES, TREE_ARCHITECTURES, longrope_thresholds
from probesweep.models.device import MEMORY_ADVICE, torch_threads
from probesweep.models.loading import LoadedModel
from probesweep.models.memory import BATCH_TOKENS

log = logging.getLogger(__name__)

TokenIds = Sequence[int]
Inputs = dict[str, torch.Tensor]

# The cost of attention within a prefix tree is quadratic, so trees are kept small compared with a model's width.
TREE_TOKENS = 96


@dataclass
class BatchRow:
    """One row of a batch: a single sequence, or a prefix tree of several that is flattened into one row."""

    tokens: list[int] = field(default_factory=list)
    positions: dict[int, list[int]] = field(default_factory=dict)  # by sequence: where its tokens are in `tokens`
    type_ids: TokenIds | None = None


def flat_positions(batch: list[BatchRow]) -> Mapping[int, list[int]]:
    """For each sequence, where its tokens are in the flattened batch."""
    length = len(batch[0].tokens)
    positions = {}
    for number, row in enumerate(batch):
        for sequence, in_row in row.positions.items():
            positions[sequence] = [number * length + position for position in in_row]
    return positions


def _single_rows(sequences: Mapping[int, TokenIds], type_ids: Mapping[int, TokenIds]) -> list[BatchRow]:
    return [
        BatchRow(list(tokens), {key: list(range(len(tokens)))}, type_ids.get(key)) for key, tokens in sequences.items()
    ]


def prefix_trees(sequences: Mapping[int, TokenIds], changed_at: Mapping[int, int] | None = None) -> list[BatchRow]:
    """Merge common prefixes. A causal model gives a prefix the same states whatever follows it.

    `changed_at` has the position at which a sequence's states will be changed. From there on it shares nothing.
    """
    unchanged = {key: len(tokens) for key, tokens in sequences.items()} | dict(changed_at or {})
    trees: list[BatchRow] = []
    previous: TokenIds = ()
    positions: list[int] = []
    # In sorted order, a sequence shares its longest prefix with the one before it.
    for key in sorted(sequences, key=lambda key: (tuple(sequences[key]), -unchanged[key])):
        tokens = sequences[key]
        shared = 0
        while shared < min(unchanged[key], len(previous)) and tokens[shared] == previous[shared]:
            shared += 1
        if not trees or len(trees[-1].tokens) + len(tokens) - shared > TREE_TOKENS:
            trees.append(BatchRow())
            shared = 0
        tree = trees[-1]
        first_new = len(tree.tokens)
        tree.tokens.extend(tokens[shared:])
        positions = [*positions[:shared], *range(first_new, len(tree.tokens))]
        tree.positions[key] = positions
        previous = tokens[: unchanged[key]]
    return trees


def make_batches(rows: Sequence[BatchRow], batch_tokens: int, may_pad: bool = True) -> list[list[BatchRow]]:
    """The longest rows come first, so that there is little padding and a lack of memory shows at once."""
    batches: list[list[BatchRow]] = []
    length = 0  # of the latest batch's first row, to which its other rows are padded
    for row in sorted(rows, key=lambda row: -len(row.tokens)):
        has_room = batches and (len(batches[-1]) + 1) * length <= batch_tokens
        if has_room and (may_pad or len(row.tokens) == length):
            batches[-1].append(row)
        else:
            batches.append([row])
            length = len(row.tokens)
    return batches


def _padded_inputs(batch: list[BatchRow], padding_id: int) -> Inputs:
    """Padding goes on the right and is masked by length, so the tokenizer needs no pad token."""
    lengths = np.array([len(row.tokens) for row in batch])
    is_token = np.arange(lengths[0]) < lengths[:, None]
    ids = np.full(is_token.shape, padding_id)
    ids[is_token] = np.concatenate([row.tokens for row in batch])
    inputs = {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(is_token).long()}
    if batch[0].type_ids:
        type_ids = np.zeros(is_token.shape, np.int64)
        type_ids[is_token] = np.concatenate([row.type_ids or () for row in batch])
        inputs["token_type_ids"] = torch.from_numpy(type_ids)
    return inputs


def _tree_inputs(batch: list[BatchRow], dtype: torch.dtype) -> Inputs:
    """Position ids and a mask with which each token of a tree attends only to the earlier tokens of its sequence."""
    length = len(batch[0].tokens)
    position_ids = np.zeros((len(batch), length), np.int64)
    visible = np.tile(np.eye(length, dtype=bool), (len(batch), 1, 1))
    for index, row in enumerate(batch):
        for positions in map(np.array, row.positions.values()):
            position_ids[index, positions] = np.arange(len(positions))
            visible[index, positions[:, None], positions] = np.tri(len(positions), dtype=bool)
    mask = torch.zeros(visible.shape, dtype=dtype).masked_fill_(torch.from_numpy(~visible), torch.finfo(dtype).min)
    return {"position_ids": torch.from_numpy(position_ids), "attention_mask": mask[:, None]}


def _run_within_memory(
    rows: list[BatchRow], run: Callable[[list[BatchRow]], None], workers: int, batch_tokens: int, may_pad: bool
) -> int:
    """Run all rows, and retry in smaller batches those that run out of memory. Returns the final `batch_tokens`."""

    def try_to_run(batch: list[BatchRow]) -> bool:
        try:
            run(batch)
        except torch.OutOfMemoryError:
            return False
        return True

    # Batches run in parallel with one thread each, so the number of threads cannot change the rounding.
    with torch_threads(1), ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        while True:
            batches = make_batches(rows, batch_tokens, may_pad)
            succeeded = pool.map(try_to_run, batches)
            failed = [batch for batch, success in zip(batches, succeeded, strict=True) if not success]
            if not failed:
                return batch_tokens
            if any(len(batch) == 1 for batch in failed):
                raise ProbesweepError(
                    f"Out of memory on a single text, which `max_length` can shorten. {MEMORY_ADVICE}"
                )
            rows = [row for batch in failed for row in batch]
            batch_tokens = min(len(batch) * len(batch[0].tokens) for batch in failed) // 2
            log.warning("Out of memory: halving the batch to %d tokens.", batch_tokens)
            torch.cuda.empty_cache()


def run_batches(
    loaded: LoadedModel,
    sequences: Mapping[int, TokenIds],
    process: Callable[[list[BatchRow], Inputs], None],
    threads: int,
    batch_tokens: int | None,
    type_ids: Mapping[int, TokenIds] | None = None,
    changed_at: Mapping[int, int] | None = None,
) -> int:
    """Batch the sequences, and call `process` with each batch and the model's inputs for it.

    Returns the number of tokens in a batch, which is lower than `batch_tokens` if memory ran out.
    """
    model = loaded.model
    device, dtype = model.device, model.dtype
    architecture = None if loaded.remote_code else model.config.model_type
    as_trees = architecture in TREE_ARCHITECTURES and loaded.causal and not type_ids
    may_pad = as_trees or architecture in PADDED_ARCHITECTURES

    @torch.inference_mode()
    def run(batch: list[BatchRow]) -> None:
        inputs = _padded_inputs(batch, loaded.padding_id)
        if as_trees:
            inputs |= _tree_inputs(batch, dtype)
        with loaded.computing():
            process(batch, {name: value.to(device) for name, value in inputs.items()})

    # Sequences on different sides of a LongRoPE threshold must not share a batch.
    thresholds = longrope_thresholds(model.config)
    by_thresholds_passed: dict[int, dict[int, TokenIds]] = defaultdict(dict)
    for key, tokens in sequences.items():
        by_thresholds_passed[bisect_left(thresholds, len(tokens))][key] = tokens

    batch_tokens = batch_tokens or BATCH_TOKENS[device.type]
    for thresholds_passed, group in by_thresholds_passed.items():
        rows = prefix_trees(group, changed_at) if as_trees else _single_rows(group, type_ids or {})
        # Passes that change the model cannot run in parallel. LongRoPE's do, and remote code often caches by length.
        changes_model = thresholds_passed or loaded.remote_code or loaded.keeps_state
        in_parallel = device.type == "cpu" and not changes_model
        batch_tokens = _run_within_memory(rows, run, threads if in_parallel else 1, batch_tokens, may_pad)
    return batch_tokens
