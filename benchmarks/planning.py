"""The paper's study: its jobs, and a dry run in CPU time."""

import subprocess
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from benchmarks.common import cpu_seconds, show, working_folder
from probesweep import assets
from probesweep.resolve.resolver import resolve_file
from probesweep.schedule.plan import Plan

PAPER = yaml.safe_load((assets.ROOT / "config.yaml").read_text("utf-8"))
ROUNDS = 5


def count_jobs(most: int, **keys: Any) -> None:
    with chdir(working_folder("planning", PAPER | keys)):
        jobs = Plan(resolve_file(Path("config.yaml"))).jobs
    extract, probe = ([job for job in jobs if job.rule == rule] for rule in ("extract", "probe"))
    print(f"  {len(extract)} extract and {len(probe)} probe jobs (at most {most}) with {keys or 'the defaults'}")
    requested, expected = sum(job.minutes for job in extract) / 60, sum(job.seconds for job in extract) / 3600
    show("GPU time requested, over expected", requested / expected, "at most 3", f"{requested:.1f} h, {expected:.1f} h")


def dry_run(folder: Path) -> float:
    command = [sys.executable, "-m", "snakemake", "--dry-run"]
    return cpu_seconds(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True))


def run() -> None:
    count_jobs(100)
    count_jobs(500, max_disk="100GB", keep_embeddings=False)

    (one_rule := working_folder("one rule", PAPER)).joinpath("Snakefile").write_text(
        'rule all:\n    output: "done"\n    shell: "touch {output}"\n'
    )
    longer = [model | {"checkpoints": list(range(1540))} for model in PAPER["models"]]
    folders = [one_rule, working_folder("paper", PAPER), working_folder("longer", PAPER | {"models": longer})]
    bare, paper, tenfold = map(median, zip(*(map(dry_run, folders) for _ in range(ROUNDS)), strict=True))
    show("a dry run, against a one-rule Snakefile", paper / bare, "at most 2", f"{paper:.2f} s against {bare:.2f} s")
    show("ten times the checkpoints", tenfold / paper, "at most 5", f"{tenfold:.2f} s")
