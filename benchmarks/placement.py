"""Pythia in float32 on the CPU, resident and with `max_memory`: loading it, and embedding 400 texts on two threads."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download

from benchmarks.common import anonymous_megabytes, must_agree, show, task_rows
from probesweep.models.embedding import embed
from probesweep.models.loading import load_model
from probesweep.probes.probe_input import Floats

TEXTS = 400
THREADS = 2
# Each model's `max_memory`, and the aims for its memory and time.
MODELS = {"pythia-410m": (400 * 10**6, "under 0.5", "at most 1.4"), "pythia-1.4b": (400 * 10**6, "within 2 GB", "")}


def measure(folder: Path, texts: list[str], max_memory: int | None) -> tuple[float, float, Floats]:
    """The seconds, the peak of anonymous megabytes, and the vectors. It needs a process of its own."""
    samples = []

    def sample() -> None:
        while True:
            samples.append(anonymous_megabytes())
            time.sleep(0.005)

    threading.Thread(target=sample, daemon=True).start()
    started = time.perf_counter()
    loaded = load_model(folder, devices=[torch.device("cpu")], max_memory=max_memory)
    vectors = embed(loaded, texts, "mean", THREADS).vectors
    return time.perf_counter() - started, max(samples), vectors


def run() -> None:
    texts = task_rows("coordinate_structures").texts[:TEXTS]
    for model, (max_memory, memory_aim, time_aim) in MODELS.items():
        folder = Path(snapshot_download(f"EleutherAI/{model}", allow_patterns=["*.json", "*.safetensors"]))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            resident, streamed = pool.map(measure, [folder] * 2, [texts] * 2, [None, max_memory])
        must_agree(np.array_equal(streamed[2], resident[2]), "some bit of the vectors")
        what = f"{model} with max_memory: {max_memory // 10**6}MB"
        show(f"{what}, memory", streamed[1] / resident[1], memory_aim, f"{streamed[1]:,.0f} of {resident[1]:,.0f} MB")
        show(f"{what}, time", streamed[0] / resident[0], time_aim, f"{streamed[0]:.0f} against {resident[0]:.0f} s")
