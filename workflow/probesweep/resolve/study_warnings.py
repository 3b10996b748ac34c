"""Warnings about what a study is allowed to do, but its author may not have meant."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.models.checkpoint import Checkpoint
from probesweep.models.files import local_hashes, weights_sha256
from probesweep.probes.probe import Probe
from probesweep.resolve.checkpoint_lists import local_folder, unused_exclusions
from probesweep.resolve.pins import Pins
from probesweep.resolve.study_file import Study
from probesweep.store.identical_weights import find_identical_weights
from probesweep.store.layout import Store
from probesweep.study.model_specs import ModelSpec
from probesweep.tasks.task import Task


def task_warnings(probes: list[Probe], tasks: list[Task]) -> Iterator[str]:
    for task in tasks:
        warnings = list(task.warnings)
        for probe in probes:
            if probe.name in task.probes:
                warnings += probe.check(task)
        for warning in warnings:
            yield f"task '{task.name}': {warning}"


def unused_option_warnings(study: Study, tasks: list[Task]) -> Iterator[str]:
    if "pair_accuracy" in study.analyses and not any(task.minimal_pairs for task in tasks):
        yield "pair_accuracy needs a task of minimal pairs, and the study has none."
    if "interchange" in study.analyses and not any(task.regions for task in tasks):
        yield "interchange needs a task with `base` and `source` sentences, and the study has none."
    for option, chosen in (("control_task", study.controls), ("erasure", study.analyses)):
        if option in chosen and not any(task.has_spans for task in tasks):
            yield f"{option} needs a task on words or spans, and the study has none."
    for task in tasks:
        if "erasure" in study.analyses and task.has_spans and task.target == "numbers":
            yield f"erasure removes classes, so it leaves out the regression '{task.name}'."
    lists_probes = "probes" in study.model_fields_set  # An unused default probe is not the user's mistake.
    for probe in study.probes:
        if lists_probes and tasks and not any(probe.name in task.probes for task in tasks):
            yield f"the probe '{probe.name}' runs on no task. Check their `probes`, and what it can predict."


def projection_warnings(probes: list[Probe], tasks: list[Task], checkpoints: list[Checkpoint]) -> Iterator[str]:
    widths = {checkpoint.model: checkpoint.encoder.shape.width for checkpoint in checkpoints}
    for probe in probes:
        vectors_per_row = [task.vectors_per_row for task in tasks if probe.name in task.probes]
        for model, width in widths.items():
            if probe.project and vectors_per_row and width * min(vectors_per_row) < probe.project:
                yield (
                    f"the probe '{probe.name}' has `project: {probe.project}`, but model '{model}' is only {width} "
                    "wide, and keeps that width. To match the widths, lower `project`."
                )


def model_warnings(study: Study, checkpoints: list[Checkpoint], store: Store, study_folder: Path) -> Iterator[str]:
    # A run's checkpoints mostly have the same warnings, which are given once.
    yield from dict.fromkeys(f"model '{c.model}': {warning}" for c in checkpoints for warning in c.warnings)
    local = {c: c.encoder.weights.weights_sha256 for c in checkpoints if c.encoder.weights.kind == "local"}
    yield from map(str, find_identical_weights(local, store))
    for spec in study.models:
        for name in unused_exclusions(spec, study_folder):
            yield f"model '{spec.name}': `exclude` lists {name}, which is none of its checkpoints."
        if _skips_final_model(spec, checkpoints, store, study_folder):
            yield (
                f"model '{spec.name}': the model in {spec.source} itself differs from all its checkpoints, and is "
                "not probed. To include it, copy it to a checkpoint-N folder there."
            )


def _skips_final_model(spec: ModelSpec, checkpoints: list[Checkpoint], store: Store, study_folder: Path) -> bool:
    """Whether a local run has a model beside its checkpoint folders that is a copy of none of them."""
    if not spec.source or (spec.checkpoints and (spec.checkpoints.steps or spec.checkpoints.revision)):
        return False
    run = local_folder(spec.source, study_folder)
    if not run:
        return False
    probed = [checkpoint.encoder.weights for checkpoint in checkpoints if checkpoint.model == spec.name]
    if any(origin.folder == run for origin in probed):
        return False
    try:
        final = weights_sha256(local_hashes(run, probed[0].part, spec.trust_remote_code, store.hashes))
    except ProbesweepError:
        return False  # Most runs have no such model.
    return all(origin.weights_sha256 != final for origin in probed)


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
