"""From a study file to a plan. Whatever can be wrong before a job runs is refused here."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.planning.checkpoints import resolve_model
from probesweep.planning.paths import locate
from probesweep.planning.pending import pending_jobs
from probesweep.planning.pins import Pins
from probesweep.planning.plan import Plan, results_folder
from probesweep.planning.tasks import resolve_task
from probesweep.planning.warnings import model_warnings, pin_warnings, task_warnings
from probesweep.probes.measure import Measure
from probesweep.store.identical import Sibling, find_twins
from probesweep.store.layout import Store
from probesweep.store.study import Study, load_study
from probesweep.tasks.task import Task


def _check_task(task: Task, study: Study, pins: Pins) -> None:
    try:
        if pins.tasks.get(task.name, task.fingerprint) != task.fingerprint:
            raise ProbesweepError("its rows are not the pinned ones. Restore them, or drop `pin`.")
        for probe in study.probes:
            probe.check(task)
    except ProbesweepError as error:
        raise ProbesweepError(f"task '{task.name}': {error}") from error


def resolve(study: Study, study_folder: Path) -> Plan:
    root = Path(study.store).expanduser().absolute()
    if file := next(filter(Path.is_file, [root, *root.parents]), None):
        raise ProbesweepError(f"store: {file} is a file. Name a folder.")
    # Relative, so that it stays the same when a folder moves with its store.
    user = fingerprint(os.path.relpath(results_folder(study).resolve(), root.resolve()))
    store = Store(root, user, study.keep_weights, study.keep_embeddings)
    pins = Pins.read(locate(study.pin, study_folder), results_folder(study)) if study.pin else Pins()

    tasks = [resolve_task(spec, store, study_folder) for spec in study.tasks]
    for task in tasks:
        _check_task(task, study, pins)
    checkpoints = [c for spec in study.models for c in resolve_model(spec, study, store, study_folder, pins)]
    for twins in find_twins((Sibling.of(c), c.encoder.weights.weights_sha256) for c in checkpoints):
        if twins.fatal:
            raise ProbesweepError(str(twins))
    measures = [
        Measure(probe=probe, seed=seed, control="shuffled_labels" if shuffled else "none")
        for shuffled in ((False, True) if "shuffled_labels" in study.controls else (False,))
        for probe in study.probes
        for seed in study.seeds
    ]
    warnings = [*task_warnings(study, tasks), *model_warnings(study, checkpoints, store, study_folder)]
    warnings += pin_warnings(pins, tasks, checkpoints) if study.pin else ()
    return Plan(
        study=study,
        store_root=root,
        store_user=user,
        tasks=tasks,
        checkpoints=checkpoints,
        measures=measures,
        warnings=warnings,
    )


def plan_study(path: Path, overrides: Mapping[str, Any] | None = None) -> Plan:
    study = load_study(path, overrides)
    try:
        plan = resolve(study, path.parent)
    except ProbesweepError as error:
        raise ProbesweepError(f"{path}: {error}") from error
    plan.jobs = pending_jobs(plan)
    return plan
