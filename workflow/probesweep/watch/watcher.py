"""The watcher's loop. A round is one run of Snakemake, which computes only what the store lacks."""

import errno
import fcntl
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.export.dashboards import export_after_a_run
from probesweep.formats import read_record
from probesweep.resolve.lost_weights import name_steps
from probesweep.resolve.resolved import results_folder
from probesweep.schedule import controllers
from probesweep.schedule.launch import KEEP_REPORT_VARIABLE
from probesweep.schedule.plan import STATE
from probesweep.watch.followed_run import FollowedRun, WaitingCheckpoint
from probesweep.watch.holder import Holder

log = logging.getLogger(__name__)

DEFAULT_FLAGS = ("--cores", "1")  # training needs the others
# With these, Snakemake would run another study than the watcher reads, or would probe nothing.
REFUSED_FLAGS = ("--config", "-C", "--configfile", "--configfiles", "--directory", "-d", "--dry-run", "--dryrun", "-n")
LONGEST_RETRY_PAUSE_SECONDS = 15 * 60


class Watcher:
    def __init__(self, study_file: Path, every: float, until_step: int | None, flags: Sequence[str]) -> None:
        for flag in flags:
            if flag.partition("=")[0] in REFUSED_FLAGS:
                raise ProbesweepError(f"`probesweep watch` cannot pass {flag} on: it runs the study file as it is.")
        self.holder = Holder(study_file)
        self.every = every
        self.until_step = until_step
        self.command = [sys.executable, "-m", "snakemake", *(flags or DEFAULT_FLAGS), "--configfile", str(study_file)]
        self._study_changed_at = study_file.stat().st_mtime_ns
        self._tried: set[WaitingCheckpoint] = set()  # what was waiting at the start of the last round
        # When a round is due even without a new checkpoint: at the start, after an edit, and after a failure.
        self._due_at: float | None = 0
        self._retry_pause = every
        self._last_status = ""

    def run(self) -> None:
        with self._only_watcher():
            while not self.tick():
                time.sleep(self.every)
        log.info("Step %d has been probed.", self.until_step)

    def tick(self) -> bool:
        """Poll the runs once, and run a round if there is a reason to. Returns whether the watch is over."""
        try:
            self._read_edited_study()
            waiting = self.holder.poll()
            if obstacle := self._obstacle(waiting):
                self._say(obstacle)
            elif not self._tried.issuperset(waiting) or (self._due_at is not None and time.time() >= self._due_at):
                return self._round(waiting) and self._has_probed_last_step()
            elif self._due_at is None:
                self._say("Waiting for the next checkpoint.")
        except (ProbesweepError, OSError) as error:
            self._say(f"{error} Still watching.", logging.WARNING)
        return False

    def _say(self, status: str, level: int = logging.INFO) -> None:
        if status != self._last_status:
            log.log(level, "%s", status)
        self._last_status = status

    def _read_edited_study(self) -> None:
        try:
            changed_at = self.holder.study_file.stat().st_mtime_ns
            if changed_at != self._study_changed_at:
                self._study_changed_at = changed_at
                self._due_at = 0
                self.holder.read_study()
        except (ProbesweepError, OSError):
            pass  # Checkpoints are held for the study as it was. The round says what is wrong with the file.

    def _obstacle(self, waiting: list[WaitingCheckpoint]) -> str | None:
        if not self.holder.runs:
            return "Waiting, since no `source` of the study is the folder of a training run yet."
        empty = []
        for run in self.holder.runs:
            if not any(item.held.parent == run.held for item in waiting) and not run.has_probed_checkpoint():
                empty.append(run)
        for run in empty:
            # A history can stand in for a run's checkpoints. But if all folders are empty, a new run is about to begin.
            if empty == self.holder.runs or not self.holder.store.history(run.folder).exists():
                return f"Waiting for a complete checkpoint in {run.folder}."
        # A watcher that was killed leaves its round running.
        for other in controllers.running():
            if other["needs"]["user"] == self.holder.store.study_id and other["host"] == socket.gethostname():
                return f"Waiting for process {other['pid']}, which is running this study."
        return None

    def _round(self, waiting: list[WaitingCheckpoint]) -> bool:
        self._tried = set(waiting)
        self._last_status = ""
        self._say(f"Probing {name_steps(item.step for item in waiting)}." if waiting else "Running the study.")
        # Until it is known to have succeeded, the round counts as failed.
        self._due_at = time.time() + self._retry_pause
        with self._holding_meanwhile():
            self.holder.make_room_for_a_round()
            before = self._provenance()
            succeeded = self._run_snakemake()
            # With nothing to do, Snakemake exports nothing. But the last export may have failed, or been killed.
            if succeeded and before and before == self._provenance() and self.holder.study.export.destinations:
                for line in export_after_a_run(results_folder(self.holder.study)):
                    print(line, file=sys.stderr)
        if succeeded:
            for run in self.holder.runs:
                self._release(run, waiting)
            self._due_at = None
            self._retry_pause = self.every
        else:
            log.warning(
                "The round failed. Its checkpoints stay held, and it is tried again in %g s.", self._retry_pause
            )
            self._due_at = time.time() + self._retry_pause
            self._retry_pause = max(min(2 * self._retry_pause, LONGEST_RETRY_PAUSE_SECONDS), self.every)
        self.holder.set_limit()
        return succeeded

    def _release(self, run: FollowedRun, waiting: list[WaitingCheckpoint]) -> None:
        last = self._last_probed_step(run)
        done = []
        for checkpoint in waiting:
            # A later step that only the watcher still has was left out as another run's, and must not join this one.
            is_left_over = last >= 0 and not checkpoint.original.exists()
            if checkpoint.held.parent == run.held and (checkpoint.step <= last or is_left_over):
                done.append(checkpoint)
        run.release(done)

    def _run_snakemake(self) -> bool:
        # In a group of its own, Snakemake is interrupted exactly once, however the watcher is told to stop.
        environment = os.environ | {KEEP_REPORT_VARIABLE: "1"}
        process = subprocess.Popen(self.command, env=environment, stdin=subprocess.DEVNULL, process_group=0)
        try:
            return process.wait() == 0
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
                process.wait()

    @contextmanager
    def _holding_meanwhile(self) -> Iterator[None]:
        """A round can wait for hours in a cluster's queue, while training saves and deletes checkpoints."""
        done = Event()

        def keep_looking() -> None:
            while not done.wait(self.every):
                try:
                    self.holder.poll()
                except (ProbesweepError, OSError) as error:
                    self._say(f"{error} Still watching.", logging.WARNING)

        thread = Thread(target=keep_looking, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
        thread.join()

    def _provenance(self) -> dict[str, Any]:
        return read_record(results_folder(self.holder.study) / "provenance.json") or {}

    def _last_probed_step(self, run: FollowedRun) -> int:
        """The last of the run's steps that is in the tables, or -1."""
        models = [spec.name for spec in run.specs]
        steps = [entry["step"] for entry in self._provenance().get("checkpoints", ()) if entry["model"] in models]
        return max((step for step in steps if step is not None), default=-1)

    def _has_probed_last_step(self) -> bool:
        if self.until_step is None:
            return False
        for run in self.holder.runs:
            # A run whose steps the study lists is done once they are probed, as they are after any round that succeeds.
            is_open_ended = not all(spec.checkpoints and spec.checkpoints.steps for spec in run.specs)
            if is_open_ended and self._last_probed_step(run) < self.until_step:
                return False
        return all(checkpoint.step > self.until_step for checkpoint in self.holder.poll())

    @contextmanager
    def _only_watcher(self) -> Iterator[None]:
        """A second watcher would release checkpoints that the first one's jobs are reading."""
        STATE.mkdir(parents=True, exist_ok=True)
        with (STATE / f"watcher.{self.holder.store.study_id}.lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                # Any other error means a file system without locks.
                if error.errno in (errno.EAGAIN, errno.EACCES):
                    raise ProbesweepError("Another `probesweep watch` is following this study already.") from None
            yield


def watch(study_file: Path, every: float, until_step: int | None, flags: Sequence[str]) -> None:
    if not any(Path(name).is_file() for name in ("Snakefile", "workflow/Snakefile")):
        raise ProbesweepError("There is no Snakefile here. Run this in the working folder that `probesweep init` made.")
    watcher = Watcher(study_file, every, until_step, flags)
    # `kill` and Slurm's time limit then stop it as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        watcher.run()
    except KeyboardInterrupt:
        log.info("Stopped. Checkpoints that are not yet probed stay held, and the same command goes on with them.")
