"""A checkpoint in memory, as the products that need its weights get it. This module imports torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from probesweep.environment import package_versions
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Encoder
from probesweep.models.device import choose_devices, device_name, set_precision
from probesweep.models.files import TOKENIZER, local_hashes, matching, read_architecture, weight_hashes, weights_sha256
from probesweep.models.loading import LoadedModel, load_model
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, read_lock
from probesweep.store.task_rows import read_rows
from probesweep.tasks.rows import Examples, TaskRows
from probesweep.tasks.task import Task


@dataclass
class ExtractionContext:
    """What the checkpoints of one `extract` job share."""

    store: Store
    threads: int
    # Runs a function on the thread that writes to disk, after those that were passed before it.
    write_in_background: Callable[[Callable[[], None]], None]
    wait_for_writes: Callable[[], None]
    # Tokenized texts, for a run's later checkpoints. None if the job has only one.
    tokenized: dict[tuple[object, ...], dict[int, Any]] | None = None
    model_seconds: float = 0
    _examples: dict[str, Examples] = field(default_factory=dict)
    _rows: dict[str, TaskRows] = field(default_factory=dict)

    def rows(self, task: Task) -> TaskRows:
        """With their labels, for an intervention."""
        if task.fingerprint not in self._rows:
            self._rows[task.fingerprint] = read_rows(self.store.task(task.fingerprint))
        return self._rows[task.fingerprint]

    def examples(self, task: Task) -> Examples:
        if task.examples not in self._examples:
            self._examples[task.examples] = read_rows(self.store.task(task.fingerprint)).examples
        return self._examples[task.examples]


@dataclass(frozen=True)
class LoadedCheckpoint:
    model: LoadedModel
    record: dict[str, Any]  # its files, device and packages, which are stored with each result


def load_checkpoint(encoder: Encoder, store: Store, with_head: bool) -> LoadedCheckpoint:
    for origin in encoder.origins:
        if origin.kind != "local" and not origin.folder.is_dir():
            rule = "download" if origin.kind == "hub" else "train"
            raise ProbesweepError(f"{origin.folder} is no longer in the store. Run the `{rule}` job first.")
    tf32 = set_precision(encoder.tf32)
    identify_files(encoder, store)
    model = load_encoder(encoder, with_head)
    # The files are identified again, in case they were being replaced while they were loaded.
    record = identify_files(encoder, store) | {
        "device": device_name(model.model.device),
        "dtype": encoder.dtype,
        "tf32": tf32,
        "parameters": model.parameters,
        "context": model.context,
        "warnings": [warning[:500] for warning in model.warnings[:10]],
        "packages": package_versions(["torch", "transformers", "tokenizers", "safetensors"]),
    }
    return LoadedCheckpoint(model, record)


def load_encoder(encoder: Encoder, with_head: bool) -> LoadedModel:
    loaded = load_model(
        (encoder.base or encoder.weights).folder,
        encoder.tokenizer.folder if encoder.tokenizer else None,
        adapter=encoder.weights.folder if encoder.base else None,
        code=encoder.code.folder if encoder.code else None,
        dtype=encoder.dtype,
        devices=choose_devices(encoder.gpus),
        max_memory=encoder.max_memory,
        untrained=encoder.untrained,
        max_length=encoder.max_length,
        remote_code=encoder.remote_code,
        chat_template=encoder.chat_template,
        start_token=encoder.start_token,
        with_head=with_head,
    )
    found, planned = loaded.shape, encoder.shape
    if (found.n_layers, found.width) != (planned.n_layers, planned.width):
        raise ProbesweepError(
            f"It has {found.n_layers} layers of width {found.width}, but {planned.n_layers} of width {planned.width} "
            "were planned. Run again. If this stays, the model's checkpoints differ in shape: list them as two models."
        )
    return loaded


def identify_files(encoder: Encoder, store: Store) -> dict[str, Any]:
    """The commits and hashes of the files as they are now. Local files that changed since planning are refused."""
    locks = _current_locks(encoder, store)
    weights = locks[encoder.weights.key]
    tokenizer = locks[(encoder.tokenizer or encoder.weights).key]
    if encoder.untrained:
        vocabulary = {name: tokenizer.hashes[name] for name in matching(tokenizer.hashes, TOKENIZER)}
        content = fingerprint("untrained", read_architecture(encoder.weights.folder), vocabulary)
    else:
        content = fingerprint([locks[origin.key].hashes for origin in encoder.origins if origin.part != "code"])
    other_files = [
        {
            "part": "base" if origin.part == "model" else origin.part,
            "source": origin.source,
            "revision": origin.revision,
            "commit": locks[origin.key].commit,
            "weights_sha256": weights_sha256(locks[origin.key].hashes),
        }
        for origin in (encoder.base, encoder.code)
        if origin
    ]
    return {
        "content": content,
        "setup": fingerprint([_without_weights(lock.hashes) for lock in locks.values()]),
        "weights_sha256": None if encoder.untrained else weights_sha256(weights.hashes),
        "commit": weights.commit,
        "tokenizer_commit": tokenizer.commit,
        "other_files": other_files,
    }


def _current_locks(encoder: Encoder, store: Store) -> dict[str, Lock]:
    locks = {}
    for origin in encoder.origins:
        if origin.kind == "hub":
            lock = read_lock(store.lock(origin.key))
            if lock is None:
                raise ProbesweepError(f"{store.lock(origin.key)} is missing or damaged. Run again to remake it.")
        else:
            lock = Lock(
                origin.source, None, local_hashes(origin.folder, origin.part, encoder.remote_code, store.hashes)
            )
        if origin.kind == "local" and fingerprint(lock.hashes) != origin.key:
            raise ProbesweepError(
                f"{origin.folder} changed after this run was launched. Run again to use it as it is now."
            )
        locks[origin.key] = lock
    return locks


def _without_weights(hashes: dict[str, str]) -> dict[str, str]:
    weights = weight_hashes(hashes)
    return {name: digest for name, digest in hashes.items() if name not in weights}
