"""`probesweep check-gpu`: whether CUDA gives the same vectors as the CPU, and how much faster it is."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from probesweep.models.by_name import load_by_name
from probesweep.models.device import move_model, set_precision, working_gpu
from probesweep.models.embedding import embed
from probesweep.models.loading import LoadedModel
from probesweep.tasks.grammar import minimal_pairs, task_names

# Far above the error of float32 rounding, and far below that of a wrong attention mask or position id.
TOLERANCE = 0.01
WARM_UP_TEXTS = 32


@dataclass(frozen=True)
class Trial:
    name: str
    seconds: float
    error: float  # the distance from the CPU's vectors, relative to the spread between texts, in the worst layer


def trials(loaded: LoadedModel, texts: Sequence[str], device: torch.device) -> list[Trial]:
    """Embed the texts on the CPU, and then on `device` in each precision. The model is left there, in bfloat16."""
    threads = torch.get_num_threads()
    results = []
    reference = None
    for name, trial_device, dtype, tf32 in (
        ("cpu float32", torch.device("cpu"), torch.float32, False),
        (f"{device.type} float32", device, torch.float32, False),
        (f"{device.type} tf32", device, torch.float32, True),
        (f"{device.type} bfloat16", device, torch.bfloat16, False),
    ):
        set_precision(tf32)
        move_model(loaded.model, trial_device)
        # Only parameters are cast: loading in bfloat16 also leaves buffers, such as rotary frequencies, in float32.
        for parameter in loaded.model.parameters():
            parameter.data = parameter.data.to(dtype)
        embed(loaded, texts[:WARM_UP_TEXTS], "mean", threads)
        started = time.perf_counter()
        vectors = embed(loaded, texts, "mean", threads).vectors
        seconds = time.perf_counter() - started
        if reference is None:
            reference = vectors
        spread = np.linalg.norm(reference - reference.mean(axis=1, keepdims=True), axis=(1, 2))
        distance = np.linalg.norm(vectors - reference, axis=(1, 2))
        results.append(Trial(name, seconds, float((distance / spread).max())))
    return results


def check_gpu(model: str, count: int) -> bool:
    """Print the trials on about `count` sentences. Returns whether CUDA in float32 agrees with the CPU."""
    gpu = working_gpu()
    texts = [text for pair in minimal_pairs(task_names()[0], max(count // 2, 16)) for text in pair]
    print(f"{model}, {len(texts)} sentences; {torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads")
    results = trials(load_by_name(model, device=torch.device("cpu")), texts, gpu)
    for trial in results:
        speedup = results[0].seconds / trial.seconds
        print(f"{trial.name:15}{trial.seconds:8.2f} s{speedup:8.1f} x   error {trial.error:.1e}")
    agrees = results[1].error < TOLERANCE
    print(f"CUDA in float32 {'agrees' if agrees else 'DISAGREES'} with the CPU (tolerance {TOLERANCE}).")
    return agrees
