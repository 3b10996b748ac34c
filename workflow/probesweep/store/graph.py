"""The jobs of a run as Snakemake sees them. Every cluster job loads this, so it imports next to nothing."""

from dataclasses import dataclass, field
from pathlib import Path

from probesweep.formats import read_record, write_record

# Where each rule's output lies within a run's folder. `name` is the rule's other wildcards.
OUTPUTS = {
    "task": "tasks",
    "fetch": "fetched/{name}",
    "tokenize": "corpus/{name}",
    "train": "trained/{name}",
    "download": "weights/{name}",
    "extract": "vectors/{name}",
    "probe": "cells/{name}.parquet",
}
# The graph of the latest run that came to an end. Of a killed run's outputs, Snakemake distrusts some.
ENDED = "ended.json"


@dataclass(slots=True)
class Job:
    rule: str
    run: str
    name: str
    inputs: dict[str, list[str]] = field(default_factory=dict)
    threads: int = 1
    seconds: float = 0  # expected, by the clock
    minutes: int = 0  # requested
    mem_mb: int = 0
    holds: dict[str, int] = field(default_factory=dict)  # stored files; for cells, with a mask of their layers

    @property
    def key(self) -> str:
        return f"{self.run}/{OUTPUTS[self.rule].format(name=self.name)}"

    @property
    def spec(self) -> str:
        return f"{self.run}/jobs/{self.rule}/{self.name or 'tasks'}.json"


@dataclass(slots=True)
class Graph:
    """Beside a run's own jobs it has the earlier ones whose outputs still serve, so that it shows every stage."""

    results: str
    runs: str  # the folder that holds each run's folder
    study: str  # the resolved study, for the tables
    figure_format: str
    keeps_vectors: bool
    compares: bool = False  # whether there are cross-validated probes, which have tables of their own
    retries: int = 0
    jobs: dict[str, Job] = field(default_factory=dict)  # by key
    table_inputs: dict[str, list[str]] = field(default_factory=dict)

    def output(self, job: Job) -> str:
        return f"{self.runs}/{job.key}"

    def save(self, path: Path) -> None:
        def plain(instance: Job | Graph) -> dict[str, object]:
            return {name: getattr(instance, name) for name in instance.__slots__}

        write_record(path, plain(self) | {"jobs": list(map(plain, self.jobs.values()))})

    @classmethod
    def load(cls, path: Path) -> "Graph | None":
        if (record := read_record(path)) is None:
            return None
        jobs = [Job(**job) for job in record.pop("jobs")]
        return cls(**record, jobs={job.key: job for job in jobs})
