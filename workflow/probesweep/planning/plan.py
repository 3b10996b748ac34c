"""A study with everything resolved, and the jobs that it still needs. Jobs read a frozen copy of it."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from probesweep import __version__
from probesweep.atomic import write_text
from probesweep.environment import package_versions
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.formats import read_record, write_record
from probesweep.probes.kinds import versions
from probesweep.probes.measure import Measure
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.layout import Store
from probesweep.store.study import Study
from probesweep.tasks.task import Task

Rule = Literal["task", "train", "download", "extract", "probe"]
# Stands where an encoder's fingerprint would, for the cells that need no model.
BAG_OF_WORDS = fingerprint("bag_of_words", STAGE_VERSIONS["bag_of_words"])


def results_folder(study: Study) -> Path:
    return Path("results", study.name)


class Job(BaseModel):
    after: list[str] = []  # the jobs that it waits for
    holder: str | None = None  # the checkpoint whose files it needs on disk
    seconds: float = 0  # expected, summed over threads
    mem_mb: int = 0
    threads: int = 1
    # What to do; each rule reads its own fields. Numbers are places in the plan's lists.
    tasks: list[int] = []
    task: int | None = None
    checkpoint: int | None = None
    extract: dict[int, list[int]] = {}  # checkpoint: tasks
    cells: dict[int, list[int]] = {}  # measure: layers


class Plan(BaseModel):
    study: Study
    store_root: Path
    store_user: str
    tasks: list[Task]
    checkpoints: list[Checkpoint]
    measures: list[Measure]
    warnings: list[str]
    stage_versions: dict[str, int | str] = Field(default_factory=lambda: STAGE_VERSIONS | versions())
    launched_with: dict[str, str] = Field(default_factory=lambda: package_versions(["snakemake"]))
    jobs: dict[str, Job] = {}  # by "<rule>/<its wildcards>"
    jobs_file: Path | None = None  # where a thawed plan finds them, one at a time

    @cached_property
    def store(self) -> Store:
        return Store(self.store_root, self.store_user, self.study.keep_weights, self.study.keep_embeddings)

    @property
    def results(self) -> Path:
        return results_folder(self.study)

    @cached_property
    def probe_threads(self) -> int:
        one_layer = self.study.layers_per_job == 1 or all(len(c.layers) == 1 for c in self.checkpoints)
        return 1 if one_layer and len(self.measures) == 1 else 2

    def job(self, name: str) -> Job:
        if name not in self.jobs and self.jobs_file:
            with self.jobs_file.open() as lines:
                if line := next((line for line in lines if line.startswith(f"{name}\t")), None):
                    self.jobs[name] = Job.model_validate_json(line.partition("\t")[2])
        if name not in self.jobs:
            raise ProbesweepError(f"This launch has no job {name}.")
        return self.jobs[name]

    def jobs_of(self, rule: Rule) -> dict[str, Job]:
        return {name: job for name, job in self.jobs.items() if name.partition("/")[0] == rule}

    def measures_for(self, checkpoint: Checkpoint | None) -> list[int]:
        """Controls are not crossed: the bag of words and untrained models get true labels only."""
        is_control = checkpoint is None or checkpoint.encoder.untrained
        return [index for index, measure in enumerate(self.measures) if not (is_control and measure.needs_model)]

    def subjects(self) -> list[Checkpoint | None]:
        """All that is probed. None is the bag of words."""
        return [*self.checkpoints, *([None] if "bag_of_words" in self.study.controls else [])]

    def digest(self) -> str:
        """Changes whenever the tables would."""
        return fingerprint(
            __version__,
            self.study.model_dump(mode="json"),
            [(c.name, c.step, c.tokens, c.encoder.fingerprint, c.pinned_weights) for c in self.checkpoints],
            [(task.fingerprint, task.label_counts, task.sources) for task in self.tasks],
            [measure.fingerprint for measure in self.measures],
            BAG_OF_WORDS,
            self.warnings,
        )

    def freeze(self, path: Path) -> None:
        """The jobs go in a file of their own, so that no job has to load those of a whole study."""
        write_text(
            path.with_suffix(".jobs"), "".join(f"{n}\t{job.model_dump_json()}\n" for n, job in self.jobs.items())
        )
        write_record(path, self.model_dump(mode="json", exclude={"jobs"}))

    @classmethod
    def thaw(cls, path: Path) -> "Plan":
        record = read_record(path)
        if record is None:
            raise ProbesweepError(f"The frozen study {path} is gone. Run Snakemake again, without --no-hooks.")
        plan = cls.model_validate(record | {"jobs_file": path.with_suffix(".jobs")})
        if plan.stage_versions != STAGE_VERSIONS | versions():
            raise ProbesweepError("probesweep was upgraded after this job was planned. Run Snakemake again.")
        return plan
