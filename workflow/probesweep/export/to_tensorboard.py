"""Writing a model's curves for TensorBoard.

TensorBoard takes a step that comes late for a restart, and drops the later ones. So nothing is ever appended: one event
file holds all the curves in order, and is replaced when they change.
"""

import logging
import tempfile
import time
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from probesweep.atomic import UNFINISHED
from probesweep.export.curves import Curves, by_step
from probesweep.fingerprint import fingerprint

log = logging.getLogger(__name__)

MARK = "probesweep"  # in the names of our event files; any others in the folder are left alone
# A TensorBoard that is running can get stuck on a file that is deleted. So an old file is emptied, and deleted later.
EMPTY_FILE_SECONDS = 3600


def _loses_points(path: Path, curves: Curves) -> bool:
    for event in EventFileLoader(str(path)).Load():
        if any(event.step not in curves.get(value.tag, {}) for value in event.summary.value):
            return True
    return False


def write_curves(curves: Curves, folder: Path) -> None:
    content = fingerprint(curves)
    earlier = list(folder.glob(f"events.out.tfevents.*.{MARK}.*"))
    if [path.suffix for path in earlier if path.stat().st_size] == [f".{content}"]:
        return
    if any(_loses_points(path, curves) for path in earlier):
        log.warning(
            "Points have been removed from %s. A TensorBoard that is running shows them until restarted.", folder
        )
    folder.mkdir(parents=True, exist_ok=True)
    now = time.time()
    with tempfile.TemporaryDirectory() as scratch:
        writer = EventFileWriter(scratch)
        # Without this, TensorBoard's Python loader would show the points of the earlier file as well.
        writer.add_event(Event(wall_time=now, step=0, session_log=SessionLog(status=SessionLog.START)))
        for step, values in by_step(curves).items():
            summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in values.items()])
            writer.add_event(Event(wall_time=now, step=step, summary=summary))
        writer.close()
        (written,) = Path(scratch).iterdir()
        # TensorBoard reads files in the order of their names, and only those with "tfevents" in them.
        copy = folder / f"{UNFINISHED}{content}"
        copy.write_bytes(written.read_bytes())
        copy.replace(folder / f"events.out.tfevents.{now:.6f}.{MARK}.{content}")
    for path in earlier:
        if path.stat().st_size:
            path.write_bytes(b"")
        elif now - path.stat().st_mtime > EMPTY_FILE_SECONDS:
            path.unlink()
