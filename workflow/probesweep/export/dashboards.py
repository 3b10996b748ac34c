"""`probesweep export`, and calling it at the end of a run. Planning imports this module, so it loads nothing heavy."""

import logging
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from probesweep.assets import PACKAGE
from probesweep.errors import ProbesweepError
from probesweep.resolve.paths import expand
from probesweep.store.layout import slug
from probesweep.study.study import ExportOptions

log = logging.getLogger(__name__)

LONGEST_EXPORT_SECONDS = 600


def _missing_package(dashboard: str) -> str | None:
    """A dashboard's key under `export` is also the name of its package, and of the extra that installs it."""
    if find_spec(dashboard):
        return None
    return f"`export: {dashboard}` needs a package that is not installed: pip install 'probesweep[{dashboard}]'"


def missing_package_warnings(options: ExportOptions) -> list[str]:
    return list(filter(None, map(_missing_package, options.destinations)))


def export_results(folder: Path) -> bool:
    """Write to the dashboards that the folder's study names. Returns whether they all got their curves."""
    from probesweep.export.curves import curves_by_model
    from probesweep.results.folder import ResultsFolder

    results = ResultsFolder(folder)
    study = results.provenance["name"]
    destinations = ExportOptions.model_validate(results.provenance["study"].get("export", {})).destinations
    if not destinations:
        raise ProbesweepError(f"The study behind {folder} has no `export`. Add that key, and run the study.")
    if results.partial:
        raise ProbesweepError(f"{folder} holds partial results, which are not exported.")
    curves = curves_by_model(results)
    if not curves:
        log.warning("There is nothing to export, since no checkpoint of the study has a step.")

    def export_to(dashboard: str, destination: str) -> None:
        if problem := _missing_package(dashboard):
            raise ProbesweepError(problem)
        for model in curves:
            if dashboard == "tensorboard":
                from probesweep.export.to_tensorboard import write_curves

                write_curves(curves[model], expand(destination) / slug(study) / slug(model))
            else:
                from probesweep.export.to_wandb import send_curves

                send_curves(curves[model], destination, study, model, folder / "export")

    succeeded = True
    for dashboard, destination in destinations.items():
        try:
            export_to(dashboard, destination)
        except Exception as error:
            log.warning("The export to %s failed: %s", dashboard, error)
            succeeded = False
    return succeeded


def export_after_a_run(results: Path) -> list[str]:
    """Returns the lines to show. In a process of its own, a dashboard that hangs or crashes cannot harm the run."""
    command = [sys.executable, "-P", str(PACKAGE / "__main__.py"), "export", str(results)]
    retry = f"The results are not affected. To try again: probesweep export {results}"
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=LONGEST_EXPORT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return [f"Warning: the export was given up after {LONGEST_EXPORT_SECONDS} seconds.", retry]
    lines = done.stderr.strip().splitlines()
    if done.returncode:
        return [*lines, retry]
    # W&B has remarks of its own on every run.
    return [line for line in lines if line.startswith("WARNING: ")]
