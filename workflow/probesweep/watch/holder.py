"""Holding the waiting checkpoints of all of a study's runs, as far as `max_disk` allows."""

import logging
import math
from pathlib import Path
from threading import RLock

from probesweep.atomic import remove
from probesweep.errors import DiskLimitError, ProbesweepError
from probesweep.resolve.resolver import open_store, resolve
from probesweep.resolve.study_file import load_study
from probesweep.schedule.plan import Plan
from probesweep.store.layout import size_of
from probesweep.watch.followed_run import FollowedRun, WaitingCheckpoint, followed_runs

log = logging.getLogger(__name__)


class Holder:
    """A thread calls `poll` while a round is running, so whatever changes the held files takes the lock."""

    def __init__(self, study_file: Path) -> None:
        self.study_file = study_file
        self.lock = RLock()
        self.runs: list[FollowedRun] = []
        self._warned: set[object] = set()
        self.read_study()

    def read_study(self) -> None:
        with self.lock:
            self.study = load_study(self.study_file)
            self.store = open_store(self.study)
            self.set_limit()

    def set_limit(self, needed_bytes: int = 0) -> None:
        """Held files may take what `max_disk` leaves, once the round has the `needed_bytes` for its work."""
        with self.lock:
            self._limit = math.inf
            if self.study.max_disk:
                rest_of_store = size_of(self.store.root) - size_of(self.store.held)
                self._limit = self.study.max_disk - rest_of_store - needed_bytes

    def poll(self) -> list[WaitingCheckpoint]:
        """Hold the checkpoints that have appeared. Returns all that wait to be probed, whether held or not."""
        with self.lock:
            self.runs = followed_runs(self.study, self.study_file.parent, self.store)
            waiting = [checkpoint for run in self.runs for checkpoint in run.waiting()]
            # The oldest come first, since training deletes those first.
            for checkpoint in waiting:
                if not checkpoint.is_held():
                    self._hold(checkpoint)
            return waiting

    def _hold(self, checkpoint: WaitingCheckpoint) -> None:
        try:
            # A link counts in full, since it takes that room as soon as training deletes the original.
            if self.study.max_disk and size_of(self.store.held) + checkpoint.size > self._limit:
                raise DiskLimitError("`max_disk` leaves no room for it.")
            checkpoint.hold()
        except (ProbesweepError, OSError) as error:
            if checkpoint not in self._warned:
                log.warning("%s is not held, and is lost if it is deleted too soon: %s", checkpoint.original, error)
            self._warned.add(checkpoint)

    def make_room_for_a_round(self) -> None:
        """Under `max_disk`, the work comes first: held checkpoints that the run still has make way for it."""
        while self.study.max_disk:
            try:
                packing = Plan(resolve(self.study, self.study_file.parent)).packing
            except DiskLimitError:
                with self.lock:
                    self._limit = 0
                    spare = [item for item in self.poll() if item.is_held() and item.original.exists()]
                    if spare:
                        remove(spare[-1].held)
                        continue
            except (ProbesweepError, OSError):
                pass  # The round will fail in the same way, and say why.
            else:
                self.set_limit(packing.kept_bytes + packing.peak_temporary_bytes)
            return
