"""Adjustments around Snakemake's Slurm plugins, which have no settings for them. See the scripts in wrappers/."""

import os
import re
import shutil
from pathlib import Path

WRAPPERS = Path(__file__).with_name("wrappers")
GPU_GRES = re.compile(r"(gpu(?::[^:]+)??)(?::(\d+))?")


def use_wrappers() -> None:
    """Call it before the plugin starts, both in the Snakemake that submits jobs and in the one that a job runs."""
    folders = [folder for folder in os.environ.get("PATH", "").split(os.pathsep) if folder != str(WRAPPERS)]
    if not shutil.which("srun", path=os.pathsep.join(folders)):
        return
    os.environ["PROBESWEEP_PATH"] = os.pathsep.join(folders)
    os.environ["PATH"] = os.pathsep.join([str(WRAPPERS), *folders])
    if "SLURM_CONF" in os.environ:
        os.environ["PROBESWEEP_SLURM_CONF"] = os.environ["SLURM_CONF"]


def restore_slurm_conf() -> None:
    """The plugin removes every SLURM_ variable when Snakemake itself runs as a Slurm job."""
    if "PROBESWEEP_SLURM_CONF" in os.environ:
        os.environ["SLURM_CONF"] = os.environ["PROBESWEEP_SLURM_CONF"]


def at_least(gpus: int, request: int | str | None) -> int | str | None:
    """A profile's request for GPUs, such as 1 or "gpu:a100:1", with its number raised to `gpus`."""
    if not request:
        return request
    if isinstance(request, int) or request.isdecimal():
        return gpus if int(request) < gpus else request
    gres = GPU_GRES.fullmatch(request)
    return f"{gres[1]}:{gpus}" if gres and int(gres[2] or 1) < gpus else request
