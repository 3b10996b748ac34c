"""The history of a local run: what the store remembers of its checkpoints, so that their results outlive their files.

A folder may later hold a restarted run or another one. So the history is compared with the folder at every planning.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.files import local_hashes, weights_sha256
from probesweep.models.shape import Shape
from probesweep.resolve.checkpoints import CheckpointFiles
from probesweep.resolve.training_log import LogEntry, compare_logs
from probesweep.store.layout import Store

NO_STEP = -1


class RememberedCheckpoint(BaseModel):
    """A step has one of these for each way in which a study has read it."""

    name: str
    step: int
    tokens: int | None  # as its own files gave them
    file_options: str  # a fingerprint of the model's keys that choose files, such as `tokenizer`
    files: CheckpointFiles
    encoders: list[str]  # the fingerprints under which its results are stored

    @property
    def key(self) -> tuple[object, ...]:
        return self.step, self.tokens, self.file_options, *self.encoders


class RunHistory(BaseModel):
    folder: str | None = None  # relative to the store; None once another run has taken the folder
    checkpoints: list[RememberedCheckpoint] = []  # the most recently read last
    steps_seen: list[int] = []  # including those that no study asked for
    log: list[LogEntry] = []
    architecture: dict[str, Any] | None = None  # the config, for the untrained control
    superseded: dict[int, str | None] = {}  # by step, the hash of weights that are no longer part of the run
    superseded_encoders: list[str] = []  # `probesweep clean` spares their results
    control_encoders: list[str] = []  # of the untrained control, which needs some checkpoint's files
    unconfirmed: list[int] = []  # the steps after which nothing showed that the same run went on

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if the file is absent or damaged."""
        try:
            return cls.model_validate(read_record(path))
        except ValidationError:
            return None

    def weights_by_step(self) -> dict[int, str | None]:
        """The hash of the weights that each step was last seen with, in this run or one before it."""
        return self.superseded | {old.step: old.files.weights.weights_sha256 for old in self.checkpoints}

    def remember(self, checkpoints: list[RememberedCheckpoint]) -> None:
        keys = {checkpoint.key for checkpoint in checkpoints}
        self.checkpoints = [old for old in self.checkpoints if old.key not in keys] + checkpoints


@dataclass(frozen=True)
class RunNow:
    """What a run's folder holds now."""

    folders: Mapping[int, Path]
    log: list[LogEntry]
    shape: Shape | None


@dataclass(frozen=True)
class _Evidence:
    """How the run that is in a folder now relates to a history."""

    same_weights: list[int]  # the steps that both have, with the same weights
    other_weights: list[int]
    confirmed_until: int  # up to this step, they are shown to be the same run
    diverged: bool  # whether something shows that they are not the same run throughout


def has_weights(folder: Path, checkpoint: RememberedCheckpoint, store: Store) -> bool | None:
    """Whether the folder holds the checkpoint's weights. None if it cannot be read."""
    weights = checkpoint.files.weights
    try:
        return weights_sha256(local_hashes(folder, weights.part, False, store.hashes)) == weights.weights_sha256
    except ProbesweepError:
        return None


def same_size(one: Shape, other: Shape) -> bool:
    return (one.n_layers, one.width) == (other.n_layers, other.width)


def _evidence(history: RunHistory, now: RunNow, store: Store) -> _Evidence:
    by_step = {checkpoint.step: checkpoint for checkpoint in history.checkpoints}
    if not by_step:
        return _Evidence([], [], NO_STEP, False)
    shared = {step: has_weights(now.folders[step], by_step[step], store) for step in by_step if step in now.folders}
    logs = compare_logs(history.log, now.log)
    # A checkpoint later than the first differing loss is left over from the earlier run, and is no evidence.
    end = float("inf") if logs.differ_from is None else logs.differ_from
    same_weights = [step for step, is_same in shared.items() if is_same and step < end]
    other_weights = [step for step, is_same in shared.items() if is_same is False]
    confirmed_until = max([NO_STEP if logs.agree_until is None else logs.agree_until, *same_weights])

    last = by_step[max(by_step)]
    went_back = any(confirmed_until < step < last.step for step in set(now.folders) - set(history.steps_seen))
    other_model = confirmed_until == NO_STEP and now.shape and not same_size(now.shape, last.files.shape)
    diverged = bool(logs.differ_from is not None or other_weights or went_back or other_model)
    return _Evidence(same_weights, other_weights, confirmed_until, diverged)


def _still_there(history: RunHistory, store: Store) -> list[RememberedCheckpoint]:
    """The checkpoints whose weights are in the run's folder now."""
    if history.folder is None:
        return []
    folder = store.root.resolve() / history.folder
    return [
        old
        for old in history.checkpoints
        if (folder / old.name).exists() and has_weights(folder / old.name, old, store)
    ]


