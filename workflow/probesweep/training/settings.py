"""The state of torch that a run depends on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers.utils import logging as transformers_logging

from probesweep.study.training import TrainingRecipe


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def training_settings(recipe: TrainingRecipe) -> Iterator[None]:
    """Fix the seed and the threads and hide the bar drawn at each save, then give the caller's back."""
    threads, bars_shown = torch.get_num_threads(), transformers_logging.is_progress_bar_enabled()
    torch.set_num_threads(recipe.threads)
    transformers_logging.disable_progress_bar()
    try:
        with seeded(recipe.seed):
            yield
    finally:
        torch.set_num_threads(threads)
        if bars_shown:
            transformers_logging.enable_progress_bar()
