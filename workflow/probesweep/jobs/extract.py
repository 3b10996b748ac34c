"""The `extract` rule: load a checkpoint once, and store every layer's vectors for each task."""

import logging
import time
from typing import Any

import torch

from probesweep.environment import package_versions, processor
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.embedding import embed
from probesweep.models.files import TOKENIZER, local_hashes, matching, read_architecture, weights_sha256
from probesweep.models.loading import LoadedModel, load_model
from probesweep.planning.plan import Checkpoint, Encoder, Job, Plan
from probesweep.store.embeddings import whole_metadata, write_embeddings
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock
from probesweep.store.tasks import read_rows

log = logging.getLogger(__name__)


def _identify(encoder: Encoder, store: Store) -> dict[str, Any]:
    """What the files really are, as against what the plan calls them."""
    hashes, commits = [], []
    for origin in encoder.origins:
        lock = read_lock(store.lock(origin.key)) if origin.kind == "hub" else None
        if origin.kind == "hub" and not lock:
            raise ProbesweepError(f"{store.lock(origin.key)} is missing or damaged. Run again to remake it.")
        hashes.append(
            lock.hashes if lock else local_hashes(origin.folder, origin.part, encoder.remote_code, store.hashes)
        )
        commits.append(lock.commit if lock else None)
        if origin.kind == "local" and fingerprint(hashes[-1]) != origin.key:
            raise ProbesweepError(
                f"{origin.folder} changed after this run was launched. Run again to use it as it is now."
            )
    content = fingerprint(hashes)
    if encoder.untrained:
        tokenizer = {name: hashes[-1][name] for name in matching(hashes[-1], TOKENIZER)}
        content = fingerprint("untrained", read_architecture(encoder.weights.folder), tokenizer)
    return {
        "content": content,
        "weights_sha256": None if encoder.untrained else weights_sha256(hashes[0]),
        "commit": commits[0],
        "tokenizer_commit": commits[-1],
    }


def _load(checkpoint: Checkpoint) -> LoadedModel:
    encoder = checkpoint.encoder
    loaded = load_model(
        encoder.weights.folder,
        encoder.tokenizer.folder if encoder.tokenizer else None,
        dtype=encoder.dtype,
        untrained=encoder.untrained,
        max_length=encoder.max_length,
        remote_code=encoder.remote_code,
    )
    found, planned = loaded.shape, encoder.shape
    if (found.n_layers, found.width) != (planned.n_layers, planned.width):
        raise ProbesweepError(
            f"It has {found.n_layers} layers of width {found.width}, but {planned.n_layers} of width {planned.width} "
            "were planned. Run again. If this stays, the model's checkpoints differ in shape: list them as two models."
        )
    return loaded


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
        _identify(encoder, plan.store)
        loaded = _load(checkpoint)
        on_gpu = loaded.model.device.type == "cuda"
        # Again after loading, in case the files were being replaced meanwhile.
        record = _identify(encoder, plan.store) | {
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
