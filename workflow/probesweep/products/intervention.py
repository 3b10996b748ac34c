"""What `interchange`, `erasure` and `induction` share: their rows have warnings, and a model may be left out."""

import logging
import time
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.fingerprint import fingerprint
from probesweep.interventions.requirements import UnsupportedError
from probesweep.models.checkpoint import Checkpoint
from probesweep.products.model_product import ModelTable
from probesweep.products.product import Found, Product
from probesweep.products.table_keys import TASK_COLUMNS
from probesweep.products.vectors import Vectors
from probesweep.store.layout import Store
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.models.loading import LoadedModel
    from probesweep.products.loaded_checkpoint import ExtractionContext, LoadedCheckpoint

log = logging.getLogger(__name__)

FEWEST_GROUPS = 5  # of test rows, for an interval


class Intervention(ModelTable):
    @abstractmethod
    def compute(self, model: "LoadedModel", context: "ExtractionContext", warnings: list[str]) -> Sequence[Any]:
        """The rows, as instances of `row`. Raises `UnsupportedError` if the model has to be left out."""

    @property
    def title(self) -> str:
        return self.name

    def make(self, loaded: "LoadedCheckpoint", context: "ExtractionContext") -> None:
        started = time.perf_counter()
        warnings: list[str] = []
        try:
            rows = self.compute(loaded.model, context, warnings)
        except UnsupportedError as error:
            rows = []
            warnings.append(f"the model is left out, because {error}")
        seconds = time.perf_counter() - started
        context.model_seconds += seconds
        log.info("%s: %s took %.1f s", self, self.title, seconds)
        self.store_rows(rows, loaded, context.store, warnings)

    def read(self, files: Sequence[Path], store: Store) -> Found:
        """Names are added here, because studies that name a model or task differently share the stored result."""
        found = super().read(files, store)
        found.warnings = [f"model '{self.checkpoint.model}', {self.title}: {warning}." for warning in found.warnings]
        return found


class TaskIntervention(Intervention):
    key_columns = TASK_COLUMNS

    def __init__(self, checkpoint: Checkpoint, weights: Sequence[Product], task: Task) -> None:
        self.task = task
        super().__init__(checkpoint, weights)

    @staticmethod
    @abstractmethod
    def suits(task: Task) -> bool: ...

    @classmethod
    def for_checkpoint(
        cls, checkpoint: Checkpoint, weights: Sequence[Product], vectors: Sequence[Vectors]
    ) -> list[Product]:
        return [cls(checkpoint, weights, item.task) for item in vectors if cls.suits(item.task)]

    @property
    def title(self) -> str:
        return f"{self.name} on task '{self.task.name}'"

    def measure(self) -> str:
        return fingerprint(self.name, self.version, self.task.fingerprint)

    def row_keys(self, study: str) -> dict[str, Any]:
        return super().row_keys(study) | {"task": self.task.name}
