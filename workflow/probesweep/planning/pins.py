"""Holding a study to the commits, weights and data of an earlier run's provenance.json."""

from dataclasses import dataclass, field
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.store.formats import read_record


@dataclass(frozen=True)
class Pins:
    commits: dict[tuple[str, str], str] = field(default_factory=dict)  # by source and revision
    weights: dict[tuple[str, str], str] = field(default_factory=dict)  # by model and checkpoint
    tasks: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Pins":
        record = read_record(path)
        if record is None or "checkpoints" not in record:
            raise ProbesweepError(f"pin: {path} is missing, or is not the provenance.json of a run.")
        checkpoints = record["checkpoints"]
        origins = [*checkpoints, *(entry["tokenizer"] for entry in checkpoints if entry["tokenizer"])]
        return cls(
            {(origin["source"], origin["revision"]): origin["commit"] for origin in origins if origin["commit"]},
            {(entry["model"], entry["checkpoint"]): entry["weights_sha256"] for entry in checkpoints},
            {task["name"]: task["fingerprint"] for task in record["tasks"]},
        )
