"""The checkpoints that a run's folder holds now, without unfinished ones and those that another run left there."""

from dataclasses import dataclass, replace
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.resolve.checkpoint_lists import ListedCheckpoint, is_requested, local_checkpoint
from probesweep.resolve.checkpoints import CheckpointFiles, ModelResolver
from probesweep.resolve.lost_weights import name_steps
from probesweep.resolve.run_folder import (
    available_folders,
    has_stale_state,
    is_changing,
    require_complete,
    training_arguments_hash,
    written_at,
)
from probesweep.resolve.run_history import RunHistory, read_history, same_size
from probesweep.resolve.training_log import TRAINER_STATE, LogEntry, compare_logs, last_loss, log_of, read_trainer_state
from probesweep.store.layout import Store
from probesweep.study.model_specs import ModelSpec


@dataclass(frozen=True)
class RunStep:
    listed: ListedCheckpoint
    files: CheckpointFiles
    deleted: bool = False
    last_loss: tuple[object, object] | None = None


def _is_being_written_over(folder: Path, step: int, files: CheckpointFiles, history: RunHistory) -> bool:
    """Whether a resumed run has replaced the weights, but not yet trainer_state.json.

    If that run was killed, the files stop changing. The old log then still shows it, by differing from the history's.
    """
    if not has_stale_state(folder):
        return False
    weights = files.weights.weights_sha256
    if history.weights_by_step().get(step, weights) == weights:
        return False
    return is_changing(folder) or compare_logs(history.log, log_of(read_trainer_state(folder))).differ_from is not None


class PresentCheckpoints:
    def __init__(self, spec: ModelSpec, run: Path, model: ModelResolver, store: Store) -> None:
        self.spec = spec
        self.run = run
        self.model = model
        self.store = store
        self.lists_steps = bool(spec.checkpoints and spec.checkpoints.steps)
        self.folders = available_folders(run, store)  # steps are removed as they turn out to be unusable
        self.all_steps = list(self.folders)
        self.steps: dict[int, RunStep] = {}  # those that the study asks for
        self.left_out: set[int] = set()
        self.log: list[LogEntry] = []
        self.warnings: list[str] = []
        self._read_folders()

    def _read_folders(self) -> None:
        """Read the requested checkpoints that are there, and keep those of the run that wrote last."""
        history = read_history(self.run, self.store)
        written = {}
        for step, folder in list(self.folders.items()):
            if not is_requested(self.spec, step):
                continue
            # A restarted run saves new steps between the old ones, and writes over those.
            is_inserted = history is not None and step not in history.steps_seen and step != self.all_steps[-1]
            may_be_unfinished = step == self.all_steps[-1] and bool(self.steps or history)
            try:
                may_be_unfinished |= is_inserted and is_changing(folder)
                state = read_trainer_state(folder)
                listed = replace(local_checkpoint(self.spec.source or "", folder, step, state), run=self.run)
                files = self.model.files(listed)
                if may_be_unfinished or step == self.all_steps[-1]:
                    require_complete(folder, self._neighbour(step))
                if history and _is_being_written_over(folder, step, files, history):
                    may_be_unfinished = True
                    raise ProbesweepError(f"{folder} has new weights, and still the old {TRAINER_STATE}.")
                written[step] = written_at(folder)
                self.steps[step] = RunStep(listed, files, last_loss=last_loss(state))
            except (ProbesweepError, FileNotFoundError) as error:
                del self.folders[step]
                if not folder.exists():
                    continue  # Training has just deleted it.
                # A step that the study names is waited for only while something is happening to it.
                if not may_be_unfinished or (self.lists_steps and not is_changing(folder)):
                    raise ProbesweepError(str(error)) from error
                self.left_out.add(step)
                self.warnings.append(f"step {step} is left for next time, as it may still be being written: {error}")
        if self.steps:
            # With a list of steps, the tables must not depend on the times of the files.
            latest = max(written, key=lambda step: (0 if self.lists_steps else written[step], step))
            self._leave_out_other_runs(latest, written)

    def _neighbour(self, step: int) -> Path | None:
        earlier = [other for other in self.folders if other < step]
        return self.folders[max(earlier)] if earlier else None

    def _is_left_over(self, step: int, latest: int, written: dict[int, float]) -> bool:
        """For a checkpoint whose log says nothing: whether it is from another run than the one that wrote last."""
        if not same_size(self.steps[step].files.shape, self.steps[latest].files.shape):
            return True
        if step > latest and not (self.run / self.folders[step].name).exists():
            return True  # Only the watcher still has it.
        arguments = training_arguments_hash(self.folders[latest])
        if training_arguments_hash(self.folders[step]) == arguments:
            return False
        # A run that is resumed with other arguments goes on to later steps. One that starts again goes back.
        earlier_steps = [other for other in written if other < step and written[other] > written[step]]
        if arguments is None:
            return False
        return any(training_arguments_hash(self.folders[other]) == arguments for other in earlier_steps)

    def _leave_out_other_runs(self, latest: int, written: dict[int, float]) -> None:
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
            says_nothing = comparison.agree_until is None
            if comparison.differ_from is not None or (says_nothing and self._is_left_over(step, latest, written)):
                others.append(step)
            elif len(log) > len(self.log):
                self.log = log
        if others and self.lists_steps:
            self.warnings.append(
                f"kept {name_steps(others)}, which the study lists, although the files suggest another run than "
                f"that of step {latest}."
            )
        elif others:
            for step in others:
                del self.steps[step], self.folders[step]
            self.left_out.update(others)
            self.warnings.append(
                f"left out {name_steps(others)}, from another run than step {latest}, which was written last. "
                "Give each run a folder of its own, or list the steps that belong together under `checkpoints`."
            )
