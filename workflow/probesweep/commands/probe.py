"""`probesweep probe`: score layers of a batch of checkpoints, a thread to a cell, and gather the scores."""

import logging
import os
import platform
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from probesweep.analyses.analysis import Analysis
from probesweep.analyses.kinds import ANALYSES
from probesweep.assets import PACKAGE
from probesweep.commands.job import Outcome
from probesweep.environment import package_versions, processor
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.probes.measure import Measure
from probesweep.probes.source import Source
from probesweep.store.cells import CellFolder, write_cells
from probesweep.store.embeddings import Embeddings
from probesweep.store.gathered import write_gathered
from probesweep.store.jobs import Cells, ProbeJob
from probesweep.store.tasks import read_rows

log = logging.getLogger(__name__)


def _compiler_cache(job: ProbeJob) -> Path:
    """A folder for each kind of processor and version of the kernel: Numba's own index can mix them up."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    features = next((line for line in lines if line.startswith(("flags", "Features"))), platform.machine())
    sources = [file_sha256(path) for path in sorted(PACKAGE.glob("probes/**/*.py"))]
    return job.store.cache / "numba" / fingerprint(features, sources)


@dataclass(frozen=True)
class _Started:
    cells: Cells
    record: dict[str, Any]
    results: dict[str, dict[int, Future[Any]]]  # by measure and layer


class _Scorer:
    def __init__(self, job: ProbeJob, inputs: Sequence[Path], pool: ThreadPoolExecutor) -> None:
        self.job, self.pool = job, pool
        measures: list[Measure | Analysis] = [*job.measures, *ANALYSES.values()]
        self.measures = {measure.fingerprint: measure for measure in measures}
        files = [file for path in inputs for file in (path.rglob("*.safetensors") if path.is_dir() else [path])]
        self.vectors = {f"{file.parent.name}/{file.name}": file for file in files}
        self.rows = cache(lambda name: read_rows(job.store.task(job.tasks[name].fingerprint)))
        self.packages = package_versions(["numpy", "numba", "scikit-learn", "pyarrow"])

    def lacking(self, cells: Cells) -> dict[str, list[int]]:
        """An earlier attempt, or another study, may have finished some."""
        stored = CellFolder(self.job.store.cells(cells.encoder), self.job.redo_before)
        task = self.job.tasks[cells.task].fingerprint
        missing = {m: sorted(set(layers) - stored.layers(task, m).keys()) for m, layers in cells.layers.items()}
        return {measure: layers for measure, layers in missing.items() if layers}

    def start(self, cells: Cells, work: dict[str, list[int]]) -> _Started:
        if work.keys() - self.measures.keys():
            raise ProbesweepError("A probe's version changed after this job was planned. Run Snakemake again.")
        if cells.vectors and cells.vectors not in self.vectors:
            raise ProbesweepError(f"--vectors lacks {cells.vectors}. Run the `extract` job first.")
        embeddings = Embeddings(self.vectors[cells.vectors]) if cells.vectors else None
        source = Source(self.rows(cells.task), embeddings.layer if embeddings else None)
        record = {
            "extraction": embeddings and embeddings.extraction,
            "processor": processor(),
            "packages": self.packages,
        }
        compute = {measure: self.measures[measure].compute for measure in work}
        results = {m: {n: self.pool.submit(compute[m], source, n) for n in layers} for m, layers in work.items()}
        return _Started(cells, record, results)

    def finish(self, started: _Started) -> None:
        cells, errors = started.cells, list[BaseException]()
        folder, task = self.job.store.cells(cells.encoder), self.job.tasks[cells.task]
        for measure, pending in started.results.items():
            errors += filter(None, (future.exception() for future in pending.values()))
            if done := {layer: future.result() for layer, future in pending.items() if not future.exception()}:
                write_cells(folder, task.fingerprint, measure, done, started.record)
        if errors:
            raise errors[0]
        log.info("%s, %s: %d cells done", cells.subject, task.name, sum(map(len, started.results.values())))

    def delete_vectors_if_read(self, cells: Cells, given_up: bool) -> None:
        others = [other for other in self.job.readers.get(cells.vectors or "", ()) if not (given_up and other == cells)]
        if cells.vectors in self.job.readers and not any(map(self.lacking, others)):
            (self.job.store.transient / cells.vectors).unlink(missing_ok=True)


def run(spec: Path, output: Path, outcome: Outcome, inputs: Sequence[Path], threads: int) -> None:
    job = ProbeJob.load(spec)
    os.environ.setdefault("NUMBA_CACHE_DIR", str(_compiler_cache(job)))
    failed_before, queue = set(outcome.left_out), deque[_Started]()

    def finish_one() -> None:
        with outcome.trying(queue[0].cells.subject):
            scorer.finish(queue[0])
        scorer.delete_vectors_if_read(queue.popleft().cells, outcome.leave_out)

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        scorer = _Scorer(job, inputs, pool)
        try:
            for cells in job.cells:
                has_input = cells.subject not in failed_before or cells.vectors in scorer.vectors
                if has_input and (work := scorer.lacking(cells)):
                    with outcome.trying(cells.subject):
                        queue.append(scorer.start(cells, work))
                # The threads go on with the next checkpoint while the last cells of this one end.
                while len(queue) > threads:
                    finish_one()
            while queue:
                finish_one()
        finally:
            pool.shutdown(cancel_futures=True)
    outcome.fail_unless_leaving_out()
    write_gathered(output, job)
