"""The seeds and the torch settings that make a training run reproducible."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch

from probesweep.models.device import torch_threads
from probesweep.models.loading import without_progress_bars
from probesweep.study.model_specs import TrainingRecipe


class TrainingStream(IntEnum):
    EXAMPLES = 0
    MASKS = 1
    DROPOUT = 2


def seed_for(stream: TrainingStream, seed: int, number: int) -> int:
    """An independent seed for one pool, batch or step of a run, so that a resumed run needs no saved random state."""
    return int(np.random.SeedSequence(seed, spawn_key=(stream.value, number)).generate_state(1)[0])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator, and restore its state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def training_settings(recipe: TrainingRecipe) -> Iterator[None]:
    """Set the seed and the number of threads, and hide the progress bar of each save. All are restored afterwards."""
    with without_progress_bars(), torch_threads(recipe.threads), seeded(recipe.seed):
        yield
