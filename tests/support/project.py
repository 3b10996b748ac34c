"""A user's working folder, driven through the real commands."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from probesweep import ProbesweepError, read_scores, scaffold
from probesweep.formats import read_record
from probesweep.jobs.commands import run_job
from probesweep.jobs.write_results import tables
from probesweep.resolve.resolver import resolve_file
from probesweep.results.collect import collect
from probesweep.schedule.launch import Launch
from probesweep.schedule.plan import Plan
from probesweep.store.job_files import failure_notes
from support import tiny

BIN = Path(sys.executable).parent
MINI_SLURM = Path(__file__).parents[1] / "slurm/mini-slurm"
LOCAL = ("--cores", "2")
SLURM = (
    "--profile",
    "slurm",
    "--slurm-init-seconds-before-status-checks",
    "2",
    "--seconds-between-status-checks",
    "1",
    "--slurm-keep-successful-logs",
)


def task(name):
    return {"name": name, "file": f"{name}.csv"}


def base_study():
    return {
        "name": "study",
        "models": [
            {"name": "run", "source": "run", "checkpoints": {"steps": [10]}},
            {"name": "other", "source": "other"},
        ],
        "tasks": [task("a"), task("b")],
        "probes": ["ridge"],
        "layers": [1, 2],
        "figures": {"formats": ["png"], "dpi": 30},
    }


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def assert_same_scores(a, b):
    def in_order(table):
        keys = ["model", "checkpoint", "layer", "task", "probe", "control", "seed"]
        return table.drop(columns="study").sort_values(keys, ignore_index=True)

    assert len(a)
    pd.testing.assert_frame_equal(in_order(a), in_order(b), check_exact=True)


def job_lines(slurm_log):
    return [line for line in slurm_log.read_text().splitlines() if line.startswith("INFO: ")]


@dataclass
class Run:
    code: int
    output: str

    @property
    def jobs(self):
        return Counter(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", self.output))

    @property
    def work(self):
        """The files of vectors and the cells that were computed, by the jobs' own account."""
        cells = re.findall(r"^INFO: .*: (\d+) cells done", self.output, re.M)
        return len(re.findall(r"^INFO: .*: embedded ", self.output, re.M)), sum(map(int, cells))


class Project:
    started = []

    def __init__(self, folder, study=None, executor=LOCAL):
        self.folder, self.study, self.executor = folder, study or base_study(), executor
        self.environment = {}
        self.comment = ""
        self.verbose = True  # `Run.jobs` and `Run.work` read what this adds

    @classmethod
    def create(cls, folder):
        scaffold.init(folder)
        return cls(folder).with_inputs()

    def with_inputs(self):
        folder = self.folder
        tiny.save_run(folder / "run", [10, 20])
        tiny.save_model(folder / "other", seed=1)
        tiny.save_model(folder / "third", seed=2)
        for seed, name in enumerate("abc"):
            tiny.save_task(folder / f"{name}.csv", seed)
        return self

    @property
    def results(self):
        return self.folder / "results" / self.study["name"]

    @property
    def store(self):
        return self.folder / self.study.get("store", "results/store")

    def save(self):
        path = self.folder / "study.yaml"
        text = self.comment + yaml.safe_dump(self.study, sort_keys=False)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        return path

    def inject(self, code):
        """Run `code` at the start of every Python process that a command causes, cluster jobs included."""
        folder = self.folder.with_name("injected")
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(code)
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))

    def start(self, *command, **options):
        self.save()
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | self.environment
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        self.started.append(
            subprocess.Popen(command, cwd=self.folder, env=environment, text=True, start_new_session=True, **options)
        )
        return self.started[-1]

    def start_snakemake(self, *arguments, **options):
        """Without arguments it stops at the tables, since figures take most of a small study's time."""
        arguments = arguments or ("tables",)
        flags = ["--configfile", "study.yaml", *self.executor, *(["--printshellcmds"] if self.verbose else [])]
        return self.start("snakemake", *arguments, *flags, **options)

    @staticmethod
    def finish(process, ok=True, seconds=600):
        try:
            output, _ = process.communicate(timeout=seconds)
        finally:
            process.kill()
        assert (process.returncode == 0) == ok, output
        return Run(process.returncode, output)

    def run(self, *arguments, ok=True):
        before = set(self.folder.glob(".snakemake/slurm_logs/**/*.log"))
        run = self.finish(self.start_snakemake(*arguments), ok)
        on_nodes = set(self.folder.glob(".snakemake/slurm_logs/**/*.log")) - before
        return Run(run.code, "\n".join([run.output, *(line for p in on_nodes for line in job_lines(p))]))

    def cli(self, *arguments, ok=True):
        return self.finish(self.start("probesweep", *arguments), ok)

    def is_launched(self):
        return list(self.folder.glob(".snakemake/probesweep/graphs/*.json"))

    def scores(self):
        return read_scores(self.results)

    def stored(self):
        """Each stored vector and cell file, with what would change if it were written again."""
        paths = [*self.store.glob("embeddings/*/[0-9a-f]*"), *self.store.glob("cells/*/[0-9a-f]*")]
        return {path.relative_to(self.store): (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}

    def resolved(self, **overrides):
        with contextlib.chdir(self.folder):
            return resolve_file(self.save(), {"store": str(self.store)} | overrides)

    def plan(self, forced=(), **overrides):
        with contextlib.chdir(self.folder):
            return Plan(self.resolved(**overrides), forced_rules=forced)

    def to_do(self, rule, **overrides):
        return [job.name for job in self.plan(**overrides).jobs if job.rule == rule]

    def run_here(self, threads=1, **overrides):
        """The same jobs in this process, without Snakemake. Returns the scores."""
        return self.run_plan(self.plan(**overrides), threads)

    def provenance(self):
        """After running the study in this process."""
        self.run_here()
        tables(self.resolved(), self.results)
        return json.loads((self.results / "provenance.json").read_text())

    def run_plan(self, plan, threads=1):
        with contextlib.chdir(self.folder):
            Launch(plan).write_job_files()
            for job in plan.jobs:
                job_file = Path(plan.graph.job_file(job))
                try:
                    run_job(job.rule, job_file, Path(plan.graph.output(job)), list(map(Path, job.inputs)), threads)
                except ProbesweepError as error:
                    reasons = read_record(failure_notes(job_file))["reasons"]
                    raise ProbesweepError("\n".join([*reasons, str(error)])) from error
            return collect(plan.resolved).tables["scores"].to_pandas()

    def assert_equals_a_fresh_run(self, scratch):
        stored = pd.read_parquet(self.results / "scores.parquet")
        assert_same_scores(stored, self.run_here(store=str(scratch)))
