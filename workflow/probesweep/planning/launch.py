"""One run of a study: freezing its plan, and keeping results/ from showing anything stale meanwhile."""

import os
import secrets
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from probesweep.atomic import remove, write_text
from probesweep.errors import ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.planning.estimate import describe
from probesweep.planning.plan import Plan
from probesweep.planning.resolve import plan_study
from probesweep.report.figure_index import figures_are_whole
from probesweep.results.file_names import COMPARISON_FILES, RESULT_FILES, TABLES
from probesweep.store.cells import is_whole_parquet
from probesweep.store.layout import slug
from probesweep.store.registry import register
from probesweep.store.tasks import find_rows, write_rows

STATE = Path(".snakemake/probesweep")
DEFAULT_STUDY = Path("config.yaml")
POINTER_KEY = "probesweep_launch"


def _controller_is_dead(folder: Path) -> bool:
    record = read_record(folder / "controller.json")
    if record is None or record["host"] != socket.gethostname():
        return False
    try:
        process = psutil.Process(record["pid"])
        return bool(process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - record["started"]) > 5)
    except psutil.NoSuchProcess:
        return True


@dataclass(frozen=True)
class Launch:
    plan: Plan
    folder: Path

    @classmethod
    def new(cls, study_files: Sequence[str | Path], overrides: Mapping[str, Any]) -> "Launch":
        if len(study_files) > 1:
            raise ProbesweepError("A study is one file: give --configfile once.")
        plan = plan_study(Path(os.path.relpath(study_files[0])) if study_files else DEFAULT_STUDY, overrides)
        launch = cls(plan, STATE / "launches" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
        if not launch.results_are_current() or not launch.trigger.exists():
            write_text(launch.trigger, launch.folder.name)
        return launch

    @classmethod
    def resume(cls, folder: str) -> "Launch":
        """The launch as a cluster job sees it, whatever has become of the study file."""
        return cls(Plan.thaw(Path(folder, "plan.json")), Path(folder))

    @staticmethod
    def all_controllers_died() -> bool:
        """Whether earlier runs here were killed, and none can still be running."""
        folders = [path.parent for path in STATE.glob("launches/*/controller.json")]
        return bool(folders) and all(map(_controller_is_dead, folders))

    @staticmethod
    def running_plans() -> list[Plan]:
        """Of the runs in this working folder that may still be going."""
        folders = [path.parent for path in STATE.glob("launches/*/controller.json")]
        return [
            Plan.thaw(f / "plan.json") for f in folders if not _controller_is_dead(f) and (f / "plan.json").exists()
        ]

    @property
    def frozen(self) -> Path:
        return self.folder / "plan.json"

    @property
    def pointer(self) -> Path:
        """The config file that cluster jobs get in place of the study."""
        return self.folder / "config.json"

    @property
    def trigger(self) -> Path:
        """An input of the tables, rewritten whenever they are out of date."""
        return STATE / "triggers" / f"{slug(self.plan.study.name)}.{self.plan.digest()}"

    def receipt(self, job: str) -> Path:
        """A job's output for Snakemake, which deletes outputs on failure and so must never own a stored file."""
        return self.folder / f"{job}.done"

    def results_are_current(self) -> bool:
        results = self.plan.results
        provenance = read_record(results / "provenance.json") or {}
        report, figures = results / "report.html", results / "figures"
        compares = any(not probe.makes_code for probe in self.plan.study.probes)
        return (
            not self.plan.jobs
            and provenance.get("digest") == self.plan.digest()
            and all(is_whole_parquet(results / f"{table}.parquet") for table in TABLES)
            and (not compares or all((results / name).exists() for name in COMPARISON_FILES))
            and (not figures.exists() or figures_are_whole(figures))
            and (not report.exists() or report.read_bytes().rstrip().endswith(b"</html>"))
        )

    def _set_results_aside(self) -> None:
        results = self.plan.results
        if stale := [results / name for name in RESULT_FILES if (results / name).exists()]:
            previous = results / "previous"
            previous.mkdir(exist_ok=True)
            for name in RESULT_FILES:
                remove(previous / name)
            for path in stale:
                path.replace(previous / path.name)

    def begin(self) -> str:
        """Prepare a real run, and say what it will cost."""
        plan = self.plan
        for old in STATE.glob("launches/*/controller.json"):
            if _controller_is_dead(old.parent):
                old.unlink()
        controller = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": psutil.Process().create_time(),
        }
        write_record(self.folder / "controller.json", controller)
        for task in plan.tasks:
            if task.rows and not find_rows(plan.store.task(task.fingerprint)):
                write_rows(plan.store.task(task.fingerprint), task.rows)
        plan.freeze(self.frozen)
        write_record(self.pointer, {POINTER_KEY: str(self.folder)})
        register(plan)
        if not self.results_are_current():
            self._set_results_aside()
        return describe(plan)

    def succeed(self) -> str:
        remove(self.folder)
        results = self.plan.results
        if not (results / "report.html").exists():
            return f"Done. Results are in {results}/."
        for name in RESULT_FILES:
            remove(results / "partial" / name)
        return f"Scores:  {results}/scores.parquet\nFigures: {results}/figures/\nReport:  {results}/report.html"

    def fail(self) -> str:
        """The frozen plan stays, so that a failed job's command can be run again by hand."""
        remove(self.folder / "controller.json")
        failures = [path for path in sorted(self.folder.rglob("*.error")) if not path.with_suffix(".done").exists()]
        reasons = list(dict.fromkeys(path.read_text("utf-8") for path in failures))
        shown = [*reasons[:10], *([f"... and {len(reasons) - 10} more."] if len(reasons) > 10 else [])]
        return "\n".join(
            [
                *(f"Failed: {reason}" for reason in shown),
                f"The run is incomplete; logs are in {self.plan.results}/logs/. Finished work is kept: run the same "
                "command to go on, or `probesweep partial STUDY.yaml` for tables and figures of what there is.",
            ]
        )
