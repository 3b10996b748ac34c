"""Putting a checkpoint's Hub files in the store, exactly as its lock records them."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.formats import write_record
from probesweep.models.files import read_shape
from probesweep.models.hub import Hub, MissingRevisionError
from probesweep.store.checkpoints import Checkpoint, Origin
from probesweep.store.identical import Sibling, find_twins, locked_weights
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, folder_hashes, read_lock, write_lock

log = logging.getLogger(__name__)


def _obtain(origin: Origin, code: bool, store: Store) -> None:
    lock = read_lock(store.lock(origin.key))

    def is_there() -> bool:
        locked = read_lock(store.lock(origin.key))
        return locked is not None and origin.folder.is_dir() and locked.hashes == folder_hashes(origin.folder)

    if is_there():
        return
    revision = (lock and lock.commit) or origin.commit or origin.revision or ""
    log.info("Downloading %s at %s", origin.source, revision)
    with replacing(origin.folder, unless=is_there) as scratch:
        commit = Hub(store.cache).download(origin.source, revision, origin.part, code, scratch)
        hashes = folder_hashes(scratch)
        if lock and lock.hashes != hashes:
            raise ProbesweepError(
                f"{origin.source} at '{origin.revision}' no longer has the files that earlier results came from "
                f"(see {store.lock(origin.key)}). `probesweep refresh STUDY.yaml` moves the study to the Hub's "
                "present commit, and redoes the checkpoint."
            )
        write_lock(store.lock(origin.key), Lock(origin.source, commit, hashes))


def _refuse_twins(checkpoint: Checkpoint, siblings: Sequence[Sibling], store: Store) -> None:
    # Each job writes its lock before it looks, so of two that run at once, at least one sees the other.
    for twins in find_twins((other, locked_weights(store, other)) for other in siblings):
        if Sibling.of(checkpoint) in twins.checkpoints:
            if twins.fatal:
                raise ProbesweepError(str(twins))
            log.warning("%s", twins)


def download_checkpoint(checkpoint: Checkpoint, siblings: Sequence[Sibling], store: Store) -> None:
    """`siblings` are all the checkpoints of its model."""
    weights = checkpoint.encoder.weights
    for origin in checkpoint.encoder.origins:
        try:
            if origin.kind == "hub":
                _obtain(origin, checkpoint.encoder.remote_code, store)
        except MissingRevisionError as error:
            if origin.part != "model":
                raise
            left_out = checkpoint.name if checkpoint.step is None else checkpoint.step
            raise ProbesweepError(
                f"{error} To leave {checkpoint} out, add `exclude: [{left_out}]` to its `checkpoints`. "
                "If it was there before, `probesweep refresh STUDY.yaml` looks it up again."
            ) from error
    if weights.kind == "hub":
        write_record(store.shape(weights.source, weights.revision or ""), asdict(read_shape(weights.folder)))
        _refuse_twins(checkpoint, siblings, store)
