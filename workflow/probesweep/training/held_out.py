"""A model's losses on the held-out paragraphs, and what the same predictions would cost without learning."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch

from probesweep.training.batches import held_out_batches
from probesweep.training.corpus import Paragraphs
from probesweep.training.objectives import Objective


def _unrelated(paragraph_of: list[int]) -> torch.Tensor:
    """For each example of a batch, the next one that is from another paragraph, or itself if there is none."""
    count = len(paragraph_of)
    others = []
    for example, paragraph in enumerate(paragraph_of):
        later = [(example + distance) % count for distance in range(count)]
        others.append(next((other for other in later if paragraph_of[other] != paragraph), example))
    return torch.tensor(others)


def mean_losses(record: Any) -> dict[str, float]:
    """Each loss in nats per prediction, from what `HeldOutText.measure` returns."""
    return {name: sum(sums["nats"]) / sum(sums["predictions"]) for name, sums in record["losses"].items()}


class HeldOutText:
    def __init__(self, objective: Objective, held_out: Paragraphs, training: Paragraphs) -> None:
        self.objective = objective
        self.batches = held_out_batches(objective, held_out)
        # With one added to every count, a token that training never saw still has a finite cost.
        counts = objective.target_counts(training) + 1
        self.token_nats = torch.from_numpy(-np.log(counts / counts.sum()))

    @torch.no_grad()
    def measure(self, model: Any) -> dict[str, Any]:
        """`losses` has each paragraph's summed `nats` and its number of `predictions`, and `baselines` their nats.

        The model runs in float32 and without dropout, as it does when it is probed.
        """
        nats: dict[str, list[float]] = defaultdict(list)
        baseline_nats: dict[tuple[str, str], list[float]] = defaultdict(list)
        paragraphs: dict[str, list[int]] = defaultdict(list)
        token_nats = self.token_nats.to(model.device)
        was_training = model.training
        model.eval()
        for batch, paragraph_of in self.batches:
            with_unrelated = batch | {"unrelated": _unrelated(paragraph_of)}
            on_device = {key: tensor.to(model.device) for key, tensor in with_unrelated.items()}
            for name, losses in self.objective.losses(model, on_device).items():
                nats[name] += losses.nats.tolist()
                paragraphs[name] += [paragraph_of[example] for example in losses.examples.tolist()]
            for key, costs in self.objective.baselines(model, on_device, token_nats).items():
                baseline_nats[key] += costs.tolist()
        model.train(was_training)

        sums = {}
        for name, indices in paragraphs.items():
            if indices:
                predictions = np.bincount(indices).tolist()
                sums[name] = {"nats": np.bincount(indices, nats[name]).tolist(), "predictions": predictions}
        baselines: dict[str, dict[str, list[float]]] = defaultdict(dict)
        for (name, baseline), values in baseline_nats.items():
            if values:
                baselines[name][baseline] = np.bincount(paragraphs[name], values).tolist()
        return {"losses": sums, "baselines": baselines}
