"""A study with everything resolved, and the results that it asks for."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, Field

from probesweep.environment import package_versions
from probesweep.errors import UPGRADED, ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.checkpoint import Checkpoint
from probesweep.probes.setting import ProbeSetting
from probesweep.products.builtin_task import BuiltinTaskRows
from probesweep.products.downloads import CheckpointDownload
from probesweep.products.predictions import Predictions
from probesweep.products.probe_scores import BagOfWordsScores, ProbeScores
from probesweep.products.product import Product
from probesweep.products.registry import ANALYSES, product_versions
from probesweep.products.trained_model import TrainedModel
from probesweep.products.transfer import Transfer
from probesweep.products.user_analyses import UserFunction
from probesweep.products.vectors import Vectors
from probesweep.resolve.run_history import HistoryUpdate
from probesweep.resolve.study_file import Study
from probesweep.resolve.training_log import LogEntry
from probesweep.store.layout import Store
from probesweep.tasks.task import Task
from probesweep.training.runs import TrainingRun
from probesweep.version import __version__


def results_folder(study: Study) -> Path:
    return Path("results", study.name)


class ResolvedStudy(BaseModel):
    study: Study
    store: Store
    tasks: list[Task]
    checkpoints: list[Checkpoint]
    settings: list[ProbeSetting]
    transfers: list[tuple[str, str]] = []  # the names of each source task and target task
    user_functions: list[UserFunction]
    trainings: dict[str, TrainingRun]  # by model
    versions: dict[str, int | str]  # of each kind of result and of probe
    warnings: list[str]
    launched_with: dict[str, str] = Field(default_factory=lambda: package_versions(["snakemake"]))
    training_logs: dict[str, list[LogEntry]] = {}  # by model, from a local run's trainer_state.json
    history_updates: list[HistoryUpdate] = Field(default=[], exclude=True)  # jobs do not need them

    @property
    def results(self) -> Path:
        return results_folder(self.study)

    @cached_property
    def requested(self) -> list[Product]:
        """The results that the study asks for, in the order of the tables' rows. Some may share a key."""
        requested: list[Product] = [BuiltinTaskRows(task) for task in self.tasks if task.catalogue_entry]
        analyses = [analysis for analysis in ANALYSES if analysis.name in self.study.analyses]
        for checkpoint in self.checkpoints:
            vectors = self.vectors(checkpoint)
            untrained = checkpoint.encoder.untrained
            for task_vectors in vectors:
                for setting in self.settings:
                    if _applies(setting, task_vectors.task, untrained):
                        requested.append(ProbeScores(task_vectors, setting))
            if untrained:
                continue
            requested += self._predictions_and_transfers(vectors)
            weights = self.weights(checkpoint)
            for analysis in analyses:
                requested += analysis.for_checkpoint(checkpoint, weights, vectors)
            for function in self.user_functions:
                requested += function.for_checkpoint(checkpoint, weights, vectors)
        if "bag_of_words" in self.study.controls:
            # Controls are not combined, and a probe with `given` needs a model's layer 0.
            plain = [setting for setting in self.settings if setting.control == "none" and not setting.probe.given]
            for task in self.tasks:
                requested += [BagOfWordsScores(task, setting) for setting in plain if _applies(setting, task)]
        return requested

    def _predictions_and_transfers(self, vectors: list[Vectors]) -> list[Product]:
        """Of one checkpoint. These are made without controls, and transfers only with the first seed."""
        plain = [setting for setting in self.settings if setting.control == "none"]
        requested: list[Product] = []
        for task_vectors in vectors if self.study.keep_predictions else ():
            requested += [
                Predictions(task_vectors, setting) for setting in plain if _applies(setting, task_vectors.task)
            ]
        by_task = {task_vectors.task.name: task_vectors for task_vectors in vectors}
        for source, target in self.transfers:
            for setting in plain:
                if (
                    _applies(setting, by_task[source].task)
                    and setting.seed == self.study.seeds[0]
                    and not setting.probe.given
                ):
                    requested.append(Transfer(by_task[source], by_task[target], setting))
        return requested

    @cached_property
    def products(self) -> dict[str, Product]:
        """The requested results and all that they are computed from, by key. Each comes after its inputs."""
        products: dict[str, Product] = {}

        def add(product: Product) -> None:
            for needed in product.inputs:
                if needed.key not in products:
                    add(needed)
            products[product.key] = product

        # Of two checkpoints that share a result, one that still has its files must be the one to compute it.
        for product in sorted(self.requested, key=lambda item: bool(item.checkpoint and item.checkpoint.deleted)):
            if product.key in products:
                products[product.key] = products[product.key].merged_with(product)
            else:
                add(product)
        return products

    def weights(self, checkpoint: Checkpoint) -> list[Product]:
        """The results that hold a checkpoint's weights. A local checkpoint has none."""
        kinds = {origin.kind for origin in checkpoint.encoder.origins}
        weights: list[Product] = []
        if "hub" in kinds:
            weights.append(CheckpointDownload(checkpoint, self._checkpoints_by_model[checkpoint.model]))
        if "trained" in kinds:
            weights.append(TrainedModel(self.trainings[checkpoint.model]))
        return weights

    def vectors(self, checkpoint: Checkpoint) -> list[Vectors]:
        """One checkpoint's vectors for each task."""
        weights = self.weights(checkpoint)
        tasks_by_examples = self._tasks_by_examples
        return [Vectors(checkpoint, task, weights, tasks_by_examples[task.examples]) for task in self.tasks]

    @cached_property
    def _checkpoints_by_model(self) -> dict[str, list[Checkpoint]]:
        by_model = defaultdict(list)
        for checkpoint in self.checkpoints:
            by_model[checkpoint.model].append(checkpoint)
        return by_model

    @cached_property
    def _tasks_by_examples(self) -> dict[str, list[str]]:
        by_examples = defaultdict(list)
        for task in self.tasks:
            by_examples[task.examples].append(task.fingerprint)
        return by_examples

    @cached_property
    def digest(self) -> str:
        """A fingerprint that changes whenever the tables would."""
        return fingerprint(
            __version__,
            product_versions(),
            self.study.model_dump(mode="json"),
            [(c.name, c.step, c.tokens, c.encoder.fingerprint, c.pinned_weights) for c in self.checkpoints],
            [(task.fingerprint, task.label_counts, task.sources) for task in self.tasks],
            [setting.fingerprint for setting in self.settings],
            self.versions,
            self.warnings,
            self.training_logs,
        )

    def save(self, path: Path, **notes: str) -> None:
        write_record(path, {"digest": self.digest, **notes, **self.model_dump(mode="json")})

    @classmethod
    def load(cls, path: Path) -> "ResolvedStudy":
        record = read_record(path)
        if record is None:
            raise ProbesweepError(f"The resolved study {path} is missing or damaged. Run Snakemake again.")
        if record["launched_with"]["probesweep"] != __version__:
            raise ProbesweepError(UPGRADED)
        resolved = cls.model_validate(record)
        if resolved.digest != record["digest"]:
            raise ProbesweepError(UPGRADED)
        return resolved


def _applies(setting: ProbeSetting, task: Task, untrained: bool = False) -> bool:
    """Controls are not combined, and a control task needs words to give labels to."""
    if setting.probe.name not in task.probes:
        return False
    if untrained:
        return setting.control == "none"
    return setting.control != "control_task" or task.has_spans
