"""What each job is told: a small file that never changes, so that its command can be run again at any time."""

from collections import defaultdict
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS
from probesweep.formats import read_record, write_record
from probesweep.probes.measure import Measure
from probesweep.store.cells import mask_of
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.embeddings import whole_metadata
from probesweep.store.identical import Sibling
from probesweep.store.layout import Store
from probesweep.store.likelihoods import likelihoods_path
from probesweep.store.recipes import Corpus, Training
from probesweep.tasks.task import Task
from probesweep.version import __version__


def failure_notes(spec: Path) -> Path:
    return spec.with_suffix(".failed")


def _versions() -> dict[str, str | int]:
    return {"probesweep": __version__, **STAGE_VERSIONS}


class JobSpec(BaseModel):
    store: Store
    # Set by `--forcerun`: what was stored before this time does not count as done.
    redo_before: float = 0
    versions: dict[str, str | int] = Field(default_factory=_versions)

    def holds(self) -> dict[str, int]:
        """What the job's output will hold, so that a later run can tell whether it still serves."""
        return {}

    def save(self, path: Path) -> None:
        write_record(path, self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        if (record := read_record(path)) is None:
            raise ProbesweepError(f"The job's file {path} is missing. Run Snakemake again, without --no-hooks.")
        if record.get("versions") != _versions():
            raise ProbesweepError("probesweep was upgraded after this job was planned. Run Snakemake again.")
        return cls.model_validate(record)


class TaskJob(JobSpec):
    tasks: list[Task]


class FetchJob(JobSpec):
    checkpoints: list[Checkpoint]


class TokenizeJob(JobSpec):
    corpus: Corpus


class TrainJob(JobSpec):
    training: Training


class Extraction(BaseModel):
    """What is wanted of a checkpoint while its weights are loaded."""

    checkpoint: Checkpoint
    embed: list[Task] = []
    score_pairs: list[Task] = []


class ExtractJob(JobSpec):
    """Also tells the `download` job before it."""

    extractions: list[Extraction]
    siblings: dict[str, list[Sibling]]  # every checkpoint of each model, to find mislabelled ones
    shared: list[str]  # the keys of weights that other jobs use too

    def vectors(self, item: Extraction, task: Task) -> Path:
        return self.store.vectors(item.checkpoint.encoder.with_pooling(task.pooling).fingerprint, task.examples)

    def products(self, item: Extraction) -> list[Path]:
        scores = [likelihoods_path(self.store, item.checkpoint.encoder, task) for task in item.score_pairs]
        return [*(self.vectors(item, task) for task in item.embed), *scores]

    def unfinished(self) -> list[Extraction]:
        """An earlier attempt, or another study, may have finished some."""

        def is_scored(item: Extraction, task: Task) -> bool:
            path = likelihoods_path(self.store, item.checkpoint.encoder, task)
            return path.exists() and path.stat().st_mtime >= self.redo_before

        left = [
            Extraction(
                checkpoint=item.checkpoint,
                embed=[task for task in item.embed if not whole_metadata(self.vectors(item, task), self.redo_before)],
                score_pairs=[task for task in item.score_pairs if not is_scored(item, task)],
            )
            for item in self.extractions
        ]
        return [item for item in left if item.embed or item.score_pairs]

    def holds(self) -> dict[str, int]:
        return {f"{path.parent.name}/{path.name}": 1 for item in self.extractions for path in self.products(item)}


class Cells(BaseModel):
    """Layers of one checkpoint to score on one task."""

    subject: str  # for messages
    encoder: str
    task: str  # a key of the job's `tasks`
    vectors: str | None  # <encoder>/<examples>.safetensors; None for the bag of words
    layers: dict[str, list[int]]  # by the fingerprint of the measure or analysis


class ProbeJob(JobSpec):
    cells: list[Cells]
    tasks: dict[str, Task]
    measures: list[Measure]
    # For vectors that are not kept: all the cells, of any job, that must be stored before they are deleted.
    readers: dict[str, list[Cells]]

    def holds(self) -> dict[str, int]:
        masks: dict[str, int] = defaultdict(int)
        for cells in self.cells:
            for measure, layers in cells.layers.items():
                masks[f"{cells.encoder}/{self.tasks[cells.task].fingerprint}.{measure}"] |= mask_of(layers)
        return masks
