"""The `extract` rule: load a checkpoint once, and store every layer's vectors for each task."""

import logging
import time

import torch

from probesweep.commands.loading import identify, load
from probesweep.environment import package_versions, processor
from probesweep.models.embedding import embed
from probesweep.planning.plan import Job, Plan
from probesweep.store.embeddings import whole_metadata, write_embeddings
from probesweep.store.tasks import read_rows

log = logging.getLogger(__name__)


def run(plan: Plan, job: Job, threads: int) -> None:
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("high" if plan.study.tf32 and torch.cuda.is_available() else "highest")
    for index, numbers in job.extract.items():
        checkpoint = plan.checkpoints[index]
        encoder = checkpoint.encoder
        paths = {
            number: plan.store.embedding(encoder.fingerprint, plan.tasks[number].fingerprint) for number in numbers
        }
        # An earlier attempt may have finished some.
        paths = {number: path for number, path in paths.items() if not whole_metadata(path)}
        if not paths:
            continue
        identify(encoder, plan.store)
        loaded = load(encoder)
        on_gpu = loaded.model.device.type == "cuda"
        # Again after loading, in case the files were being replaced meanwhile.
        record = identify(encoder, plan.store) | {
            "device": f"cuda: {torch.cuda.get_device_name()}" if on_gpu else f"cpu: {processor()}",
            "dtype": encoder.dtype,
            "tf32": plan.study.tf32 and on_gpu,
            "parameters": loaded.parameters,
            "context": loaded.context,
            "packages": package_versions(["torch", "transformers", "tokenizers", "safetensors"]),
        }
        for number, path in paths.items():
            task, started = plan.tasks[number], time.perf_counter()
            texts = read_rows(plan.store.task(task.fingerprint)).texts
            result = embed(loaded, texts, encoder.pooling, threads, plan.study.batch_tokens)
            seconds = time.perf_counter() - started
            if result.truncated:
                log.warning(
                    "%s: %d texts of %s were cut to %s tokens.",
                    checkpoint,
                    result.truncated,
                    task.name,
                    loaded.context,
                )
            details = {"seconds": seconds, "truncated": result.truncated, "batch_tokens": result.batch_tokens}
            write_embeddings(path, result.vectors, record | details)
            log.info("%s: embedded %s (%d texts) in %.1f s", checkpoint, task.name, len(texts), seconds)
            del result
        del loaded
