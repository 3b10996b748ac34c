"""Whole jobs, as the rules start them, without Snakemake's own start-up."""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import must_agree, show, timed, with_vectors, working_folder
from probesweep import assets
from probesweep.jobs.commands import INPUT_FLAGS
from probesweep.resolve.resolver import resolve_file
from probesweep.results.collect import collect
from probesweep.schedule.launch import Launch
from probesweep.schedule.plan import Plan
from support import tiny

# A child's peak memory starts at its parent's size, so a small process in between does the measuring.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak megabytes of a Python command."""
    seconds, output = timed(
        lambda: subprocess.check_output([sys.executable, "-S", "-c", MEASURE, sys.executable, *arguments])
    )
    return seconds, int(output) * 1024 / 1e6


def frozen_plan(folder: Path) -> Plan:
    with chdir(folder):
        plan = Plan(resolve_file(Path("config.yaml")))
        Launch(plan).write_job_files()
    return plan


def run_job(plan: Plan, rule: str, threads: int = 1) -> tuple[float, float]:
    """Runs the plan's first job of that rule from scratch."""
    if made := {"probe": "cells", "extract": "embeddings"}.get(rule):
        shutil.rmtree(plan.store.root / made, ignore_errors=True)
    job = next(job for job in plan.jobs if job.rule == rule)
    arguments = [plan.graph.job_file(job), "--out", plan.graph.output(job)]
    if flag := INPUT_FLAGS.get(rule):
        arguments += [flag, *job.inputs, "--threads", str(threads)]
    with chdir(plan.store.root.parent):
        return measure("-P", assets.PACKAGE / "__main__.py", rule, *arguments)


def real_probe_plan(model: str, layers: Any) -> Plan:
    source, path = with_vectors(model, "coordinate_structures")
    study = source.study.model_dump(mode="json", include={"models", "tasks"})
    folder = working_folder("jobs", study | {"probes": ["paper", "ridge"], "layers": layers})
    for file in (path, source.store.task(source.tasks[0].fingerprint)):
        link = folder / "store" / file.relative_to(source.store.root)
        link.parent.mkdir(parents=True)
        link.symlink_to(file)
    return frozen_plan(folder)


def run() -> None:
    folder = working_folder("fixed", {"models": ["model"], "tasks": [{"name": "t", "file": "t.csv"}], "layers": [1]})
    tiny.save_model(folder / "model")
    tiny.save_task(folder / "t.csv", seed=0)
    plan = frozen_plan(folder)
    rounds = [(measure("-c", "import torch"), run_job(plan, "extract"), run_job(plan, "probe")) for _ in range(5)]
    torch, extract, probe = (median(seconds for seconds, _ in column) for column in zip(*rounds, strict=True))
    show(
        "fixed cost of probe, in imports of torch",
        probe / torch,
        "at most 1.3",
        f"{probe:.2f} s against {torch:.2f} s",
    )
    show("fixed cost of extract, in imports of torch", extract / torch, detail=f"{extract:.2f} s")

    plan = real_probe_plan("pythia-160m", "all")
    seconds, scores = [], []
    for threads in (1, 2):
        seconds.append(run_job(plan, "probe", threads)[0])
        scores.append(collect(plan.resolved).tables["scores"])
    must_agree(scores[0].equals(scores[1]), "the scores from one thread and from two")
    detail = f"{seconds[0]:.1f} s against {seconds[1]:.1f} s"
    show("a probe job on two cores, pythia-160m", seconds[0] / seconds[1], "at least 1.7", detail)
    _, megabytes = run_job(real_probe_plan("pythia-410m", "all"), "probe", 2)
    print(f"  a probe job on pythia-410m peaks at {megabytes:.0f} MB (at most 2,000)")
