"""A model's losses on the held-out paragraphs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from probesweep.training.objectives.objective import Batch, Objective


@torch.no_grad()
def held_out_losses(
    objective: Objective, model: Any, batches: Sequence[tuple[Batch, list[int]]]
) -> dict[str, dict[str, list[float]]]:
    """For each thing predicted, each paragraph's summed `nats` and its number of `predictions`.

    In float32 and without dropout, as the model is probed.
    """
    nats, paragraphs = defaultdict[str, list[float]](list), defaultdict[str, list[int]](list)
    was_training = model.training
    model.eval()
    for batch, numbers in batches:
        for name, losses in objective.losses(
            model, {k: tensor.to(model.device) for k, tensor in batch.items()}
        ).items():
            nats[name] += losses.nats.tolist()
            paragraphs[name] += [numbers[example] for example in losses.examples.tolist()]
    model.train(was_training)
    return {
        name: {"nats": np.bincount(numbers, nats[name]).tolist(), "predictions": np.bincount(numbers).tolist()}
        for name, numbers in paragraphs.items()
        if numbers
    }
