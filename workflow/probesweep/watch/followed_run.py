"""One run's folder as the watcher sees it: which checkpoints wait to be probed, and holding on to their files."""

from dataclasses import dataclass
from pathlib import Path

from probesweep.atomic import UNFINISHED, remove
from probesweep.errors import ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.resolve.checkpoint_lists import is_requested, is_saved_model, run_folder, step_folders
from probesweep.resolve.run_folder import has_stale_state, is_changing, require_complete
from probesweep.resolve.run_history import read_history
from probesweep.resolve.study_file import Study
from probesweep.store.held import Signature, held_signature, hold, signature, signature_from_json
from probesweep.store.layout import Store
from probesweep.study.model_specs import ModelSpec


@dataclass(frozen=True)
class WaitingCheckpoint:
    """A complete checkpoint that has not been probed as it is now."""

    step: int
    original: Path
    held: Path  # where it is held, if there is room
    files: Signature

    @property
    def size(self) -> int:
        return sum(size for _, size, _ in self.files)

    def is_held(self) -> bool:
        return held_signature(self.held, self.original) == self.files

    def hold(self) -> None:
        hold(self.original, self.files, self.held)


class FollowedRun:
    def __init__(self, folder: Path, specs: list[ModelSpec], store: Store) -> None:
        """`specs` are the study's models that read this folder."""
        self.folder = folder
        self.specs = specs
        self._store = store
        self.held = store.held_run(folder)
        # The signatures of the checkpoints that are done. They are stored, or a restart would copy them all again.
        self._probed_file = self.held / "probed.json"
        stored = (read_record(self._probed_file) or {}).get("checkpoints", {})
        self._probed = {name: signature_from_json(files) for name, files in stored.items()}

    def _is_requested(self, step: int) -> bool:
        return any(is_requested(spec, step) for spec in self.specs)

    def _was_seen_before(self, step: int) -> bool:
        history = read_history(self.folder, self._store)
        return history is not None and step in history.weights_by_step()

    def waiting(self) -> list[WaitingCheckpoint]:
        """Also releases the held checkpoints that have been excluded or written again."""
        for leftover in self.held.glob(f"{UNFINISHED}*"):
            remove(leftover)  # of a watcher that was killed while it was copying
        waiting = {}
        for step, held in step_folders(self.held).items():
            files = held_signature(held, self.folder / held.name)
            if files and self._is_requested(step):
                waiting[step] = WaitingCheckpoint(step, self.folder / held.name, held, files)
            else:
                remove(held)

        folders = step_folders(self.folder)
        steps = sorted(folders)
        for index, step in enumerate(steps):
            if step in waiting or not self._is_requested(step):
                continue
            original = folders[step]
            files = signature(original)
            # A checkpoint that is being deleted has only some of its files.
            if files <= self._probed.get(original.name, frozenset()):
                continue
            neighbours = steps[index - 1 : index] or steps[index + 1 : index + 2]
            try:
                require_complete(original, folders[neighbours[0]] if neighbours else None)
                if has_stale_state(original) and is_changing(original) and self._was_seen_before(step):
                    continue
            except (ProbesweepError, FileNotFoundError):
                continue
            waiting[step] = WaitingCheckpoint(step, original, self.held / original.name, files)
        return [waiting[step] for step in sorted(waiting)]

    def has_probed_checkpoint(self) -> bool:
        """Whether one is still in the run's folder."""
        return any(signature(self.folder / name) == files for name, files in self._probed.items())

    def release(self, probed: list[WaitingCheckpoint]) -> None:
        self._probed |= {checkpoint.original.name: checkpoint.files for checkpoint in probed}
        self._probed = {name: files for name, files in self._probed.items() if (self.folder / name).exists()}
        write_record(self._probed_file, {"checkpoints": {name: sorted(files) for name, files in self._probed.items()}})
        for checkpoint in probed:
            # It may have been written and held again during the round.
            if checkpoint.is_held():
                remove(checkpoint.held)


def followed_runs(study: Study, study_folder: Path, store: Store) -> list[FollowedRun]:
    """The study's folders that training writes to, or has yet to write to."""
    specs_by_folder: dict[Path, list[ModelSpec]] = {}
    for spec in study.models:
        folder = run_folder(spec, study_folder)
        if folder and (not is_saved_model(folder) or step_folders(folder) or store.history(folder).exists()):
            specs_by_folder.setdefault(folder.resolve(), []).append(spec)
    return [FollowedRun(folder, specs, store) for folder, specs in specs_by_folder.items()]
