"""Running one job of a frozen plan."""

import atexit
import gc
import importlib
import os
import platform
from contextlib import suppress
from pathlib import Path

from probesweep.assets import PACKAGE
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.planning.plan import Plan

RESULT_STAGES = ("tables", "figures", "report")


def _compiler_cache(plan: Plan) -> Path:
    """A folder for each kind of processor and version of the kernel: Numba's own index can mix them up."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    features = next((line for line in lines if line.startswith(("flags", "Features"))), platform.machine())
    sources = [file_sha256(PACKAGE / "probes" / name) for name in ("kernel.py", "simd.py")]
    return plan.store.cache / "numba" / fingerprint(features, sources)


def _prepare_environment(rule: str, plan: Plan) -> None:
    """Before any numerical library is imported."""
    # Collecting garbage during the imports and again at exit is a large part of a job's fixed cost.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    if rule == "probe":
        os.environ.setdefault("NUMBA_CACHE_DIR", str(_compiler_cache(plan)))
    if rule in ("extract", "train"):
        os.environ["HF_HUB_OFFLINE"] = "1"
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        os.environ["HF_MODULES_CACHE"] = str(plan.store.cache / "modules")


def run_job(frozen: Path, name: str, threads: int) -> None:
    plan = Plan.thaw(frozen)
    rule = name.partition("/")[0]
    _prepare_environment(rule, plan)
    try:
        if name in RESULT_STAGES:
            from probesweep.commands.results import STAGES

            STAGES[name](plan, plan.results)
        else:
            job = plan.job(name)
            importlib.import_module(f"probesweep.commands.{rule}").run(plan, job, threads)
    except Exception as error:
        # For the summary at the end of the run, which outlasts thousands of lines from other jobs.
        with suppress(OSError):
            note = frozen.parent / f"{name}.error"
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(f"{name}: {error if isinstance(error, ProbesweepError) else repr(error)}", "utf-8")
        raise
