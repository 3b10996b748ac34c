"""The body of the rule `probe`: compute probes and analyses on layers of stored vectors, a thread to a cell."""

import logging
import os
import platform
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from probesweep.assets import PACKAGE
from probesweep.environment import package_versions, processor
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.jobs.running_job import RunningJob
from probesweep.probes.layer_inputs import LayerInputs
from probesweep.products.layer_product import LayerProduct, group_by_vectors
from probesweep.products.vectors import Vectors
from probesweep.store.embeddings import Embeddings
from probesweep.store.layout import Store, StoreListing
from probesweep.store.task_rows import read_rows
from probesweep.tasks.task import Task

log = logging.getLogger(__name__)


def _compiler_cache(store: Store) -> Path:
    """A folder for each kind of processor and version of the probes' code, since Numba's index can mix them up."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    features = next((line for line in lines if line.startswith(("flags", "Features"))), platform.machine())
    sources = [file_sha256(path) for path in sorted(PACKAGE.glob("probes/**/*.py"))]
    return store.cache / "numba" / fingerprint(features, sources)


@dataclass(frozen=True)
class _SubmittedCells:
    """The results on one checkpoint and task, whose cells have been handed to the threads."""

    products: list[LayerProduct]
    cells: list[dict[int, Future[Any]]]  # for each result, by layer
    record: dict[str, Any]  # how they are made


def run_probe(job: RunningJob, threads: int) -> None:
    store = job.store
    os.environ.setdefault("NUMBA_CACHE_DIR", str(_compiler_cache(store)))
    machine = {"processor": processor(), "packages": package_versions(["numpy", "numba", "scikit-learn", "pyarrow"])}
    listing = StoreListing(store)
    rows_of = cache(lambda task: read_rows(store.task(task)))

    def open_inputs(task: Task, vectors: Vectors | None) -> tuple[LayerInputs, Embeddings | None]:
        embeddings = Embeddings((vectors.find(listing) or [vectors.path(store)])[0]) if vectors else None
        return LayerInputs(rows_of(task.fingerprint), embeddings.layer if embeddings else None), embeddings

    def submit(products: list[LayerProduct]) -> _SubmittedCells:
        inputs, embeddings = open_inputs(products[0].task, products[0].vectors)
        for other in (vectors for product in products for vectors in product.other_vectors):
            inputs.other_tasks[other.task.fingerprint], _ = open_inputs(other.task, other)
        cells = []
        for product in products:
            cells.append({layer: pool.submit(product.compute, inputs, layer) for layer in product.layers})
        return _SubmittedCells(products, cells, {"extraction": embeddings and embeddings.extraction, **machine})

    queue: deque[_SubmittedCells] = deque()
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        try:
            for products in group_by_vectors(item for item in job.to_do if isinstance(item, LayerProduct)):
                with job.trying(*products):
                    queue.append(submit(products))
                # The threads go on with the next checkpoint while the last cells of this one end.
                while len(queue) > threads:
                    _store_cells(job, queue.popleft())
            while queue:
                _store_cells(job, queue.popleft())
        finally:
            pool.shutdown(cancel_futures=True)


def _store_cells(job: RunningJob, submitted: _SubmittedCells) -> None:
    count = 0
    for product, futures in zip(submitted.products, submitted.cells, strict=True):
        with job.trying(product):
            # The layers that succeeded are stored before the error of another is raised.
            done = {layer: future.result() for layer, future in futures.items() if not future.exception()}
            if done:
                product.write(done, submitted.record, job.store)
                count += len(done)
            for future in futures.values():
                future.result()
    first = submitted.products[0]
    log.info("%s, %s: %d cells done", first, first.task.name, count)
    job.release_inputs(submitted.products)
