"""Interchange interventions on pythia-70m, on two threads, without loading the model."""

from functools import partial
from typing import Any

import numpy as np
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


def plain_loop(loaded: LoadedModel, task: TaskRows) -> Any:
    """It runs the same loaded model, so both sides have the same kernels."""
    torch.set_num_threads(THREADS)
    direction = random_direction(loaded.shape.width)
    return plain_interventions.interchange(
        loaded.language_model, loaded.model.layers, loaded.tokenizer, task, direction
    )


def run() -> None:
    loaded = loaded_model("EleutherAI/pythia-70m")
    product(loaded, resolved_rows("causalgym_agr_gender"))
    for name in TASKS:
        task = resolved_rows(f"causalgym_{name}")
        seconds, found = timed(partial(product, loaded, task))
        plain_seconds, (_, expected) = timed(partial(plain_loop, loaded, task))
        for (layer, region, method), effects in expected.items():
            mean = found.effects[:, layer - 1, region, METHODS.index(method)].mean()
            must_agree(np.isclose(mean, effects.mean(), atol=0.01), f"{method} at layer {layer}, region {region}")
        show(
            f"plain loop, {name}",
            plain_seconds / seconds,
            "at least 3",
            f"{plain_seconds:.1f} s against {seconds:.1f} s",
        )
    torch.set_num_threads(1)
