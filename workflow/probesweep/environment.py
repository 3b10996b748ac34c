"""The software and hardware that a job ran on, for the provenance."""

import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from probesweep import __version__


def package_versions(names: Iterable[str]) -> dict[str, str]:
    versions = {"probesweep": __version__, "python": platform.python_version()}
    for name in names:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
