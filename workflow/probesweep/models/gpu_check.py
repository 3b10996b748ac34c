"""`probesweep check-gpu`: whether the GPUs give the same vectors as the CPU, and how much faster they are."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.models.by_name import load_by_name
from probesweep.models.device import device_name, explaining_lack_of_memory, set_precision, working_gpus
from probesweep.models.embedding import embed
from probesweep.models.loading import LoadedModel, from_objects
from probesweep.models.placement import place
from probesweep.tasks.grammar import minimal_pairs, task_names

# Far above the error of float32 rounding, and far below that of a wrong attention mask or position id.
TOLERANCE = 0.01
WARM_UP_TEXTS = 32


@dataclass(frozen=True)
class Trial:
    name: str
    seconds: float
    error: float  # the distance from the reference's vectors, relative to the spread between texts, in the worst layer
    reference: str
    must_agree: bool


def _timed_vectors(
    loaded: LoadedModel,
    texts: Sequence[str],
    devices: Sequence[torch.device],
    max_memory: int | None = None,
    dtype: torch.dtype = torch.float32,
    tf32: bool = False,
) -> tuple[float, NDArray[np.float32]]:
    set_precision(tf32)
    copy = from_objects(loaded.model, loaded.tokenizer)
    # Only parameters are cast: loading in bfloat16 also leaves buffers, such as rotary frequencies, in float32.
    for module in copy.model.modules():
        for name, weight in module.named_parameters(recurse=False):
            setattr(module, name, torch.nn.Parameter(weight.to(dtype)))
    place(copy.model, copy.model, devices, max_memory)
    embed(copy, texts[:WARM_UP_TEXTS], "mean", torch.get_num_threads())
    started = time.perf_counter()
    vectors = embed(copy, texts, "mean", torch.get_num_threads()).vectors
    return time.perf_counter() - started, vectors


def _error(vectors: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    spread = np.linalg.norm(reference - reference.mean(axis=1, keepdims=True), axis=(1, 2))
    return float((np.linalg.norm(vectors - reference, axis=(1, 2)) / spread).max())


def trials(loaded: LoadedModel, texts: Sequence[str], gpus: Sequence[torch.device]) -> list[Trial]:
    """Embed the texts with copies of `loaded`, which is in float32 on the CPU."""
    half_of_the_weights = sum(weight.nbytes for weight in loaded.model.parameters()) // 2
    # Each trial's name, the trial that it is compared with, and its settings.
    settings: list[tuple[str, str, dict[str, Any]]] = [
        ("CPU", "CPU", {"devices": [torch.device("cpu")]}),
        ("one GPU", "CPU", {"devices": gpus[:1]}),
        ("max_memory", "one GPU", {"devices": gpus[:1], "max_memory": half_of_the_weights}),
    ]
    if len(gpus) > 1:
        settings.append((f"gpus: {len(gpus)}", "one GPU", {"devices": gpus}))
    in_float32 = [name for name, _, _ in settings]
    settings.append(("tf32", "CPU", {"devices": gpus[:1], "tf32": True}))
    settings.append(("bfloat16", "CPU", {"devices": gpus[:1], "dtype": torch.bfloat16}))

    results = []
    vectors = {}
    for name, reference, options in settings:
        seconds, vectors[name] = _timed_vectors(loaded, texts, **options)
        error = _error(vectors[name], vectors[reference])
        results.append(Trial(name, seconds, error, reference, must_agree=name in in_float32))
    return results


def check_gpu(model: str, count: int) -> bool:
    """Print the trials on about `count` sentences. Returns whether all those in float32 agree."""
    gpus = working_gpus()
    texts = [text for pair in minimal_pairs(task_names()[0], max(count // 2, 16)) for text in pair]
    print(f"torch {torch.__version__} in {sys.prefix}; {len(gpus)} x {device_name(gpus[0])}")
    print(f"{model}, {len(texts)} sentences, {torch.get_num_threads()} CPU threads")
    with explaining_lack_of_memory():
        results = trials(load_by_name(model, devices=[torch.device("cpu")]), texts, gpus)
    for trial in results:
        speedup = results[0].seconds / trial.seconds
        print(f"{trial.name:12}{trial.seconds:8.2f} s{speedup:8.1f} x   error {trial.error:.1e} from {trial.reference}")
    if len(gpus) == 1:
        print("Spreading a model is not checked, since only one GPU is visible.")
    wrong = [trial.name for trial in results if trial.must_agree and not trial.error < TOLERANCE]
    verdict = f"DISAGREES with the CPU in: {', '.join(wrong)}" if wrong else "agrees with the CPU"
    print(f"CUDA in float32 {verdict} (tolerance {TOLERANCE}).")
    return not wrong
