"""Interchange interventions on pythia-70m, on two threads, without loading the model."""

from functools import partial
from typing import Any

import numpy as np
import pyvene
import torch

from benchmarks.common import loaded_model, must_agree, resolved_rows, show, timed
from probesweep.interventions.blocks import blocks_of
from probesweep.interventions.swapping import METHODS, SwapEffects, random_direction, swap_effects
from probesweep.models.loading import LoadedModel
from probesweep.products.interchange import usable_rows
from probesweep.tasks.rows import TaskRows
from support import plain_interventions

THREADS = 2
TASKS = ("filler_gap_obj", "agr_sv_num_pp", "npi_any_subj-relc")


def product(loaded: LoadedModel, task: TaskRows) -> SwapEffects:
    train, test = usable_rows(loaded, task, [])
    with blocks_of(loaded, THREADS) as blocks:
        return swap_effects(blocks, train, test, task)


def with_pyvene(model: Any, layer: int, positions: torch.Tensor, change: Any, inputs: dict[str, torch.Tensor]) -> Any:
    """pyvene is given the source's vectors, like the plain loop, so that it needs only one pass for each change."""

    class Change(pyvene.ConstantSourceIntervention):  # type: ignore[misc]
        def forward(self, base: torch.Tensor, source: Any = None, subspaces: Any = None) -> Any:
            return change(base.view(len(base), -1)).view_as(base)

    place = {"layer": layer - 1, "component": "block_output", "intervention_type": Change}
    intervenable = pyvene.IntervenableModel(pyvene.IntervenableConfig([place]), model)
    _, output = intervenable(inputs, unit_locations={"base": [positions[:, None].tolist()]})
    return output


def baseline(loaded: LoadedModel, task: TaskRows, run_changed: Any) -> Any:
    """The model is loaded as the product loads it, so both have the same kernels."""
    torch.set_num_threads(THREADS)
    model, direction = loaded.language_model, random_direction(loaded.shape.width)
    _, effects = plain_interventions.interchange(
        model, loaded.model.layers, loaded.tokenizer, task, direction, run_changed
    )
    return effects


def run() -> None:
    loaded = loaded_model("EleutherAI/pythia-70m")
    # pyvene removes every hook from its model, including those with which transformers collects hidden states.
    for_peers = loaded_model("EleutherAI/pythia-70m")
    product(loaded, resolved_rows("causalgym_agr_gender"))
    for name in TASKS:
        task = resolved_rows(f"causalgym_{name}")
        seconds, found = timed(partial(product, loaded, task))
        for peer, run_changed, aim in (("plain loop", None, "at least 3"), ("pyvene", with_pyvene, "")):
            peer_seconds, expected = timed(partial(baseline, for_peers, task, run_changed))
            for (layer, region, method), effects in expected.items():
                mean = found.effects[:, layer - 1, region, METHODS.index(method)].mean()
                must_agree(np.isclose(mean, effects.mean(), atol=0.01), f"{method} at layer {layer}, region {region}")
            show(f"{peer}, {name}", peer_seconds / seconds, aim, f"{peer_seconds:.1f} s against {seconds:.1f} s")
    torch.set_num_threads(1)
