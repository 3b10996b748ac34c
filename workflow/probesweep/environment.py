"""The software and hardware that a job ran on, for the provenance."""

import os
import platform
import time
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from probesweep.version import __version__

IMPORTED = time.monotonic()


def package_versions(names: Iterable[str]) -> dict[str, str]:
    versions = {"probesweep": __version__, "python": platform.python_version()}
    for name in names:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def process_seconds() -> float:
    """Since this process started, so with Python's own start-up and the imports."""
    if (status := Path("/proc/self/stat")).exists():
        ticks = int(status.read_text().rpartition(")")[2].split()[19])
        return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.monotonic() - IMPORTED


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