def _moved_here(now: RunNow, store: Store) -> RunHistory | None:
    """The history of a run that has been moved here, or copied here whole. A copy of a few steps gets none."""
    matches = []
    for path in sorted(store.histories.glob("[!.]*.json")):
        history = RunHistory.read(path)
        evidence = history and _evidence(history, now, store)
        if history and evidence and evidence.same_weights and not evidence.diverged:
            # Earlier folders and abandoned branches share a run's first steps, so the one that agrees furthest wins.
            matches.append(((evidence.confirmed_until, history.folder is not None, len(history.steps_seen)), history))
    if not matches:
        return None
    _, best = max(matches, key=itemgetter(0))
    return best if all(old.step in now.folders for old in _still_there(best, store)) else None


def irreplaceable_encoders(store: Store) -> set[str]:
    """Those whose weights are gone, in every run that the store has seen."""
    encoders: set[str] = set()
    for path in store.histories.glob("[!.]*.json"):
        history = RunHistory.read(path)
        if history is None:
            raise ProbesweepError(f"{path}, the history of a run, is damaged. Restore it, or delete it to go on.")
        still_there = {checkpoint.key for checkpoint in _still_there(history, store)}
        encoders.update(history.superseded_encoders, () if still_there else history.control_encoders)
        for checkpoint in history.checkpoints:
            if checkpoint.key not in still_there:
                encoders.update(checkpoint.encoders)
    return encoders


def _continued(history: RunHistory, now: RunNow, evidence: _Evidence) -> RunHistory:
    """The history without the steps that are not, or may not be, part of the run that is in the folder now."""
    history = history.model_copy(deep=True)
    has_new_steps = bool(set(now.folders) - set(history.steps_seen))
    if evidence.diverged:
        kept = []
        for checkpoint in history.checkpoints:
            if checkpoint.step <= evidence.confirmed_until and checkpoint.step not in evidence.other_weights:
                kept.append(checkpoint)
                continue
            history.superseded[checkpoint.step] = checkpoint.files.weights.weights_sha256
            history.superseded_encoders = sorted({*history.superseded_encoders, *checkpoint.encoders})
        history.checkpoints = kept
        history.log = [entry for entry in history.log if entry.step <= evidence.confirmed_until]
        history.steps_seen = [step for step in history.steps_seen if step <= evidence.confirmed_until]
        history.unconfirmed = [step for step in history.unconfirmed if step < evidence.confirmed_until]
    elif history.checkpoints and has_new_steps and evidence.confirmed_until == NO_STEP:
        history.unconfirmed.append(max(history.steps_seen))
    history.steps_seen = sorted({*history.steps_seen, *now.folders})
    if now.log and (not history.log or now.log[-1].step >= history.log[-1].step):
        history.log = now.log
    return history


def read_history(run: Path, store: Store) -> RunHistory | None:
    path = store.history(run)
    history = RunHistory.read(path)
    if history is None and path.exists():
        raise ProbesweepError(
            f"{path}, the history of {run}, is damaged. Restore it, or delete it to go on without the run's deleted "
            "checkpoints."
        )
    return history


@dataclass(frozen=True)
class HistoryUpdate:
    """Planning works it out, and only a real run saves it."""

    path: Path
    before: RunHistory | None
    after: RunHistory
    displaced: bool  # whether `before` is, at least from some step on, the history of another run

    @classmethod
    def of(cls, run: Path, now: RunNow, store: Store) -> Self:
        before = read_history(run, store)
        history = before or RunHistory()
        evidence = _evidence(history, now, store)
        is_unknown = evidence.confirmed_until == NO_STEP
        moved = _moved_here(now, store) if is_unknown else None
        if moved:
            history, evidence = moved, _evidence(moved, now, store)
        after = _continued(history, now, evidence)
        after.folder = store.relative(run)
        return cls(store.history(run), before, after, displaced=bool(moved or evidence.diverged))

    def save(self) -> None:
        stored = RunHistory.read(self.path)
        # Another study may have saved the history since this one was planned.
        if stored and stored != self.before:
            if stored.superseded != self.after.superseded:
                return  # It has seen the folder in a later state.
            keys = {checkpoint.key for checkpoint in self.after.checkpoints}
            self.after.remember([checkpoint for checkpoint in stored.checkpoints if checkpoint.key not in keys])
            self.after.steps_seen = sorted({*self.after.steps_seen, *stored.steps_seen})
        if self.displaced and self.before:
            # The earlier run is recognised again if it turns up in any folder.
            record = self.before.model_dump(mode="json") | {"folder": None}
            write_record(self.path.with_stem(fingerprint(record)), record)
        if stored != self.after:
            write_record(self.path, self.after.model_dump(mode="json"))
