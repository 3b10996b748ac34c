"""What the benchmarks share: real rows and vectors, and ways of timing."""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import yaml

from probesweep import assets, scaffold
from probesweep.errors import ProbesweepError
from probesweep.probes.probe_input import Floats
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.resolve.resolver import resolve_file
from probesweep.resolve.task_entries import resolve_task
from probesweep.store.embeddings import Embeddings
from probesweep.store.layout import Store, StoreListing
from probesweep.study.task_specs import CatalogueTask
from probesweep.tasks.catalogue import catalogue_entry
from probesweep.tasks.downloads import obtain
from probesweep.tasks.rows import TaskRows

if TYPE_CHECKING:
    from probesweep.models.loading import LoadedModel

T = TypeVar("T")
TASKS = ["causative", "coordinate_structures", "passive", "mix", "humor"]
# The default store, so that vectors from earlier studies are reused.
STORE = assets.ROOT / "results/store"
WORK = assets.ROOT / "results/bench"


def timed(action: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def cpu_seconds(action: Callable[[], object]) -> float:
    """Of the processes that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def anonymous_megabytes() -> float:
    """The process's memory, without the files that it has mapped."""
    status = Path("/proc/self/status").read_text().split()
    return int(status[status.index("RssAnon:") + 1]) / 1000


def must_agree(agrees: bool, what: str) -> None:
    if not agrees:
        raise ProbesweepError(f"The baseline and the product disagree on {what}.")


def show(what: str, ratio: float, target: str = "", detail: str = "") -> None:
    print(f"  {what:58}{ratio:7.2f} x  {target:15}{detail}", flush=True)


def task_rows(name: str, part: str | None = None) -> TaskRows:
    recipe = catalogue_entry(name, part)
    return recipe.build({file.path: obtain(file, STORE / "data") for file in recipe.files})


def resolved_rows(name: str) -> TaskRows:
    """The rows of a built-in task that is read while planning."""
    rows = resolve_task(CatalogueTask(name=name), Store(STORE, "bench"), WORK).rows
    assert rows
    return rows


def loaded_model(name: str) -> "LoadedModel":
    """With its head, on the CPU."""
    import torch
    from huggingface_hub import snapshot_download

    from probesweep.models.loading import load_model

    folder = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    return load_model(Path(folder), devices=[torch.device("cpu")], with_head=True)


def working_folder(name: str, study: Mapping[str, Any]) -> Path:
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    scaffold.init(folder)
    (folder / "config.yaml").write_text(yaml.safe_dump({"name": "bench", "store": str(folder / "store"), **study}))
    return folder


def start_snakemake(folder: Path, environment: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "snakemake", "tables", "--cores", "2"]
    with (folder / "log").open("w") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env={**os.environ, **(environment or {})})


def run_snakemake(folder: Path, environment: Mapping[str, str] | None = None) -> Path:
    """Returns the results folder."""
    if start_snakemake(folder, environment).wait():
        raise ProbesweepError(f"Snakemake failed: see {folder / 'log'}.")
    return folder / "results/bench"


def with_vectors(model: str, task: str) -> tuple[ResolvedStudy, Path]:
    """A study of one Pythia model and one task, and the file of its vectors."""
    study = {"models": [f"EleutherAI/{model}"], "tasks": [task], "store": str(STORE)}
    folder = working_folder("vectors", study | {"probes": ["ridge"], "layers": [0]})
    resolved = resolve_file(folder / "config.yaml")
    (wanted,) = resolved.vectors(resolved.checkpoints[0])
    if not wanted.find(StoreListing(resolved.store)):
        run_snakemake(folder)
    return resolved, wanted.find(StoreListing(resolved.store))[0]


def vectors(model: str, task: str, layer: int) -> Floats:
    return Embeddings(with_vectors(model, task)[1]).layer(layer)
