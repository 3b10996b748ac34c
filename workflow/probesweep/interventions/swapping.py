"""Interchange interventions (Arora, Jurafsky and Potts 2024).

One vector of the base sentence is moved toward the source's, and the next word's log-odds are measured again.
Nothing before the changed block is computed again. Where an architecture can share prefixes, all the changes to one
sentence also share the tokens before the changed one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.interventions.blocks import Blocks
from probesweep.interventions.narrow_head import narrow_head
from probesweep.interventions.swap_tokens import TokenizedSwap
from probesweep.models.forward import BatchRow, Inputs, flat_positions
from probesweep.models.likelihood import ChunkedHead
from probesweep.tasks.rows import TaskRows

METHODS = ("swap", "means", "random")
SWAP, MEANS, RANDOM = range(len(METHODS))
RANDOM_SEED = 0


@dataclass(frozen=True)
class SwapEffects:
    before: NDArray[np.float32]  # each test row's log-odds of the base word against the source word
    # By how much they fall: rows x layers x regions x methods. NaN where a region is not changed.
    effects: NDArray[np.float32]


class _Change(NamedTuple):
    """One run of a base sentence. Its changed vector moves toward the vector at `source_token`."""

    row: int  # in the window
    region: int | None  # None for the run without a change, whose last vector is swapped for itself
    method: int
    position: int
    source_token: int  # among the window's joined tokens


def _mean_directions(blocks: Blocks, train: Sequence[TokenizedSwap], labels: Sequence[int]) -> torch.Tensor:
    """The unit difference of the two labels' mean vectors: layers x regions x width. NaN if a label has none."""
    n_regions = len(train[0].base.region_ends)
    device = blocks.loaded.model.device
    sums = torch.zeros(
        (2, n_regions, len(blocks.layers), blocks.loaded.shape.width), dtype=torch.float64, device=device
    )
    counts = torch.zeros((2, n_regions, 1, 1), device=device)
    for window in blocks.windows([len(swap.base.ids) for swap in train]):
        swaps = [train[index] for index in window]
        states, starts = blocks.states([swap.base.ids for swap in swaps])
        for swap, start in zip(swaps, starts, strict=True):
            for region, end in enumerate(swap.base.region_ends):
                if end is not None:
                    sums[labels[swap.row], region] += states[:, start + end]
                    counts[labels[swap.row], region] += 1
    means = sums / counts
    return torch.nn.functional.normalize(means[1] - means[0], dim=-1).float().transpose(0, 1)


def random_direction(width: int) -> torch.Tensor:
    """The same unit vector at every layer, region and checkpoint. NumPy keeps this generator's stream fixed."""
    direction = np.random.RandomState(RANDOM_SEED).standard_normal(width)
    return torch.tensor(direction / np.linalg.norm(direction), dtype=torch.float32)


def _changes(swaps: Sequence[TokenizedSwap], regions: range, starts: Sequence[int]) -> list[_Change]:
    """`starts` has the first token of each base sentence, and then of each source."""
    changes = []
    for row, swap in enumerate(swaps):
        last = len(swap.base.ids) - 1
        changes.append(_Change(row, None, SWAP, last, starts[row] + last))
        for region in regions:
            position, source_position = swap.base.region_ends[region], swap.source.region_ends[region]
            if position is not None and source_position is not None:
                source_token = starts[len(swaps) + row] + source_position
                changes += [_Change(row, region, method, position, source_token) for method in range(len(METHODS))]
    return changes


def _log_odds(
    blocks: Blocks,
    head: ChunkedHead,
    columns: Mapping[int, int],
    swaps: Sequence[TokenizedSwap],
    regions: range,
    directions: torch.Tensor,
) -> dict[_Change, NDArray[np.float32]]:
    """For each change to these rows, the log-odds after making it at each layer."""
    states, starts = blocks.states([swap.base.ids for swap in swaps] + [swap.source.ids for swap in swaps])
    changes = _changes(swaps, regions, starts)
    device, dtype = blocks.loaded.model.device, blocks.loaded.model.dtype
    random = random_direction(states.shape[-1]).to(device)
    log_odds = np.empty((len(changes), len(blocks.layers)), np.float32)

    def run(batch: list[BatchRow], inputs: Inputs) -> None:
        positions = flat_positions(batch)
        # For each token of the batch, the token of the window whose unchanged states it starts from.
        origins = np.zeros(inputs["input_ids"].numel(), np.int64)
        details = []
        for index, own in positions.items():
            change = changes[index]
            swap = swaps[change.row]
            origins[own] = starts[change.row] + np.arange(len(own))
            words = columns[swap.base_next], columns[swap.source_next]
            details.append(
                (own[change.position], change.source_token, change.region or 0, change.method, own[-1], *words)
            )
        changed, sources, region, method, last, base_words, source_words = torch.tensor(details, device=device).T

        for index, layer in enumerate(blocks.layers):
            replaced = states[index, origins]
            difference = states[index, sources] - replaced[changed]
            direction = torch.where(method[:, None] == MEANS, directions[index, region], random)
            along_direction = (difference * direction).sum(dim=-1, keepdim=True) * direction
            replaced[changed] += torch.where(method[:, None] == SWAP, difference, along_direction)
            with blocks.replacing(layer, replaced.view(*inputs["input_ids"].shape, -1).to(dtype)):
                log_p = head.log_probabilities(inputs, last.repeat(2), torch.cat([base_words, source_words]))
            of_base, of_source = log_p.chunk(2)
            log_odds[list(positions), index] = (of_base - of_source).cpu().numpy()

    sequences = {index: swaps[change.row].base.ids for index, change in enumerate(changes)}
    changed_at = {index: change.position for index, change in enumerate(changes)}
    blocks.run_batches(sequences, run, batch_tokens=head.batch_tokens(blocks.batch_tokens), changed_at=changed_at)
    blocks.loaded.require_finite(log_odds)
    return dict(zip(changes, log_odds, strict=True))


def _first_differing_region(task: TaskRows) -> int:
    """Before it, a base and its source have the same states, and there is nothing to exchange."""
    differing = []
    for swap in task.swaps or ():
        is_same = [base == source for base, source in zip(swap.base, swap.source, strict=True)]
        differing.append(is_same.index(False))
    return min(differing)


def swap_effects(
    blocks: Blocks, train: Sequence[TokenizedSwap], test: Sequence[TokenizedSwap], task: TaskRows
) -> SwapEffects:
    directions = _mean_directions(blocks, train, task.labels)
    n_regions = directions.shape[1]
    has_direction = directions.isfinite().all(dim=-1).cpu().numpy()
    directions = directions.nan_to_num()
    regions = range(_first_differing_region(task), n_regions)
    after = np.full((len(test), len(blocks.layers), n_regions, len(METHODS)), np.nan, np.float32)
    unchanged = np.empty((len(test), len(blocks.layers)), np.float32)

    next_tokens = sorted({token for swap in test for token in (swap.base_next, swap.source_next)})
    loaded = blocks.loaded
    with narrow_head(loaded, next_tokens) as columns, ChunkedHead(loaded.language_model) as head:
        for window in blocks.windows([len(swap.base.ids) + len(swap.source.ids) for swap in test]):
            swaps = [test[index] for index in window]
            for change, by_layer in _log_odds(blocks, head, columns, swaps, regions, directions).items():
                if change.region is None:
                    unchanged[window[change.row]] = by_layer
                else:
                    after[window[change.row], :, change.region, change.method] = by_layer
    after[:, ~has_direction, MEANS] = np.nan
    return SwapEffects(unchanged[:, -1], unchanged[:, :, None, None] - after)
