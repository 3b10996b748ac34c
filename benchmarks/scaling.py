"""Ten times the rows, against the usual size."""

import csv

from huggingface_hub import snapshot_download

from benchmarks.common import STORE, show, working_folder
from benchmarks.jobs import frozen_plan, run_job
from probesweep.tasks.catalogue import catalogue_entry
from probesweep.tasks.downloads import obtain

TARGET = "at most 11"
TASK = {"name": "t", "file": "t.csv"}


def cost_of_rows(count: int) -> dict[str, tuple[float, float]]:
    """The first rows of the humor file, through pythia-14m."""
    model = snapshot_download("EleutherAI/pythia-14m", allow_patterns=["*.json", "*.safetensors"])
    folder = working_folder("rows", {"models": [model], "tasks": [TASK], "probes": ["paper", "ridge"]})
    with obtain(catalogue_entry("humor").files[0], STORE / "data").open(newline="", encoding="utf-8") as source:
        rows = list(csv.reader(source))[1 : count + 1]
    with (folder / "t.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("text", "label"), *rows])
    plan = frozen_plan(folder)
    return {rule: run_job(plan, rule, 2) for rule in ("extract", "probe")}


def compare(what: str, usual: tuple[float, float], large: tuple[float, float]) -> None:
    detail = f"{usual[0]:.1f} s to {large[0]:.1f} s; a job's memory {usual[1]:.0f} MB to {large[1]:.0f} MB"
    show(what, large[0] / usual[0], TARGET, detail)


def run() -> None:
    usual, large = cost_of_rows(4000), cost_of_rows(40_000)
    for rule in usual:
        compare(f"{rule}, 4,000 to 40,000 rows", usual[rule], large[rule])
