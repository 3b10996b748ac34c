"""One run of a study: writing its jobs' files, keeping stale results out of sight, and the last words on screen."""

import os
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path

from probesweep.atomic import remove
from probesweep.errors import ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.report.figure_index import INDEX_NAME, figures_are_whole
from probesweep.results.file_names import FINDINGS_FILE, remove_results, result_files
from probesweep.schedule import controllers
from probesweep.schedule.cleaning import needs_of, record_path
from probesweep.schedule.plan import STATE, Plan
from probesweep.store.job_files import JobFile, Parts, failure_notes, relative_to_store, write_cell_list
from probesweep.store.parquet import is_intact
from probesweep.store.task_rows import find_rows, write_rows

FAILURES_SHOWN = 10
WARNINGS_SHOWN = 5
FINDINGS_SHOWN = 5


class Launch:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.graph = plan.graph
        self.resolved = plan.resolved
        self.store = plan.store
        self.results = plan.resolved.results
        self.run_folder = self.store.runs / self.graph.run
        self.graph_file = STATE / "graphs" / f"{self.store.study_id}.{self.graph.run}.json"
        self.results_are_whole = self._check_results()
        self.results_are_current = self.results_are_whole and not plan.graph.jobs

    def write_table_inputs(self) -> None:
        """Snakemake needs these files before it plans. It remakes the tables whenever the study's file is new."""
        if not self.results_are_whole or not Path(self.graph.study).exists():
            self.resolved.save(Path(self.graph.study), written=str(time.time_ns()))
        # `begin` fills it in, which a dry run never reaches.
        if not Path(self.graph.cell_list).exists():
            write_record(Path(self.graph.cell_list), {})

    def _check_results(self) -> bool:
        """Whether the results folder is of this study as it is now, and nothing in it is damaged."""
        provenance = read_record(self.results / "provenance.json") or {}
        tables = [self.results / name for name in self.graph.table_files if name.endswith(".parquet")]
        figures = self.results / "figures"
        report = self.results / "report.html"
        return (
            provenance.get("digest") == self.resolved.digest
            and all(map(is_intact, tables))
            and (not (figures / INDEX_NAME).exists() or figures_are_whole(figures))
            and (not report.exists() or report.read_bytes().rstrip().endswith(b"</html>"))
        )

    def begin(self) -> None:
        """Prepare a real run. Snakemake holds its lock by now."""
        needs = needs_of(self.resolved)
        controllers.announce(self.store.root, needs)
        try:
            write_record(record_path(self.store), needs)
            self._delete_unneeded_temporary_files()
            self.write_job_files()
        except OSError as error:
            # A store that holds every result may be read-only.
            if self.graph.jobs:
                controllers.withdraw()
                raise ProbesweepError(f"There is work to do, but the store cannot be written: {error}") from error
        stored = relative_to_store(self.plan.missing.stored, self.store.root)
        write_cell_list(Path(self.graph.cell_list), stored, self.graph.table_inputs)
        write_record(self.graph_file, {"probesweep_graph": self.graph.to_record()})
        if not self.results_are_current:
            self._set_results_aside()

    def _delete_unneeded_temporary_files(self) -> None:
        needed = set()
        for product in self.plan.missing.needed:
            for path in product.temporary_paths(self.store):
                needed |= {path, path.parent}
        for path in self.store.transient.glob("*"):
            if path not in needed:
                remove(path)

    def write_job_files(self) -> None:
        """From here on, no edit of the study or of a task's file reaches a job."""
        for task in self.resolved.tasks:
            if task.rows and not find_rows(self.store.task(task.fingerprint)):
                write_rows(self.store.task(task.fingerprint), task.rows)
        if not self.graph.jobs:
            return
        study = self.run_folder / "study.json"
        self.resolved.save(study)
        other_readers = self._other_readers()
        for job in self.plan.jobs:
            path = Path(self.graph.job_file(job))
            work = {product.key: list(product.layers) for product in self.plan.work[job.key]}
            readers = other_readers[job.key]
            keys = set(work).union(*chain.from_iterable(readers.values()))
            forced = sorted(keys & self.plan.missing.forced)
            JobFile(os.path.relpath(study, path.parent), work, forced, readers).save(path)

    def _other_readers(self) -> dict[str, dict[str, list[Parts]]]:
        """For each job and each temporary file that it shares with other jobs: what those compute from it."""
        temporary = {}
        for product in self.plan.missing.needed:
            temporary[product.key] = [os.path.relpath(p, self.store.root) for p in product.temporary_paths(self.store)]
        readers: dict[str, dict[str, Parts]] = defaultdict(lambda: defaultdict(dict))
        for job, products in self.plan.work.items():
            for product in products:
                for needed in product.inputs:
                    for path in temporary[needed.key]:
                        readers[path][job][product.key] = list(product.layers)
        others: dict[str, dict[str, list[Parts]]] = defaultdict(dict)
        for path, by_job in readers.items():
            for job in by_job if len(by_job) > 1 else ():
                others[job][path] = [parts for other, parts in by_job.items() if other != job]
        return others

    def _set_results_aside(self) -> None:
        stale = result_files(self.results)
        if not stale:
            return
        previous = self.results / "previous"
        remove_results(previous)
        for name in stale:
            (previous / name).parent.mkdir(parents=True, exist_ok=True)
            (self.results / name).replace(previous / name)

    def succeed(self) -> str:
        """Tidy up, and give the text that ends the run."""
        controllers.withdraw()
        remove(self.graph_file)
        # A run may stop early on purpose, as with `--until extract`.
        provenance = read_record(self.results / "provenance.json")
        if provenance:
            remove(self.store.transient)
        if provenance and not self.results_are_current:
            cell_list = Path(self.graph.cell_list)
            for earlier in set(cell_list.parent.glob("*.json")) - {cell_list}:
                remove(earlier)
        # The warnings that planning found were shown at the start.
        warnings = [text for text in (provenance or {}).get("warnings", ()) if text not in self.resolved.warnings]
        lines = self._failures() + _first(WARNINGS_SHOWN, "Warning: ", warnings)
        if not (self.results / "report.html").exists():
            return "\n".join([*lines, f"Done. Results are in {self.results}/."])

        remove_results(self.results / "partial")
        if (self.results / FINDINGS_FILE).exists():
            findings = (self.results / FINDINGS_FILE).read_text("utf-8").splitlines()
            lines += ["Findings:", *_first(FINDINGS_SHOWN, "  ", findings)]
        return "\n".join([*lines, f"Report: {self.results}/report.html (the tables and figures are beside it)"])

    def fail(self) -> str:
        """Give the text that ends a failed run."""
        controllers.withdraw()
        advice = (
            f"The run is incomplete; logs are in {self.results}/logs/. Finished work is kept: run the same command "
            "to go on, or `probesweep partial STUDY.yaml` for tables and figures of what there is."
        )
        return "\n".join([*self._failures(), advice])

    def _failures(self) -> list[str]:
        reasons = []
        for job_file in [*map(self.graph.job_file, self.plan.jobs), self.graph.study]:
            reasons += (read_record(failure_notes(Path(job_file))) or {}).get("reasons", ())
        return _first(FAILURES_SHOWN, "Failed: ", list(dict.fromkeys(reasons)))


def _first(count: int, prefix: str, texts: list[str]) -> list[str]:
    lines = [prefix + text for text in texts[:count]]
    if len(texts) > count:
        lines.append(f"{prefix}... and {len(texts) - count} more.")
    return lines
