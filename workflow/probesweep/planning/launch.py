"""One run of a study: writing its jobs' files, and keeping results/ from showing anything stale meanwhile."""

import os
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from probesweep.atomic import remove
from probesweep.errors import ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.planning import controllers
from probesweep.planning.estimate import describe
from probesweep.planning.plan import Plan
from probesweep.report.figure_index import INDEX_NAME, figures_are_whole
from probesweep.results.file_names import RESULT_FILES, TABLES
from probesweep.store.cleaning import needs, record_path
from probesweep.store.graph import ENDED, OUTPUTS
from probesweep.store.jobs import failure_notes
from probesweep.store.parquet import is_intact
from probesweep.store.tasks import find_rows, write_rows

REASONS_SHOWN = 10


class Launch:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.resolved, self.store = plan, plan.resolved, plan.store
        self.results, self.folder = self.resolved.results, self.store.runs / plan.run
        # The tables' input. Snakemake remakes them whenever its content is new.
        if not self.results_are_current or not Path(plan.graph.study).exists():
            self.resolved.save(Path(plan.graph.study), written=str(time.time_ns()))

    @cached_property
    def results_are_current(self) -> bool:
        results = self.results
        report, figures = results / "report.html", results / "figures"
        return (
            not self.plan.jobs
            and (read_record(results / "provenance.json") or {}).get("digest") == self.resolved.digest
            and all(is_intact(results / f"{table}.parquet") for table in TABLES)
            and (not (figures / INDEX_NAME).exists() or figures_are_whole(figures))
            and (not report.exists() or report.read_bytes().rstrip().endswith(b"</html>"))
        )

    @property
    def summary(self) -> str:
        return describe(self.plan)

    def _set_results_aside(self) -> None:
        if stale := [self.results / name for name in RESULT_FILES if (self.results / name).exists()]:
            previous = self.results / "previous"
            previous.mkdir(exist_ok=True)
            for name in RESULT_FILES:
                remove(previous / name)
            for path in stale:
                path.replace(previous / path.name)

    def _sweep(self) -> None:
        """Delete what earlier runs left and this one does not need. Their jobs' files stay, for their logs' sake."""
        lacks, graph = self.plan.survey.lacks, self.plan.graph
        needed = {probing.wanted.folder for lack in lacks for probing in lack.probings}
        needed |= {o.key for a in lacks if a.needs_weights and a.checkpoint for o in a.checkpoint.encoder.origins}
        for path in self.store.transient.glob("*"):
            if path.name not in needed:
                remove(path)
        for path in self.store.runs.glob("*/" + OUTPUTS["probe"].format(name="**/*")):
            if str(path.relative_to(self.store.runs)) not in graph.jobs:
                remove(path)

    def write_jobs(self) -> None:
        """From here on, no edit of the study or of a task's file reaches a job."""
        for task in self.resolved.tasks:
            if task.rows and not find_rows(self.store.task(task.fingerprint)):
                write_rows(self.store.task(task.fingerprint), task.rows)
        for job in self.plan.jobs:
            spec = self.plan.specs[job.key]()
            spec.save(self.store.runs / job.spec)
            job.holds = spec.holds() if job.rule != "download" else {}

    def begin(self) -> str:
        """Prepare a real run, and say what it will cost."""
        summary, needed = self.summary, needs(self.resolved)
        controllers.announce(self.store.root, needed)
        try:
            write_record(record_path(self.store), needed)
            self._sweep()
            self.write_jobs()
        except OSError as error:
            # A store that holds every cell may be read-only.
            if self.plan.jobs:
                controllers.withdraw()
                raise ProbesweepError(f"There is work to do, but the store cannot be written: {error}") from error
        self.plan.graph.save(self.plan.graph_file)
        if not self.results_are_current:
            self._set_results_aside()
        return summary

    def _end(self) -> None:
        controllers.withdraw()
        if os.access(self.store.runs, os.W_OK):
            self.plan.graph.save(self.store.runs / ENDED)

    def succeed(self) -> str:
        self._end()
        remove(self.plan.graph_file)
        # A run may stop early on purpose, as with `--until extract`.
        if (self.results / "provenance.json").exists():
            remove(self.store.transient)
        if not (self.results / "report.html").exists():
            return "\n".join([*self._failures(), f"Done. Results are in {self.results}/."])
        for name in RESULT_FILES:
            remove(self.results / "partial" / name)
        results = self.results
        return f"Scores:  {results}/scores.parquet\nFigures: {results}/figures/\nReport:  {results}/report.html"

    def _failures(self) -> list[str]:
        notes = sorted(self.folder.glob(str(failure_notes(Path("jobs/**/*.json")))))
        notes += filter(Path.exists, [failure_notes(Path(self.plan.graph.study))])
        reasons = list(dict.fromkeys(line for path in notes for line in (read_record(path) or {}).get("reasons", ())))
        more = [f"... and {len(reasons) - REASONS_SHOWN} more."] if len(reasons) > REASONS_SHOWN else []
        return [*(f"Failed: {reason}" for reason in reasons[:REASONS_SHOWN]), *more]

    def fail(self) -> str:
        with suppress(Exception):  # a full disk must not hide its own message
            self._end()
        advice = (
            f"The run is incomplete; logs are in {self.results}/logs/. Finished work is kept: run the same command "
            "to go on, or `probesweep partial STUDY.yaml` for tables and figures of what there is."
        )
        return "\n".join([*self._failures(), advice])
