"""The checkpoints of a local training run: those that are in its folder, and the deleted ones in its history."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint, Origin
from probesweep.models.files import WEIGHTS, file_names, matching, read_architecture
from probesweep.resolve.checkpoint_lists import (
    UNTRAINED,
    ListedCheckpoint,
    in_training_order,
    is_requested,
    is_saved_model,
    local_checkpoint,
    run_folder,
    step_of,
)
from probesweep.resolve.checkpoints import CheckpointFiles, ModelResolver, compare_weights, resolve_model
from probesweep.resolve.lost_weights import name_steps
from probesweep.resolve.origins import OriginFinder
from probesweep.resolve.pins import Pins
from probesweep.resolve.run_folder import available_folders, require_complete
from probesweep.resolve.run_history import (
    HistoryUpdate,
    RememberedCheckpoint,
    RunHistory,
    RunNow,
    has_weights,
    read_history,
    same_size,
)
from probesweep.resolve.study_file import Study
from probesweep.resolve.training_log import LogEntry, compare_logs, last_loss, log_of, read_trainer_state
from probesweep.store.layout import Store
from probesweep.study.model_specs import Checkpoints, ModelSpec
from probesweep.training.runs import TrainingRun


@dataclass
class ResolvedModel:
    checkpoints: list[Checkpoint]
    warnings: list[str]
    log: list[LogEntry] = field(default_factory=list)
    history: HistoryUpdate | None = None
    irreplaceable: list[str] = field(default_factory=list)  # the encoders whose weights are gone


@dataclass(frozen=True)
class _Step:
    listed: ListedCheckpoint
    files: CheckpointFiles
    deleted: bool = False
    last_loss: tuple[object, object] | None = None


def _written_at(folder: Path) -> float:
    weights = matching(file_names(folder), [*WEIGHTS, "adapter_model.*"])
    return max((folder / name).stat().st_mtime for name in weights)


def _shared_files(files: CheckpointFiles) -> dict[str, Origin]:
    """The files that a checkpoint takes from outside its own folder, by what they are."""
    origins = {"tokenizer": files.tokenizer, "base model": files.base}
    return {role: origin for role, origin in origins.items() if origin and origin.folder != files.weights.folder}


def _unused_exclusions(spec: ModelSpec, known_steps: set[int]) -> Iterator[str]:
    checkpoints = spec.checkpoints or Checkpoints()
    known = {*known_steps, *(entry.step for entry in checkpoints.steps or ())}
    for name in checkpoints.exclude:
        if (step_of(name) if isinstance(name, str) else name) not in known:
            yield f"`exclude` lists {name}, which is none of its checkpoints."


class _RunResolver:
    def __init__(self, spec: ModelSpec, run: Path, study: Study, finder: OriginFinder) -> None:
        self.spec = spec
        self.run = run
        self.study = study
        self.store = finder.store
        self.model = ModelResolver(spec, study, finder, [])
        self.file_options = fingerprint(spec.tokenizer, spec.base, spec.chat_template, spec.trust_remote_code)
        self.folders = available_folders(run, self.store)  # steps are removed as they turn out to be unusable
        self.steps: dict[int, _Step] = {}
        self.left_out: set[int] = set()  # the steps that a warning accounts for
        self.log: list[LogEntry] = []
        self.warnings: list[str] = []

    def resolve(self) -> ResolvedModel:
        present = list(self.folders)
        self._read_folders()
        shape = self.steps[max(self.steps)].files.shape if self.steps else None
        update = HistoryUpdate.of(self.run, RunNow(self.folders, self.log, shape), self.store)
        history = update.after
        self._remember(history)
        self._add_deleted_steps(history)
        self.warnings += self._history_warnings(history)
        self._check_requested_steps({*present, *history.steps_seen, *history.superseded})

        irreplaceable = list(history.superseded_encoders)
        for remembered in history.checkpoints:
            if not (self.run / remembered.name).exists():
                irreplaceable += remembered.encoders
        checkpoints = self._checkpoints()
        if UNTRAINED in self.study.controls:
            with_files = [checkpoint for checkpoint in checkpoints if not checkpoint.deleted]
            checkpoints.append(self.model.untrained_control((with_files or checkpoints)[-1], history.architecture))
        log = [entry for entry in history.log if entry.step <= max(self.steps)]
        return ResolvedModel(checkpoints, self.warnings, log, update, irreplaceable)

    def _read_folders(self) -> None:
        """Read the requested checkpoints that are there, and keep those of the run that wrote last."""
        all_steps = list(self.folders)
        written = {}
        for step, folder in list(self.folders.items()):
            if not is_requested(self.spec, step):
                continue
            is_newest = step == all_steps[-1]
            try:
                state = read_trainer_state(folder)
                listed = replace(local_checkpoint(self.spec.source or "", folder, step, state), run=self.run)
                files = self.model.files(listed)
                if is_newest:
                    require_complete(folder, self.folders.get(all_steps[-2]) if len(all_steps) > 1 else None)
                written[step] = _written_at(folder)
                self.steps[step] = _Step(listed, files, last_loss=last_loss(state))
            except (ProbesweepError, FileNotFoundError) as error:
                del self.folders[step]
                if not folder.exists():
                    continue  # Training has just deleted it.
                has_others = self.steps or self.store.history(self.run).exists()
                if not (is_newest and has_others):
                    raise ProbesweepError(str(error)) from error
                self.left_out.add(step)
                self.warnings.append(f"step {step} is left for next time, as it may still be being written: {error}")
        if self.steps:
            self._leave_out_other_runs(latest=max(written, key=lambda step: (written[step], step)))

    def _leave_out_other_runs(self, latest: int) -> None:
        """A run that starts again in the same folder leaves the earlier run's later checkpoints lying there."""
        self.log = latest_log = log_of(read_trainer_state(self.folders[latest]))
        others = []
        losses = {(entry.step, entry.loss) for entry in latest_log}
        for step, found in self.steps.items():
            # Logs can be long, and this spares most of them a second reading.
            if step <= latest and found.last_loss in losses:
                continue
            log = log_of(read_trainer_state(self.folders[step]))
            comparison = compare_logs(latest_log, log)
            is_same_run = comparison.differ_from is None
            if is_same_run and comparison.agree_until is None:
                is_only_held = not (self.run / self.folders[step].name).exists()
                is_same_size = same_size(found.files.shape, self.steps[latest].files.shape)
                is_same_run = is_same_size and not (is_only_held and step > latest)
            if not is_same_run:
                others.append(step)
            elif len(log) > len(self.log):
                self.log = log
        for step in others:
            del self.steps[step], self.folders[step]
        if others:
            self.left_out.update(others)
            self.warnings.append(
                f"left out {name_steps(others)}, from another run than step {latest}, which was written last. "
                "Give each run a folder of its own."
            )

    def _encoders(self, files: CheckpointFiles) -> list[str]:
        encoder = self.model.trained_encoder(files)
        by_pooling = {encoder.with_pooling(pooling).fingerprint for pooling in {t.pooling for t in self.study.tasks}}
        return sorted({encoder.model_fingerprint, *by_pooling})

    def _remember(self, history: RunHistory) -> None:
        remembered = []
        for step, found in self.steps.items():
            remembered.append(
                RememberedCheckpoint(
                    name=found.listed.name,
                    step=step,
                    tokens=found.listed.recorded_tokens,
                    file_options=self.file_options,
                    files=found.files,
                    encoders=self._encoders(found.files),
                )
            )
        history.remember(remembered)
        if remembered:
            full_weights = remembered[-1].files.base or remembered[-1].files.weights
            if full_weights.kind == "local":
                history.architecture = read_architecture(full_weights.folder)

    def _has_results(self, files: CheckpointFiles) -> bool:
        folders = [self.store.root / "cells", self.store.root / "embeddings", self.store.transient]
        return any(file_names(folder / encoder) for encoder in self._encoders(files) for folder in folders)

    def _add_deleted_steps(self, history: RunHistory) -> None:
        shared_now = _shared_files(self.steps[max(self.steps)].files) if self.steps else {}
        without_results = set()
        changed: dict[str, list[int]] = {role: [] for role in shared_now}
        for old in reversed(history.checkpoints):
            if old.step in self.steps or not is_requested(self.spec, old.step):
                continue
            if old.file_options != self.file_options or not self._has_results(old.files):
                without_results.add(old.step)
                continue
            source = self.spec.source or ""
            listed = ListedCheckpoint(old.name, old.step, None, source, None, self.run / old.name, old.tokens, self.run)
            self.steps[old.step] = _Step(listed, old.files, deleted=True)
            for role, origin in _shared_files(old.files).items():
                if role in shared_now and shared_now[role].key != origin.key:
                    changed[role].append(old.step)

        if lost := without_results - set(self.steps) - self.left_out:
            self.left_out.update(lost)
            self.warnings.append(
                f"left out {name_steps(lost)}, whose weights were deleted before they were probed with these settings."
            )
        for role, steps in changed.items():
            if steps:
                self.warnings.append(
                    f"the {role}'s files have changed since they were used for {name_steps(steps)}, whose weights are "
                    "deleted. Those results stay as they are."
                )

    def _history_warnings(self, history: RunHistory) -> Iterator[str]:
        replaced = []
        abandoned = []
        for step, old_weights in history.superseded.items():
            if step in self.steps:
                if self.steps[step].files.weights.weights_sha256 != old_weights:
                    replaced.append(step)
            elif step not in self.left_out and is_requested(self.spec, step):
                abandoned.append(step)
        self.left_out.update(abandoned)
        if replaced:
            yield f"other weights have replaced those of {name_steps(replaced)}. The results are of the new ones."
        if abandoned:
            yield (
                f"left out {name_steps(abandoned)}, from before the run in {self.spec.source} was restarted or "
                "replaced by another. Those results stay in the store."
            )
        joins = [step for step in history.unconfirmed if self.steps and min(self.steps) <= step < max(self.steps)]
        if joins:
            yield (
                f"nothing shows that the same run went on after {name_steps(joins)}, since no earlier checkpoint was "
                "left to compare, and no logged loss. If it is another run, `exclude` the earlier steps."
            )

    def _check_requested_steps(self, known: set[int]) -> None:
        checkpoints = self.spec.checkpoints or Checkpoints()
        for entry in checkpoints.steps or ():
            if entry.step not in known and is_requested(self.spec, entry.step or 0):
                raise ProbesweepError(f"{self.run} has no checkpoint of step {entry.step}. It has: {sorted(known)}.")
        self.warnings += _unused_exclusions(self.spec, known)
        if not self.steps:
            raise ProbesweepError(" ".join(self.warnings) if self.left_out else "`exclude` leaves no checkpoint.")

        gone = []
        for model, name in self.model.finder.pins.weights:
            step = step_of(name)
            if model == self.spec.name and step is not None and step not in known and is_requested(self.spec, step):
                gone.append(step)
        if gone:
            self.warnings.append(f"the pinned run also had {name_steps(gone)}, which neither folder nor store has.")

    def _checkpoints(self) -> list[Checkpoint]:
        entries = (self.spec.checkpoints or Checkpoints()).steps or ()
        given_tokens = {entry.step: entry.tokens for entry in entries}
        listed = [replace(found.listed, tokens=given_tokens.get(step)) for step, found in self.steps.items()]
        checkpoints = []
        for item in in_training_order(listed, self.spec.tokens_per_step):
            found = self.steps[item.step or 0]
            checkpoints.append(self.model.checkpoint(item, found.files, found.deleted))
        return checkpoints


