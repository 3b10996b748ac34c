"""The body of the rule `extract`: load each checkpoint once, and compute all the results that need its weights.

While the model computes, one thread reads the next checkpoint's files and another writes the last vectors.
"""

import gc
import logging
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import torch

from probesweep.environment import process_seconds
from probesweep.jobs.running_job import RunningJob
from probesweep.models.checkpoint import Checkpoint
from probesweep.models.device import choose_device, explaining_lack_of_memory
from probesweep.products.loaded_checkpoint import ExtractionContext, load_checkpoint
from probesweep.products.model_product import ModelProduct

log = logging.getLogger(__name__)


def _read_into_cache(checkpoint: Checkpoint) -> None:
    """Only the files are read. Building the model here would change torch's default dtype under the running one."""
    buffer = bytearray(2**24)
    for origin in checkpoint.encoder.origins:
        for path in (*origin.folder.glob("*.safetensors"), *origin.folder.glob("pytorch_model*.bin")):
            with suppress(OSError), path.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass


class _BackgroundWriter:
    """Writes to disk on another thread. A write that fails makes its own result fail."""

    def __init__(self, job: RunningJob, thread: ThreadPoolExecutor) -> None:
        self._job = job
        self._thread = thread
        self._pending: deque[tuple[ModelProduct, Future[None]]] = deque()
        self.product: ModelProduct  # the result that is being computed

    def submit(self, write: Callable[[], None]) -> None:
        self._pending.append((self.product, self._thread.submit(write)))

    def wait(self) -> None:
        while self._pending:
            product, write = self._pending.popleft()
            with self._job.trying(product):
                write.result()


def run_extract(job: RunningJob, threads: int) -> None:
    torch.set_num_threads(1)
    choose_device()
    work: dict[Checkpoint, list[ModelProduct]] = defaultdict(list)
    for product in job.to_do:
        assert isinstance(product, ModelProduct)
        work[product.checkpoint].append(product)
    # A checkpoint that killed the last attempt goes last, so that it does not keep the others from their turn.
    checkpoints = sorted(work, key=lambda checkpoint: str(checkpoint) == job.notes.killed_at)

    with ThreadPoolExecutor(1) as reading_thread, ThreadPoolExecutor(1) as writing_thread:
        writer = _BackgroundWriter(job, writing_thread)
        context = ExtractionContext(job.store, threads, writer.submit, writer.wait)
        if len(checkpoints) > 1:
            context.tokenized = {}
        # Torch's own objects never become garbage, and scanning them after each checkpoint would be slow.
        gc.freeze()
        previous: list[ModelProduct] = []
        for index, checkpoint in enumerate(checkpoints):
            # A model with `max_memory` needs the file cache for its own weights.
            if index + 1 < len(checkpoints) and not checkpoint.encoder.max_memory:
                reading_thread.submit(_read_into_cache, checkpoints[index + 1])
            job.notes.working_on(str(checkpoint))
            with job.trying(*work[checkpoint]):
                _extract_checkpoint(job, work[checkpoint], previous, writer, context)
            previous = work[checkpoint]
            gc.collect()
        writer.wait()

    seconds = process_seconds()
    share = context.model_seconds / seconds
    job.timing = {"seconds": seconds, "model_seconds": context.model_seconds, "share": share}
    log.info("%.1f%% of this job's %.0f s were spent in the model.", 100 * share, seconds)


def _extract_checkpoint(
    job: RunningJob,
    products: list[ModelProduct],
    previous: list[ModelProduct],
    writer: _BackgroundWriter,
    context: ExtractionContext,
) -> None:
    """`previous` are the results of the checkpoint before, which are written while this one loads."""
    encoder = products[0].checkpoint.encoder
    with_head = any(product.needs_head for product in products)
    loaded = None
    for product in sorted(products, key=lambda product: product.may_change_model):
        if loaded is None:
            loaded = load_checkpoint(encoder, job.store, with_head)
            writer.wait()
            job.release_inputs(previous)
        writer.product = product
        with job.trying(product), explaining_lack_of_memory():
            product.make(loaded, context)
        if product.may_change_model:
            loaded = None
            gc.collect()
