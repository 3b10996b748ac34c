"""The checkpoints of a local training run: those that are in its folder, and the deleted ones in its history."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint, Encoder, Origin
from probesweep.models.files import file_names, read_architecture
from probesweep.resolve.checkpoint_lists import (
    UNTRAINED,
    ListedCheckpoint,
    in_training_order,
    is_requested,
    is_saved_model,
    run_folder,
    step_of,
)
from probesweep.resolve.checkpoints import CheckpointFiles, ModelResolver, compare_weights, resolve_model
from probesweep.resolve.lost_weights import name_steps
from probesweep.resolve.origins import OriginFinder
from probesweep.resolve.pins import Pins
from probesweep.resolve.present_checkpoints import PresentCheckpoints, RunStep
from probesweep.resolve.run_folder import available_folders
from probesweep.resolve.run_history import (
    HistoryUpdate,
    RememberedCheckpoint,
    RunHistory,
    RunNow,
    has_weights,
    read_history,
)
from probesweep.resolve.study_file import Study
from probesweep.resolve.training_log import LogEntry, compare_logs, log_of, read_trainer_state
from probesweep.store.layout import Store
from probesweep.study.model_specs import Checkpoints, ModelSpec
from probesweep.training.runs import TrainingRun


@dataclass
class ResolvedModel:
    checkpoints: list[Checkpoint]
    warnings: list[str]
    log: list[LogEntry] = field(default_factory=list)
    history: HistoryUpdate | None = None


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
        self.present = PresentCheckpoints(spec, run, self.model, self.store)
        self.steps = dict(self.present.steps)  # the deleted ones are added
        self.left_out = set(self.present.left_out)  # the steps that a warning accounts for
        self.warnings = list(self.present.warnings)

    def resolve(self) -> ResolvedModel:
        shape = self.steps[max(self.steps)].files.shape if self.steps else None
        update = HistoryUpdate.of(self.run, RunNow(self.present.folders, self.present.log, shape), self.store)
        history = update.after
        self._remember(history)
        self._add_deleted_steps(history)
        self.warnings += self._history_warnings(history)
        self._check_requested_steps({*self.present.all_steps, *history.steps_seen, *history.superseded})

        checkpoints = self._checkpoints()
        if UNTRAINED in self.study.controls:
            with_files = [checkpoint for checkpoint in checkpoints if not checkpoint.deleted]
            control = self.model.untrained_control((with_files or checkpoints)[-1], history.architecture)
            checkpoints.append(control)
            history.control_encoders = sorted({*history.control_encoders, *self._fingerprints(control.encoder)})
        log = [entry for entry in history.log if entry.step <= max(self.steps)]
        return ResolvedModel(checkpoints, self.warnings, log, update)

    def _fingerprints(self, encoder: Encoder) -> list[str]:
        """Those under which the study stores this encoder's results."""
        by_pooling = {encoder.with_pooling(pooling).fingerprint for pooling in {t.pooling for t in self.study.tasks}}
        return sorted({encoder.model_fingerprint, encoder.pair_scores_fingerprint, *by_pooling})

    def _encoders(self, files: CheckpointFiles) -> list[str]:
        return self._fingerprints(self.model.trained_encoder(files))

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
        folders = [*(self.store.root / name for name in ("cells", "embeddings", "analyses")), self.store.transient]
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
            self.steps[old.step] = RunStep(listed, old.files, deleted=True)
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
    if not is_saved_model(run):
        return True
    # All checkpoints are deleted. The model in the folder is either the end of their run, or another model.
    logs = compare_logs(history.log, log_of(read_trainer_state(run)))
    continues_log = logs.agree_until is not None and logs.differ_from is None
    return continues_log or any(has_weights(run, old, store) for old in history.checkpoints)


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
            resolved.warnings.append(
                f"left out {steps}, because {spec.source} now holds another model. Move that away to get them back."
            )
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