def _is_followed(run: Path, store: Store) -> bool:
    """Whether the folder stands for its checkpoints, and not for one model that is saved directly in it."""
    if available_folders(run, store):
        return True
    history = read_history(run, store)
    if not history or not history.checkpoints:
        return False
    # All checkpoints are deleted. A model in the folder is either a copy of one of them, or another model.
    return not is_saved_model(run) or any(has_weights(run, old, store) for old in history.checkpoints)


def _without_history(spec: ModelSpec, run: Path | None, checkpoints: list[Checkpoint], store: Store) -> ResolvedModel:
    resolved = ResolvedModel(checkpoints, [])
    last = next(checkpoint for checkpoint in reversed(checkpoints) if not checkpoint.encoder.untrained)
    if last.encoder.weights.kind == "local":
        resolved.log = log_of(read_trainer_state(last.encoder.weights.folder))
    if run:
        resolved.warnings += _unused_exclusions(spec, set())
        history = read_history(run, store)
        if history and history.checkpoints:
            steps = name_steps(old.step for old in history.checkpoints)
            resolved.warnings.append(f"left out {steps}, because {spec.source} now holds another model.")
            resolved.irreplaceable = [encoder for old in history.checkpoints for encoder in old.encoders]
    return resolved


def resolve_with_history(
    spec: ModelSpec, study: Study, store: Store, study_folder: Path, pins: Pins, training: TrainingRun | None
) -> ResolvedModel:
    """Any model of a study. Only a local run has a history."""
    run = run_folder(spec, study_folder)
    if run and _is_followed(run, store):
        finder = OriginFinder(store, study_folder, pins, spec.trust_remote_code)
        try:
            resolved = _RunResolver(spec, run, study, finder).resolve()
        except ProbesweepError as error:
            raise ProbesweepError(f"model '{spec.name}': {error}") from error
        compare_weights(spec, resolved.checkpoints, store)
    else:
        resolved = _without_history(spec, run, resolve_model(spec, study, store, study_folder, pins, training), store)
    resolved.warnings = [f"model '{spec.name}': {warning}" for warning in resolved.warnings]
    return resolved
