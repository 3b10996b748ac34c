"""Which GPUs this process may use, and reserving some for a job. It needs no torch, and runs before CUDA starts."""

import fcntl
import logging
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from probesweep.errors import MachineError

log = logging.getLogger(__name__)

DEVICE_VARIABLE = "PROBESWEEP_DEVICE"
VISIBLE_VARIABLE = "CUDA_VISIBLE_DEVICES"
POLL_SECONDS = 1


def visible_gpus() -> dict[str, str]:
    """From each GPU's name in CUDA_VISIBLE_DEVICES to its UUID. Empty if models are to run on the CPU."""
    if os.environ.get(DEVICE_VARIABLE) == "cpu" or not shutil.which("nvidia-smi"):
        return {}
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    installed = dict(re.findall(r"^GPU (\d+): .*\(UUID: (\S+)\)", listing, re.MULTILINE))
    if not installed or VISIBLE_VARIABLE not in os.environ:
        return installed
    visible = {}
    for entry in os.environ[VISIBLE_VARIABLE].split(","):
        name = entry.strip()
        # CUDA ignores the list from its first invalid entry on.
        if name not in installed and not name.startswith(("GPU-", "MIG-")):
            break
        visible[name] = installed.get(name, name)
    return visible


def require_gpus(needed: int, visible: int) -> None:
    if 0 < visible < needed:
        raise MachineError(
            f"A model has `gpus: {needed}`, but only {visible} can be used here. Lower `gpus`, and set `max_memory` "
            "if the model then does not fit. Under Slurm, the profile must ask for GPUs with `gpu` or `gres`."
        )


def _lock_free_gpus(gpus: dict[str, str], count: int, locks: ExitStack) -> list[str]:
    """The system releases a lock when its process ends, however it ends. A user's studies all share these locks."""
    folder = Path(tempfile.gettempdir(), f"probesweep-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    locked: list[str] = []
    for name, uuid in gpus.items():
        if len(locked) == count:
            break
        file = locks.enter_context((folder / uuid.replace("/", "-")).open("a"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        locked.append(name)
    return locked


@contextmanager
def own_gpus(count: int) -> Iterator[None]:
    """Wait until `count` GPUs are free of other probesweep jobs, and hide the rest from this process."""
    gpus = visible_gpus() if count else {}
    require_gpus(count, len(gpus))
    # Slurm has chosen already. It may share a GPU on purpose, and waiting would use up the job's time.
    if not gpus or ("SLURM_JOB_ID" in os.environ and len(gpus) == count):
        yield
        return
    with ExitStack() as locks:
        has_waited = False
        while len(names := _lock_free_gpus(gpus, count, locks)) < count:
            # Two jobs that each kept a part of their GPUs could wait for each other for ever.
            locks.close()
            if not has_waited:
                log.warning("Waiting for %d GPU(s), which other probesweep jobs of yours are using.", count)
                has_waited = True
            time.sleep(POLL_SECONDS)
        os.environ[VISIBLE_VARIABLE] = ",".join(names)
        log.info("Using GPU %s.", ", ".join(names))
        yield
