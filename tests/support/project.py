"""A user's working folder, driven through the real commands."""

import importlib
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

from probesweep import read_scores, scaffold
from probesweep.planning.resolve import plan_study
from probesweep.results.collect import collect
from probesweep.store.tasks import write_rows
from support import tiny

BIN = Path(sys.executable).parent
LOCAL = ("--cores", "2")
SLURM = (
    "--profile",
    "slurm",
    "--slurm-init-seconds-before-status-checks",
    "2",
    "--seconds-between-status-checks",
    "1",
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


@dataclass
class Run:
    code: int
    output: str

    @property
    def jobs(self):
        return Counter(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", self.output))

    @property
    def work(self):
        return self.jobs["extract"], self.jobs["probe"]


class Project:
    started = []

    def __init__(self, folder, study=None, executor=LOCAL):
        self.folder, self.study, self.executor = folder, study or base_study(), executor
        self.environment = {}
        self.comment = ""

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
        self.environment["PYTHONPATH"] = str(folder)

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
        return self.start("snakemake", *arguments, "--configfile", "study.yaml", *self.executor, **options)

    @staticmethod
    def finish(process, ok=True, seconds=600):
        try:
            output, _ = process.communicate(timeout=seconds)
        finally:
            process.kill()
        assert (process.returncode == 0) == ok, output
        return Run(process.returncode, output)

    def run(self, *arguments, ok=True):
        return self.finish(self.start_snakemake(*arguments), ok)

    def cli(self, *arguments, ok=True):
        return self.finish(self.start("probesweep", *arguments), ok)

    def scores(self):
        return read_scores(self.results)

    def stored(self):
        """Each stored vector and cell file, with what would change if it were written again."""
        paths = [*self.store.glob("embeddings/*/[0-9a-f]*"), *self.store.glob("cells/*/[0-9a-f]*")]
        return {path.relative_to(self.store): (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}

    def plan(self, **overrides):
        store = {"store": str(self.store)}
        return plan_study(self.save(), store | overrides)

    def run_here(self, threads=1, **overrides):
        """The same jobs in this process, without Snakemake. Returns the scores."""
        plan = self.plan(**overrides)
        for entry in plan.tasks:
            if entry.rows:
                write_rows(plan.store.task(entry.fingerprint), entry.rows)
        for rule in ("task", "train", "download", "extract", "probe"):
            for job in reversed(plan.jobs_of(rule).values()):
                importlib.import_module(f"probesweep.commands.{rule}").run(plan, job, threads)
        return collect(plan).tables["scores"].to_pandas()

    def assert_equals_a_fresh_run(self, scratch):
        stored = pd.read_parquet(self.results / "scores.parquet")
        assert_same_scores(stored, self.run_here(store=str(scratch)))
