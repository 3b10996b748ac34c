"""One run of a study: writing its jobs' files, setting stale results aside, and tidying up afterwards."""

import os
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path

from probesweep.atomic import remove
from probesweep.errors import ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.report.figure_index import INDEX_NAME, figures_are_whole
from probesweep.results.file_names import remove_results, result_files
from probesweep.schedule import controllers
from probesweep.schedule.cleaning import needs_of, record_path
from probesweep.schedule.plan import STATE, Plan
from probesweep.store.job_files import JobFile, LayersByKey, relative_to_store, write_cell_list
from probesweep.store.parquet import is_intact
from probesweep.store.task_rows import find_rows, write_rows

# `probesweep watch` sets it. The last report then stays in its place until the new one replaces it.
KEEP_REPORT_VARIABLE = "PROBESWEEP_KEEP_REPORT"


class Launch:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.graph = plan.graph
        self.resolved = plan.resolved
        self.store = plan.store
        self.results = plan.resolved.results
        self.run_folder = self.store.runs / self.graph.run
        self.graph_file = STATE / "graphs" / f"{self.store.study_id}.{self.graph.run}.json"
        self._results_match_study = self._check_results()
        self._has_nothing_to_do = self._results_match_study and not plan.graph.jobs

    def write_table_inputs(self) -> None:
        """Snakemake needs these files before it plans. It remakes the tables whenever the study's file is new."""
        if not self._results_match_study or not Path(self.graph.study).exists():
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
            and (not report.exists() or self._is_whole_and_current(report.read_bytes()))
        )

    def _is_whole_and_current(self, report: bytes) -> bool:
        """The page of an earlier round stays in place under `probesweep watch`, even if the new one fails."""
        return report.rstrip().endswith(b"</html>") and self.resolved.digest.encode() in report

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
        if self.graph.jobs:
            # The digest does not say where a checkpoint's files are now, but `tables` must know which are gone.
            self.resolved.save(Path(self.graph.study))
        if not self._has_nothing_to_do:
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
        for update in self.resolved.history_updates:
            update.save()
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
            keys = set(work)
            for parts in chain.from_iterable(readers.values()):
                keys.update(parts)
            forced = sorted(keys & self.plan.missing.forced)
            JobFile(os.path.relpath(study, path.parent), work, forced, readers).save(path)

    def _readers_of_temporary_files(self) -> dict[str, dict[str, LayersByKey]]:
        """For each temporary file, by its path in the store: the jobs that read it, and what they compute from it."""
        paths_by_key = {}
        for product in self.plan.missing.needed:
            paths = product.temporary_paths(self.store)
            paths_by_key[product.key] = [os.path.relpath(path, self.store.root) for path in paths]
        readers: dict[str, dict[str, LayersByKey]] = defaultdict(lambda: defaultdict(dict))
        for job_key, products in self.plan.work.items():
            for product in products:
                for needed in product.inputs:
                    for path in paths_by_key[needed.key]:
                        readers[path][job_key][product.key] = list(product.layers)
        return readers

    def _other_readers(self) -> dict[str, dict[str, list[LayersByKey]]]:
        """The `other_readers` of each job's file. Of the jobs that share a temporary file, the last one deletes it."""
        other_readers: dict[str, dict[str, list[LayersByKey]]] = defaultdict(dict)
        for path, parts_by_job in self._readers_of_temporary_files().items():
            for job_key in parts_by_job:
                others = [parts for other_key, parts in parts_by_job.items() if other_key != job_key]
                if others:
                    other_readers[job_key][path] = others
        return other_readers

    def _set_results_aside(self) -> None:
        stale = result_files(self.results)
        if os.environ.get(KEEP_REPORT_VARIABLE) and "report.html" in stale:
            stale.remove("report.html")
        if not stale:
            return
        previous = self.results / "previous"
        remove_results(previous)
        for name in stale:
            (previous / name).parent.mkdir(parents=True, exist_ok=True)
            (self.results / name).replace(previous / name)

    def tidy_up(self) -> None:
        """After a run that succeeded, delete what only an unfinished run needs."""
        remove(self.graph_file)
        # A run may stop early on purpose, as with `--until extract`.
        if not (self.results / "provenance.json").exists():
            return
        remove(self.store.transient)
        if not self._has_nothing_to_do:
            cell_list = Path(self.graph.cell_list)
            for earlier in set(cell_list.parent.glob("*.json")) - {cell_list}:
                remove(earlier)
        if (self.results / "report.html").exists():
            remove_results(self.results / "partial")
