"""Pinning a study to the commits, weights and data of an earlier run's provenance.json."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.formats import read_record


@dataclass(frozen=True)
class Pins:
    commits: dict[tuple[str, str], str] = field(default_factory=dict)  # by source and revision
    weights: dict[tuple[str, str], str] = field(default_factory=dict)  # by model and checkpoint
    tasks: dict[str, str] = field(default_factory=dict)  # each task's fingerprint, by name
    local_files: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)  # a fingerprint for each part
    task_files: dict[str, list[str]] = field(default_factory=dict)  # each task's sources, by name

    @classmethod
    def read(cls, path: Path, results: Path) -> "Pins":
        path = path / "provenance.json" if path.is_dir() else path
        if path.resolve().is_relative_to(results.resolve()):
            raise ProbesweepError(f"pin: this study rewrites {results}. Copy {path.name} elsewhere, and pin the copy.")
        record = read_record(path)
        if record is None or "checkpoints" not in record:
            raise ProbesweepError(f"pin: {path} is missing, or is not the provenance.json of a run.")

        pins = cls()
        origins: list[dict[str, Any]] = []
        tokenizers = []
        for entry in record["checkpoints"]:
            pins.weights[entry["model"], entry["checkpoint"]] = entry["weights_sha256"]
            pins.local_files[entry["model"], entry["checkpoint"]] = entry.get("local_files", {})
            origins += entry.get("other_files") or ()
            if entry["tokenizer"]:
                tokenizers.append(entry["tokenizer"])
        # A later entry wins. So a checkpoint's own commit wins over that of the untrained control listed after it.
        for origin in [*origins, *tokenizers, *reversed(record["checkpoints"])]:
            if origin["commit"]:
                pins.commits[origin["source"], origin["revision"]] = origin["commit"]
        for task in record["tasks"]:
            pins.tasks[task["name"]] = task["fingerprint"]
            pins.task_files[task["name"]] = list(task.get("sources") or ())
        return pins
