"""From a study file to a resolved study. Whatever can be wrong before a job runs is refused here."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint
from probesweep.models.hub import configure_hugging_face
from probesweep.probes.kinds import versions as probe_versions
from probesweep.probes.probe import Probe
from probesweep.probes.setting import LabelControl, ProbeSetting
from probesweep.products.registry import product_versions
from probesweep.products.user_analyses import UserFunction
from probesweep.resolve.family_copies import refuse_copied_runs
from probesweep.resolve.input_audit import with_corrected_tasks
from probesweep.resolve.local_runs import resolve_with_history
from probesweep.resolve.paths import expand, locate
from probesweep.resolve.pins import Pins
from probesweep.resolve.recipes import resolve_recipes
from probesweep.resolve.resolved import ResolvedStudy, results_folder
from probesweep.resolve.study_file import Study, load_study
from probesweep.resolve.study_warnings import (
    model_warnings,
    pin_warnings,
    projection_warnings,
    task_warnings,
    unused_option_warnings,
)
from probesweep.resolve.task_entries import resolve_task
from probesweep.resolve.task_probes import probes_for
from probesweep.resolve.transfers import transfer_pairs, transfer_warnings
from probesweep.store.layout import Store
from probesweep.tasks.task import Task


@contextmanager
def _naming(task: Task) -> Iterator[None]:
    try:
        yield
    except ProbesweepError as error:
        raise ProbesweepError(f"task '{task.name}': {error}") from error


def _assign_probes(study: Study, tasks: list[Task]) -> list[Probe]:
    """Sets each task's `probes`. Returns the study's probes, and any that a task needs besides."""
    probes = {probe.name: probe for probe in study.probes}
    for spec, task in zip(study.tasks, tasks, strict=True):
        with _naming(task):
            own = {probe.name: probe for probe in probes_for(task, spec.probes, study.probes, tasks)}
        task.probes = list(own)
        probes |= own
    return list(probes.values())


def _check_task(task: Task, probes: list[Probe], pins: Pins, checkpoints: list[Checkpoint]) -> None:
    with _naming(task):
        if pins.tasks.get(task.name, task.fingerprint) != task.fingerprint:
            raise ProbesweepError("its rows are not the pinned ones. Restore them, or drop `pin`.")
        for probe in probes:
            if probe.name in task.probes:
                probe.check(task)
        if task.has_spans:
            return
        for checkpoint in checkpoints:
            pooling = task.pooling or checkpoint.encoder.pooling
            if pooling in ("cls", "first") and checkpoint.encoder.shape.causal:
                raise ProbesweepError(
                    f"`pooling: {pooling}` makes no sense for the causal model '{checkpoint.model}', whose first token "
                    "sees nothing of the text. Use `last` or `mean`."
                )


def open_store(study: Study) -> Store:
    root = expand(study.store).absolute()
    for path in (root, *root.parents):
        if path.is_file():
            raise ProbesweepError(f"store: {path} is a file. Name a folder.")
    for path in (root, Path.cwd()):
        if set(str(path)) & set("{}<>"):
            raise ProbesweepError(f"Snakemake reads braces and angle brackets as placeholders. Rename {path}.")
    # The path is relative, so that the id stays the same when a working folder moves together with its store.
    study_id = fingerprint(os.path.relpath(results_folder(study).resolve(), root.resolve()))
    return Store(root, study_id, study.keep_weights, study.keep_embeddings)


def _probe_settings(study: Study, probes: list[Probe]) -> list[ProbeSetting]:
    settings = []
    for control in get_args(LabelControl):
        if control == "none" or control in study.controls:
            for probe in probes:
                settings += [ProbeSetting(probe=probe, seed=seed, control=control) for seed in study.seeds]
    return settings


def resolve(study: Study, study_folder: Path, in_workflow: bool = False) -> ResolvedStudy:
    """`in_workflow` says that this process is ours and not a user's, so that its settings may be changed."""
    store = open_store(study)
    if in_workflow:
        configure_hugging_face(store.cache)
    pins = Pins.read(locate(study.pin, study_folder), results_folder(study)) if study.pin else Pins()

    tasks = [resolve_task(spec, store, study_folder, pins.task_files.get(spec.name, ())) for spec in study.tasks]
    probes = _assign_probes(study, tasks)
    transfers = transfer_pairs(study.transfer, tasks, probes)
    trainings = resolve_recipes(study, store, study_folder, pins)
    models = {}
    for spec in study.models:
        models[spec.name] = resolve_with_history(spec, study, store, study_folder, pins, trainings.get(spec.name))
    checkpoints = with_corrected_tasks(
        [listed for model in models.values() for listed in model.checkpoints], tasks, store
    )
    refuse_copied_runs(study, checkpoints, trainings, store, study_folder)
    for task in tasks:
        _check_task(task, probes, pins, checkpoints)
    functions = [UserFunction.resolve(entry) for entry in study.analyses if not isinstance(entry, str)]

    warnings = [*task_warnings(probes, tasks), *model_warnings(study, checkpoints, store, study_folder)]
    warnings += [warning for model in models.values() for warning in model.warnings]
    warnings += unused_option_warnings(study, tasks)
    warnings += [*transfer_warnings(transfers), *projection_warnings(probes, tasks, checkpoints)]
    if study.pin:
        warnings += pin_warnings(pins, tasks, checkpoints)
    return ResolvedStudy(
        study=study,
        store=store,
        tasks=tasks,
        checkpoints=checkpoints,
        settings=_probe_settings(study, probes),
        transfers=[(source.name, target.name) for source, target in transfers],
        user_functions=functions,
        versions=product_versions() | probe_versions(study.probes) | {f.table: f.source for f in functions},
        warnings=warnings,
        trainings=trainings,
        training_logs={name: model.log for name, model in models.items() if model.log},
        history_updates=[model.history for model in models.values() if model.history],
    )


def resolve_file(path: Path, overrides: Mapping[str, Any] | None = None, in_workflow: bool = False) -> ResolvedStudy:
    study = load_study(path, overrides)
    try:
        return resolve(study, path.parent, in_workflow)
    except ProbesweepError as error:
        raise ProbesweepError(f"{path}: {error}") from error
