"""Many checkpoints in a job."""

import io
import shutil
import subprocess
import tarfile
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

from benchmarks.common import STORE, TASKS, WORK, cpu_seconds, must_agree, run_snakemake, show, working_folder
from benchmarks.jobs import frozen_plan, run_job
from probesweep import assets, read_scores
from probesweep.store.job_files import JobOutput
from support import tiny

UNPACKED = "ffc5ac8"  # the last commit with a job for each checkpoint


def whole_run(code: Path) -> tuple[float, int]:
    """CPU seconds and cells, for 40 tiny checkpoints."""
    folder = working_folder("many", {"models": ["run"], "tasks": [{"name": "t", "file": "t.csv"}], "probes": ["ridge"]})
    for name in ("Snakefile", "profiles/default/config.yaml"):
        shutil.copy(code / name, folder / name)
    tiny.save_run(folder / "run", range(10, 50))
    tiny.save_task(folder / "t.csv", seed=0)
    seconds = cpu_seconds(partial(run_snakemake, folder, {"PYTHONPATH": str(code / "workflow")}))
    return seconds, len(read_scores(folder / "results/bench"))


def against_unpacked() -> None:
    archive = subprocess.run(["git", "archive", UNPACKED], cwd=assets.ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(WORK / UNPACKED, filter="data")
    (now, cells), (then, cells_then) = whole_run(assets.ROOT), whole_run(WORK / UNPACKED)
    must_agree(cells == cells_then, "the number of cells")
    show(f"40 tiny checkpoints: CPU time over {UNPACKED}'s", now / then, "at most 0.25", f"{now:.1f} s, {then:.1f} s")


def share_in_the_model() -> None:
    """Six copies of pythia-70m, each with other noise on its weights, on the five tasks."""
    folder = working_folder("six", {"models": ["run"], "tasks": TASKS, "checkpoints_per_job": 6})
    source = Path(snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "*.safetensors"]))
    for step in range(10, 16):
        path = shutil.copytree(source, folder / f"run/step{step}") / "model.safetensors"
        tensors = load_file(path)
        for name in (name for name in tensors if name.endswith(".weight")):
            tensors[name] = tensors[name] * (1 + 0.01 * torch.randn_like(tensors[name]))
        save_file(tensors, path, {"format": "pt"})
    (folder / "store").mkdir()
    (STORE / "data").mkdir(parents=True, exist_ok=True)
    (folder / "store/data").symlink_to(STORE / "data")
    plan = frozen_plan(folder)
    run_job(plan, "task")
    run_job(plan, "extract", 2)
    (timing,) = (JobOutput.load(path).timing for path in plan.store.runs.glob("*/done/extract/*/*.json"))
    print(f"  six of pythia-70m: {timing['share']:.1%} of {timing['seconds']:.0f} s in the model (at least 95%)")
    shutil.rmtree(folder)


def run() -> None:
    against_unpacked()
    share_in_the_model()
