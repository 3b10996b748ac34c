"""What every job shares: its output of links, and going on past a checkpoint that fails."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from probesweep.atomic import is_disk_full, replacing
from probesweep.errors import MachineError, ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.store.jobs import failure_notes

log = logging.getLogger(__name__)

LEFT_OUT = "left-out.json"


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ProbesweepError) else repr(error)


class Outcome:
    """Which of a job's checkpoints failed, here or in a job before it."""

    def __init__(self, inputs: Iterable[Path] = (), leave_out: bool = False) -> None:
        records = (read_record(path / LEFT_OUT) or {} for path in inputs)
        self.left_out: set[str] = {subject for record in records for subject in record.get("checkpoints", ())}
        self.reasons: list[str] = []
        self.leave_out = leave_out
        self.killed_at: str | None = None  # what the attempt before this one was working on, if it died

    def note_start(self, spec: Path, subject: str) -> None:
        """A job that is killed cannot say so afterwards."""
        reason = f"{subject}: its job was killed while at work on it, perhaps for time or memory."
        write_record(failure_notes(spec), {"reasons": [*self.reasons, reason], "working_on": subject})

    @contextmanager
    def trying(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, MachineError) or is_disk_full(error):
                raise
            log.error("%s: %s", subject, _reason(error), exc_info=not isinstance(error, ProbesweepError))
            self.left_out.add(subject)
            self.reasons.append(f"{subject}: {_reason(error)}")

    def fail_unless_leaving_out(self) -> None:
        if self.reasons and not self.leave_out:
            raise ProbesweepError(f"{len(self.reasons)} of the job's parts failed; the others are stored.")

    def write_links(self, output: Path, targets: Mapping[str, Path]) -> None:
        """Links and not the files, since Snakemake deletes a job's output when it starts or fails."""
        self.fail_unless_leaving_out()
        with replacing(output) as scratch:
            scratch.mkdir()
            for name, target in targets.items():
                (link := scratch / name).parent.mkdir(exist_ok=True)
                link.symlink_to(os.path.relpath(target.resolve(), link.parent.resolve()))
            if self.left_out:
                write_record(scratch / LEFT_OUT, {"checkpoints": sorted(self.left_out)})


@contextmanager
def noting_failures(spec: Path, outcome: Outcome) -> Iterator[None]:
    """For the summary at the end of the run, which outlasts thousands of lines from other jobs."""
    notes = failure_notes(spec)
    outcome.killed_at = (read_record(notes) or {}).get("working_on")
    notes.unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        if not outcome.reasons or isinstance(error, MachineError):
            outcome.reasons.append(_reason(error))
        raise
    finally:
        notes.unlink(missing_ok=True)
        if outcome.reasons and spec.exists():
            try:
                write_record(notes, {"reasons": outcome.reasons})
            except (OSError, MachineError):
                log.warning("Could not write %s.", notes)
