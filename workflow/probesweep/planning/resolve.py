"""From a study file to a resolved study. Whatever can be wrong before a job runs is refused here."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.planning.checkpoints import resolve_model
from probesweep.planning.paths import expand, locate
from probesweep.planning.pins import Pins
from probesweep.planning.recipes import resolve_recipes
from probesweep.planning.tasks import resolve_task
from probesweep.planning.warnings import model_warnings, pin_warnings, task_warnings
from probesweep.probes.measure import LabelControl, Measure
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.layout import Store
from probesweep.store.resolved import ResolvedStudy, results_folder
from probesweep.store.study import Study, load_study
from probesweep.tasks.task import Task


def _check_task(task: Task, study: Study, pins: Pins, checkpoints: list[Checkpoint]) -> None:
    try:
        if pins.tasks.get(task.name, task.fingerprint) != task.fingerprint:
            raise ProbesweepError("its rows are not the pinned ones. Restore them, or drop `pin`.")
        for probe in study.probes:
            probe.check(task)
        for checkpoint in () if task.has_spans else checkpoints:
            pooling = task.pooling or checkpoint.encoder.pooling
            if pooling in ("cls", "first") and checkpoint.encoder.shape.causal:
                raise ProbesweepError(
                    f"`pooling: {pooling}` makes no sense for the causal model '{checkpoint.model}', whose first token "
                    "sees nothing of the text. Use `last` or `mean`."
                )
    except ProbesweepError as error:
        raise ProbesweepError(f"task '{task.name}': {error}") from error


def _idle_settings(study: Study, tasks: list[Task]) -> Iterator[str]:
    if "pair_accuracy" in study.analyses and not any(task.minimal_pairs for task in tasks):
        yield "pair_accuracy needs a task of minimal pairs, and the study has none."
    if "control_task" in study.controls and not any(task.has_spans for task in tasks):
        yield "control_task needs a task on words or spans, and the study has none."


def resolve(study: Study, study_folder: Path) -> ResolvedStudy:
    root = expand(study.store).absolute()
    if file := next(filter(Path.is_file, [root, *root.parents]), None):
        raise ProbesweepError(f"store: {file} is a file. Name a folder.")
    for path in (root, Path.cwd()):
        if set(str(path)) & set("{}<>"):
            raise ProbesweepError(f"Snakemake reads braces and angle brackets as placeholders. Rename {path}.")
    # Relative, so that it stays the same when a folder moves with its store.
    user = fingerprint(os.path.relpath(results_folder(study).resolve(), root.resolve()))
    store = Store(root, user, study.keep_weights, study.keep_embeddings)
    pins = Pins.read(locate(study.pin, study_folder), results_folder(study)) if study.pin else Pins()

    tasks = [resolve_task(spec, store, study_folder, pins.task_files.get(spec.name, ())) for spec in study.tasks]
    trainings = resolve_recipes(study, store, study_folder, pins)
    checkpoints = [
        c for m in study.models for c in resolve_model(m, study, store, study_folder, pins, trainings.get(m.name))
    ]
    for task in tasks:
        _check_task(task, study, pins, checkpoints)
    measures = [
        Measure(probe=probe, seed=seed, control=control)
        for control in get_args(LabelControl)
        if control in ("none", *study.controls)
        for probe in study.probes
        for seed in study.seeds
    ]
    warnings = [*task_warnings(study, tasks), *model_warnings(study, checkpoints, store, study_folder)]
    warnings += _idle_settings(study, tasks)
    warnings += pin_warnings(pins, tasks, checkpoints) if study.pin else ()
    return ResolvedStudy(
        study=study,
        store=store,
        tasks=tasks,
        checkpoints=checkpoints,
        measures=measures,
        warnings=warnings,
        trainings=trainings,
    )


def resolve_file(path: Path, overrides: Mapping[str, Any] | None = None) -> ResolvedStudy:
    study = load_study(path, overrides)
    try:
        return resolve(study, path.parent)
    except ProbesweepError as error:
        raise ProbesweepError(f"{path}: {error}") from error
