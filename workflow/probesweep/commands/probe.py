"""The `probe` rule: score some layers of one checkpoint on one task, a thread to a cell."""

import logging
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from probesweep.environment import package_versions, processor
from probesweep.planning.plan import BAG_OF_WORDS, Job, Plan
from probesweep.probes.source import Source
from probesweep.store.cells import CellFolder, write_cells
from probesweep.store.embeddings import Embeddings
from probesweep.store.tasks import read_rows

log = logging.getLogger(__name__)


def run(plan: Plan, job: Job, threads: int) -> None:
    task = plan.tasks[job.task or 0]
    checkpoint = None if job.checkpoint is None else plan.checkpoints[job.checkpoint]
    encoder = checkpoint.encoder.fingerprint if checkpoint else BAG_OF_WORDS
    folder = plan.store.cells(encoder)
    # An earlier attempt may have finished some.
    stored = CellFolder(folder)
    work = [
        (measure, missing)
        for measure, layers in ((plan.measures[index], layers) for index, layers in job.cells.items())
        if (missing := sorted(set(layers) - stored.layers(task.fingerprint, measure.fingerprint).keys()))
    ]
    if not work:
        return
    rows = read_rows(plan.store.task(task.fingerprint))
    embeddings = Embeddings(plan.store.embedding(encoder, task.fingerprint)) if checkpoint else None
    record = {
        "extraction": embeddings.extraction if embeddings else None,
        "processor": processor(),
        "packages": package_versions(["numpy", "numba", "scikit-learn", "pyarrow"]),
    }

    source = Source(rows, embeddings.layer if embeddings else None)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        try:
            futures = [
                {layer: pool.submit(measure.compute, source, layer) for layer in layers} for measure, layers in work
            ]
            for (measure, _), pending in zip(work, futures, strict=True):
                scores = {layer: future.result() for layer, future in pending.items()}
                write_cells(folder, task.fingerprint, measure.fingerprint, scores, record)
                control = ", shuffled labels" if measure.control != "none" else ""
                subject = checkpoint or "bag of words"
                log.info(
                    "%s, %s: %s done (seed %d%s)",
                    subject,
                    task.name,
                    measure.probe.name,
                    measure.seed,
                    control,
                )
        finally:
            pool.shutdown(cancel_futures=True)
