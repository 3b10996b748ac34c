"""Which Snakemake processes are running studies in this working folder, and which were killed."""

import os
import socket
from pathlib import Path
from typing import Any

import psutil

from probesweep.formats import read_record, write_record

FOLDER = Path(".snakemake/probesweep/controllers")


def _own() -> Path:
    return FOLDER / f"{socket.gethostname()}.{os.getpid()}.json"


def announce(store: Path, needs: dict[str, Any]) -> None:
    """Record that this process runs a study, so that `probesweep clean` spares what it needs."""
    # This process holds Snakemake's lock, so any other process that ran this study has ended, on whatever host.
    for path in FOLDER.glob("*.json"):
        if (record := read_record(path)) and record["needs"]["user"] == needs["user"]:
            path.unlink(missing_ok=True)
    process = {"host": socket.gethostname(), "pid": os.getpid(), "started": psutil.Process().create_time()}
    write_record(_own(), process | {"store": str(store.resolve()), "needs": needs})


def withdraw() -> None:
    _own().unlink(missing_ok=True)


def _may_be_alive(record: dict[str, Any]) -> bool:
    if record["host"] != socket.gethostname():
        return True
    try:
        process = psutil.Process(record["pid"])
        return bool(process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - record["started"]) < 5)
    except psutil.NoSuchProcess:
        return False


def running() -> list[dict[str, Any]]:
    return [record for record in map(read_record, FOLDER.glob("*.json")) if record and _may_be_alive(record)]


def forget_if_all_were_killed() -> bool:
    """Whether there are records, and all of processes that were killed. Their Snakemake locks are then stale."""
    paths = [] if running() else list(FOLDER.glob("*.json"))
    for path in paths:
        path.unlink(missing_ok=True)
    return bool(paths)
