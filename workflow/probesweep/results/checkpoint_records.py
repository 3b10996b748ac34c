"""What the jobs recorded of each checkpoint, and the checkpoints that those records put in doubt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from probesweep.models.checkpoint import Checkpoint
from probesweep.products.induction import Induction
from probesweep.products.layer_product import LayerProduct
from probesweep.products.pair_scores import PairScores
from probesweep.products.product import Found
from probesweep.resolve.family_copies import find_copied_runs
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.store.identical_weights import find_identical_weights
from probesweep.store.locks import read_lock

EXTRACT_AGAIN = "Run Snakemake with `--forcerun extract`."


@dataclass
class CheckpointRecords:
    extractions: dict[str, dict[str, Any]] = field(default_factory=dict)  # how its vectors were made, by task name
    loads: list[dict[str, Any]] = field(default_factory=list)  # how its weights were loaded for `induction`
    pair_scorings: dict[str, dict[str, Any]] = field(default_factory=dict)  # how its pairs were scored, by task name
    contents: set[str] = field(default_factory=set)  # a fingerprint of each set of model files that was used
    packages: set[tuple[str, str]] = field(default_factory=set)  # names and versions
    processors: set[str] = field(default_factory=set)  # those that the probes ran on

    def add(self, found: Found) -> None:
        for record in found.records:
            extraction = record["extraction"]
            if extraction:
                self.contents.add(extraction["content"])
                self.packages |= extraction["packages"].items()
            if isinstance(found.product, LayerProduct):
                self.processors.add(record["processor"])
                self.packages |= record["packages"].items()
                if extraction:
                    self.extractions[found.product.task.name] = extraction
            elif isinstance(found.product, PairScores) and found.content:
                self.pair_scorings[found.product.task.name] = extraction
            elif found.product.name == Induction.name:
                self.loads.append(extraction)

    @property
    def all_extractions(self) -> list[dict[str, Any]]:
        """A study without tasks has no vectors, and records only how the weights were loaded."""
        return list(self.extractions.values()) or self.loads

    def recorded(self, key: str) -> Any:
        """A value that all the checkpoint's extractions share."""
        return next((extraction.get(key) for extraction in self.all_extractions), None)


@dataclass(frozen=True)
class Doubt:
    checkpoints: list[Checkpoint]
    reason: str
    fatal: bool = True  # whether the checkpoints must stay out of the tables


def find_doubts(resolved: ResolvedStudy, records: Mapping[Checkpoint, CheckpointRecords]) -> Iterator[Doubt]:
    weights = {checkpoint: own.recorded("weights_sha256") for checkpoint, own in records.items()}
    for identical in find_identical_weights(weights, resolved.store):
        yield Doubt(identical.checkpoints, str(identical), identical.fatal)
    for copy in find_copied_runs(resolved.checkpoints, weights, resolved.store):
        yield Doubt(copy.checkpoints, str(copy))

    trained = {model: read_lock(resolved.store.lock(run.key)) for model, run in resolved.trainings.items()}
    for checkpoint, own in records.items():
        if not own.all_extractions:
            continue
        if len(own.contents) > 1:
            reason = f"The stored cells of {checkpoint} come from different model files. {EXTRACT_AGAIN}"
            yield Doubt([checkpoint], reason)
        if checkpoint.pinned_weights not in (None, weights[checkpoint]):
            yield Doubt(
                [checkpoint], f"The weights of {checkpoint} are not the pinned ones. Drop `pin` to accept them."
            )
        # A run that was deleted is trained again when it is needed, and on other hardware its weights then differ.
        lock = trained.get(checkpoint.model) if checkpoint.step is not None else None
        if lock and lock.hashes.get(f"{checkpoint.name}/model.safetensors") != weights[checkpoint]:
            reason = f"The stored cells of {checkpoint} come from an earlier training of it. {EXTRACT_AGAIN}"
            yield Doubt([checkpoint], reason)
