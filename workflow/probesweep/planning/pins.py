"""Holding a study to the commits, weights and data of an earlier run's provenance.json."""

from dataclasses import dataclass, field
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.formats import read_record


@dataclass(frozen=True)
class Pins:
    commits: dict[tuple[str, str], str] = field(default_factory=dict)  # by source and revision
    weights: dict[tuple[str, str], str] = field(default_factory=dict)  # by model and checkpoint
    tasks: dict[str, str] = field(default_factory=dict)
    local_files: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)  # a fingerprint for each part
    task_files: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, results: Path) -> "Pins":
        path = path / "provenance.json" if path.is_dir() else path
        if path.resolve().is_relative_to(results.resolve()):
            raise ProbesweepError(f"pin: this study rewrites {results}. Copy {path.name} elsewhere, and pin the copy.")
        record = read_record(path)
        if record is None or "checkpoints" not in record:
            raise ProbesweepError(f"pin: {path} is missing, or is not the provenance.json of a run.")
        checkpoints = record["checkpoints"]
        # Backwards, so that a checkpoint's own commit wins over that of the untrained control beside it.
        others = [origin for entry in checkpoints for origin in entry.get("other_files") or ()]
        origins = [
            *others,
            *(entry["tokenizer"] for entry in checkpoints if entry["tokenizer"]),
            *reversed(checkpoints),
        ]
        return cls(
            {(origin["source"], origin["revision"]): origin["commit"] for origin in origins if origin["commit"]},
            {(entry["model"], entry["checkpoint"]): entry["weights_sha256"] for entry in checkpoints},
            {task["name"]: task["fingerprint"] for task in record["tasks"]},
            {(entry["model"], entry["checkpoint"]): entry.get("local_files", {}) for entry in checkpoints},
            {task["name"]: list(task.get("sources") or ()) for task in record["tasks"]},
        )
