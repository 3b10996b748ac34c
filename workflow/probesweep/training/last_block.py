"""Saving the work of a masked model's last block at the positions that no loss reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def final_states_only_at(needed: torch.Tensor, model: Any) -> Iterator[None]:
    """Within this, the encoder's final states are computed where the mask `needed` is true, and are 0 elsewhere.

    After the last attention no position reads another, so the feed-forward layer that follows can skip the rest.
    """
    block = model.base_model.encoder.layer[-1]

    def gather(_module: Any, _inputs: Any, outputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        return outputs[0][needed], *outputs[1:]

    def scatter(_module: Any, _inputs: Any, outputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        states = outputs[0].new_zeros(*needed.shape, model.config.hidden_size)
        states[needed] = outputs[0]
        return states, *outputs[1:]

    with block.attention.register_forward_hook(gather), block.register_forward_hook(scatter):
        yield
