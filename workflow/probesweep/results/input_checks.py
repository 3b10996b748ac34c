"""What the `extract` jobs found out about each model's tokens and rounding, for the provenance and the warnings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from probesweep.models.checkpoint import Checkpoint
from probesweep.models.rounding_warnings import rounding_warning
from probesweep.models.token_checks import token_warnings, without_pairs
from probesweep.results.checkpoint_records import CheckpointRecords
from probesweep.tasks.task import Task

NOT_MEASURED = "an earlier release stored the results; `--forcerun extract` measures it"


def input_checks(checkpoint: Checkpoint, records: CheckpointRecords, tasks: Sequence[Task]) -> list[dict[str, Any]]:
    """An entry for each task's vectors, and for its pair scores."""
    dtype = checkpoint.encoder.dtype
    unmeasured = None if dtype == "float32" else {"dtype": dtype, "failure": NOT_MEASURED}
    entries = []
    for result, by_task in (("vectors", records.extractions), ("pair_scores", records.pair_scorings)):
        for task in tasks:
            if record := by_task.get(task.name):
                tokens = record.get("tokens")
                if tokens and not task.minimal_pairs:
                    tokens = without_pairs(tokens)
                rounding = record.get("rounding", unmeasured)
                entries.append({"task": task.name, "result": result, "tokens": tokens, "rounding": rounding})
    return entries


def input_warnings(records: Mapping[Checkpoint, CheckpointRecords], tasks: Sequence[Task]) -> Iterator[str]:
    roundings: dict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
    for checkpoint, own in records.items():
        for entry in input_checks(checkpoint, own, tasks):
            if entry["tokens"]:
                for warning in token_warnings(entry["tokens"], f" of task '{entry['task']}'"):
                    yield f"model '{checkpoint.model}': {warning}"
            if entry["rounding"]:
                roundings[checkpoint.model].append((f", task '{entry['task']}', {checkpoint.name}", entry["rounding"]))
    for model, measurements in roundings.items():
        yield rounding_warning(f"model '{model}'", measurements)
