"""A run's jobs as Snakemake sees them. Every cluster job loads this module, so it imports next to nothing."""

from dataclasses import dataclass, field
from typing import Any

# The rules that compute stored results. Each job of theirs has a job file and an output in the run's folder.
JOB_RULES = ("task", "fetch", "tokenize", "train", "download", "extract", "probe")


@dataclass
class Job:
    rule: str
    name: str  # its wildcards, joined by slashes
    inputs: list[str] = field(default_factory=list)  # the outputs of the jobs whose results it reads
    waits_for: list[str] = field(default_factory=list)  # the outputs of other jobs that must end first
    threads: int = 1
    seconds: float = 0  # the expected wall time
    minutes: int = 0  # the requested time
    mem_mb: int = 0
    gpus: int = 0

    @property
    def key(self) -> str:
        return f"{self.rule}/{self.name}"


@dataclass
class Graph:
    results: str  # the study's results folder
    runs: str  # the folder that holds the folder of each run
    run: str  # this run's folder within it, such as run-3
    study: str  # the resolved study, which the tables, figures and report read
    cell_list: str  # the file that tells `tables` where the study's results are
    table_files: list[str]  # what `tables` writes, within the results folder
    figure_format: str
    retries: int = 0
    verbose: bool = False
    jobs: dict[str, Job] = field(default_factory=dict)  # by key; each comes after those that it waits for
    table_inputs: list[str] = field(default_factory=list)  # the outputs of the jobs that fill tables

    def output(self, job: Job) -> str:
        return f"{self.runs}/{self.run}/done/{job.key}.json"

    def job_file(self, job: Job) -> str:
        return f"{self.runs}/{self.run}/jobs/{job.key}.json"

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {"jobs": [vars(job) for job in self.jobs.values()]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Graph":
        graph = cls(**record)
        jobs = [Job(**job) for job in record["jobs"]]
        graph.jobs = {job.key: job for job in jobs}
        return graph
