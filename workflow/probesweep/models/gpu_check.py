"""`probesweep check-gpu`: whether CUDA gives the CPU's vectors, and how much faster."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from probesweep.models.device import move, set_precision, working_gpu
from probesweep.models.embedding import embed
from probesweep.models.loading import LoadedModel, load_by_name
from probesweep.tasks.grammar import minimal_pairs, task_names

# Far above float32 rounding, and far below what a wrong mask or position does.
TOLERANCE = 0.01


@dataclass(frozen=True)
class Trial:
    name: str
    seconds: float
    error: float  # against the CPU, relative to the spread between texts, in the worst layer


def trials(loaded: LoadedModel, texts: Sequence[str], device: torch.device) -> list[Trial]:
    """The one copy of the model is moved and at last narrowed, so it is of no use afterwards."""
    threads, results, reference = torch.get_num_threads(), [], None
    for name, place, dtype, tf32 in (
        ("cpu float32", torch.device("cpu"), torch.float32, False),
        (f"{device.type} float32", device, torch.float32, False),
        (f"{device.type} tf32", device, torch.float32, True),
        (f"{device.type} bfloat16", device, torch.bfloat16, False),
    ):
        set_precision(tf32)
        move(loaded.model, place)
        # Parameters only: loading in a narrow type leaves buffers, such as rotary frequencies, in float32.
        for parameter in loaded.model.parameters():
            parameter.data = parameter.data.to(dtype)
        embed(loaded, texts[:32], "mean", threads)
        started = time.perf_counter()
        vectors = embed(loaded, texts, "mean", threads).vectors
        seconds = time.perf_counter() - started
        reference = vectors if reference is None else reference
        spread = np.linalg.norm(reference - reference.mean(axis=1, keepdims=True), axis=(1, 2))
        results.append(Trial(name, seconds, float((np.linalg.norm(vectors - reference, axis=(1, 2)) / spread).max())))
    return results


def check_gpu(model: str, count: int) -> bool:
    gpu = working_gpu()
    texts = [text for pair in minimal_pairs(task_names()[0], max(count // 2, 16)) for text in pair]
    print(f"{model}, {len(texts)} sentences; {torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads")
    results = trials(load_by_name(model, device=torch.device("cpu")), texts, gpu)
    for trial in results:
        speed = results[0].seconds / trial.seconds
        print(f"{trial.name:15}{trial.seconds:8.2f} s{speed:8.1f} x   error {trial.error:.1e}")
    agrees = results[1].error < TOLERANCE
    print(f"CUDA in float32 {'agrees' if agrees else 'DISAGREES'} with the CPU (tolerance {TOLERANCE}).")
    return agrees
