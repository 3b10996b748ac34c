"""A study with everything resolved: exactly which cells it asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, Field

from probesweep.analyses.analysis import Analysis
from probesweep.analyses.kinds import ANALYSES
from probesweep.environment import package_versions
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models import scorings
from probesweep.probes.measure import Measure
from probesweep.store.checkpoints import Checkpoint, Encoder
from probesweep.store.layout import Store
from probesweep.store.recipes import Training
from probesweep.store.study import Study
from probesweep.tasks.task import Task
from probesweep.version import __version__

# Stands where an encoder's fingerprint would, for the cells that need no model.
BAG_OF_WORDS = fingerprint("bag_of_words", STAGE_VERSIONS["bag_of_words"])


def results_folder(study: Study) -> Path:
    return Path("results", study.name)


@dataclass(frozen=True, slots=True)
class Wanted:
    """The cells of one checkpoint on one task: each measure at each layer. The bag of words has no checkpoint."""

    checkpoint: Checkpoint | None
    encoder: Encoder | None
    task: Task
    measures: Sequence[Measure | Analysis]

    @property
    def folder(self) -> str:
        return self.encoder.fingerprint if self.encoder else BAG_OF_WORDS

    @property
    def layers(self) -> list[int]:
        return self.checkpoint.layers if self.checkpoint else [0]


class ResolvedStudy(BaseModel):
    study: Study
    store: Store
    tasks: list[Task]
    checkpoints: list[Checkpoint]
    measures: list[Measure]
    warnings: list[str]
    trainings: dict[str, Training] = {}  # by model
    launched_with: dict[str, str] = Field(default_factory=lambda: package_versions(["snakemake"]))

    @property
    def results(self) -> Path:
        return results_folder(self.study)

    @property
    def subjects(self) -> list[Checkpoint | None]:
        """All that is probed. None is the bag of words."""
        return [*self.checkpoints, *([None] if "bag_of_words" in self.study.controls else [])]

    @cached_property
    def _measures(self) -> list[dict[str, Sequence[Measure | Analysis]]]:
        """For each task. Controls are not crossed."""
        analyses = [analysis for name, analysis in ANALYSES.items() if name in self.study.analyses]
        return [
            {
                "trained": [*fitting, *analyses],
                "untrained": [m for m in fitting if m.control == "none"],
                "bag_of_words": [m for m in fitting if not m.needs_model],
            }
            for fitting in ([m for m in self.measures if m.applies_to(task)] for task in self.tasks)
        ]

    def wanted(self, checkpoint: Checkpoint | None) -> Iterator[Wanted]:
        role = "bag_of_words" if checkpoint is None else "untrained" if checkpoint.encoder.untrained else "trained"
        for task, measures in zip(self.tasks, self._measures, strict=True):
            encoder = checkpoint.encoder.with_pooling(task.pooling) if checkpoint else None
            yield Wanted(checkpoint, encoder, task, measures[role])

    def pair_tasks(self, checkpoint: Checkpoint) -> list[Task]:
        """The tasks on which its preferences are measured. A random head is never scored."""
        asked = "pair_accuracy" in self.study.analyses and not checkpoint.encoder.untrained
        return [task for task in self.tasks if task.minimal_pairs] if asked else []

    @cached_property
    def digest(self) -> str:
        """Changes whenever the tables would."""
        return fingerprint(
            __version__,
            self.study.model_dump(mode="json"),
            [(c.name, c.step, c.tokens, c.encoder.fingerprint, c.pinned_weights) for c in self.checkpoints],
            [(task.fingerprint, task.label_counts, task.sources) for task in self.tasks],
            [[measure.fingerprint for measure in measures["trained"]] for measures in self._measures],
            [BAG_OF_WORDS, scorings.VERSION],
            self.warnings,
        )

    def save(self, path: Path, **notes: str) -> None:
        write_record(path, {"digest": self.digest, **notes, **self.model_dump(mode="json")})

    @classmethod
    def load(cls, path: Path) -> "ResolvedStudy":
        if (record := read_record(path)) is None:
            raise ProbesweepError(f"The resolved study {path} is missing or damaged. Run Snakemake again.")
        resolved = cls.model_validate(record)
        if resolved.digest != record["digest"]:
            raise ProbesweepError(f"probesweep was upgraded after {path} was written. Run Snakemake again.")
        return resolved
