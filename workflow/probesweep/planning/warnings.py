"""What a study may do, but its owner may not have meant."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.models.files import local_hashes, weights_sha256
from probesweep.planning.pins import Pins
from probesweep.planning.suites import idle_exclusions, local_folder
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.identical import Sibling, find_twins
from probesweep.store.layout import Store
from probesweep.store.study import Study
from probesweep.tasks.task import Task


def task_warnings(study: Study, tasks: list[Task]) -> Iterator[str]:
    for task in tasks:
        yield from (f"task '{task.name}': {warning}" for warning in task.warnings)
        yield from (f"task '{task.name}': {warning}" for probe in study.probes for warning in probe.check(task))


def model_warnings(study: Study, checkpoints: list[Checkpoint], store: Store, study_folder: Path) -> Iterator[str]:
    yield from dict.fromkeys(f"model '{c.model}': {warning}" for c in checkpoints for warning in c.warnings)
    local = [
        (Sibling.of(c), c.encoder.weights.weights_sha256) for c in checkpoints if c.encoder.weights.kind == "local"
    ]
    yield from map(str, find_twins(local, store))
    for spec in study.models:
        for name in idle_exclusions(spec, study_folder):
            yield f"model '{spec.name}': `exclude` lists {name}, which is none of its checkpoints."
        listed = spec.checkpoints and (spec.checkpoints.steps or spec.checkpoints.revision)
        if listed or not spec.source or not (run := local_folder(spec.source, study_folder)):
            continue
        origins = [c.encoder.weights for c in checkpoints if c.model == spec.name]
        if any(origin.folder == run for origin in origins):
            continue
        probed = {origin.weights_sha256 for origin in origins}
        # Most runs' folders hold no model of their own.
        with suppress(ProbesweepError):
            if weights_sha256(local_hashes(run, origins[0].part, spec.trust_remote_code, store.hashes)) not in probed:
                yield (
                    f"model '{spec.name}': the model in {spec.source} itself differs from all its checkpoints, and is "
                    "not probed. To include it, copy it to a checkpoint-N folder there."
                )


def pin_warnings(pins: Pins, tasks: list[Task], checkpoints: list[Checkpoint]) -> Iterator[str]:
    for task in tasks:
        if task.fingerprint not in pins.tasks.values():
            yield f"task '{task.name}': the pinned run has no such task, so `pin` does not check it."
    unpinned = defaultdict(list)
    for checkpoint in checkpoints:
        weights = checkpoint.encoder.weights
        on_hub = (weights.source, weights.revision) in pins.commits
        renamed = weights.kind == "local" and checkpoint.encoder.local_files in pins.local_files.values()
        if not (checkpoint.pinned_weights or on_hub or renamed) and not checkpoint.encoder.untrained:
            unpinned[checkpoint.model].append(checkpoint.name)
    for model, names in unpinned.items():
        yield (
            f"model '{model}': the pinned run lacks {len(names)} of its checkpoints, such as {names[0]}, "
            "so `pin` does not check them."
        )
