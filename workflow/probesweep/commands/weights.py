"""Putting a checkpoint's Hub files in the store, exactly as its lock records them."""

import logging
from collections.abc import Sequence

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.models.files import ADAPTER_CONFIG, weight_hashes
from probesweep.models.hub import Hub, MissingRevisionError
from probesweep.models.outline import BOTH, folder_outline
from probesweep.models.tensors import digests
from probesweep.store.checkpoints import Checkpoint, Origin
from probesweep.store.identical import Sibling, find_twins
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, folder_hashes, read_lock, write_lock

log = logging.getLogger(__name__)


def _served_as_main(hub: Hub, origin: Origin, hashes: dict[str, str]) -> list[str]:
    if origin.revision == "main":
        return []
    try:
        main = hub.listing(origin.source, "main").checksums.values()
    except ProbesweepError as error:
        log.info("%s is not compared with `main`: %s", origin.revision, error)
        return []
    return [name for name, checksum in weight_hashes(hashes).items() if checksum in main]


def _obtain(origin: Origin, checkpoint: Checkpoint, store: Store) -> None:
    encoder, hub, lock = checkpoint.encoder, Hub(store.cache), read_lock(store.lock(origin.key))

    def is_there() -> bool:
        locked = read_lock(store.lock(origin.key))
        return locked is not None and origin.folder.is_dir() and locked.hashes == folder_hashes(origin.folder)

    if is_there():
        return
    revision = (lock and lock.commit) or origin.commit or origin.revision or ""
    log.info("Downloading %s at %s", origin.source, revision)
    listing = hub.listing(origin.source, revision)
    if origin.part == "model" and ADAPTER_CONFIG in listing.checksums and not encoder.ignore_adapter:
        raise ProbesweepError(BOTH.format(f"{origin.source} at '{origin.revision}'"))
    with replacing(origin.folder, unless=is_there) as scratch:
        hub.download(origin.source, listing, origin.part, encoder.remote_code, scratch, lock.hashes if lock else ())
        hashes = folder_hashes(scratch)
        if lock and lock.hashes != hashes:
            raise ProbesweepError(
                f"{origin.source} at '{origin.revision}' no longer has the files that earlier results came from "
                f"(see {store.lock(origin.key)}). `probesweep refresh STUDY.yaml` moves the study to the Hub's "
                "present commit, and redoes the checkpoint."
            )
        if lock and lock.tensors:
            return
        lock = Lock(origin.source, listing.commit, hashes)
        if origin.key == encoder.weights.key and checkpoint.step is not None:
            as_main = _served_as_main(hub, origin, hashes)
            lock = Lock(origin.source, listing.commit, hashes, *digests(scratch, origin.part), as_main)
        write_lock(store.lock(origin.key), lock)


def _refuse_twins(checkpoint: Checkpoint, siblings: Sequence[Sibling], store: Store) -> None:
    # Each job writes its lock before it looks, so of two that run at once, at least one sees the other.
    for twins in find_twins(((other, None) for other in siblings), store):
        if Sibling.of(checkpoint) in twins.checkpoints:
            if twins.fatal:
                raise ProbesweepError(str(twins))
            log.warning("%s", twins)


def _record_outline(origin: Origin, checkpoint: Checkpoint, store: Store) -> None:
    """The plan judged all of a model's checkpoints by one, at the commit of that day."""
    encoder, path = checkpoint.encoder, store.shape(origin.source, origin.revision or "")
    outline, earlier = folder_outline(origin.folder, encoder.remote_code), read_record(path) or {}
    if origin.part == "model":
        write_record(path, earlier | outline.record(encoder.remote_code))
    elif encoder.base and not encoder.ignore_adapter:
        planned = encoder.base.source
        if outline.base not in (planned, f"{planned}@{encoder.base.revision}"):
            raise ProbesweepError(
                f"{checkpoint} is an adapter for {outline.base}, but its model's base is {planned}. "
                "List it as a model of its own, or set `base`."
            )


def download_checkpoint(checkpoint: Checkpoint, siblings: Sequence[Sibling], store: Store) -> None:
    """`siblings` are all the checkpoints of its model."""
    weights = checkpoint.encoder.weights
    for origin in checkpoint.encoder.origins:
        if origin.kind != "hub":
            continue
        try:
            _obtain(origin, checkpoint, store)
        except MissingRevisionError as error:
            if origin.key != weights.key or checkpoint.encoder.untrained:
                raise
            left_out = checkpoint.name if checkpoint.step is None else checkpoint.step
            raise ProbesweepError(
                f"{error} To leave {checkpoint} out, add `exclude: [{left_out}]` to its `checkpoints`. "
                "If it was there before, `probesweep refresh STUDY.yaml` looks it up again."
            ) from error
        if origin.part in ("model", "adapter"):
            _record_outline(origin, checkpoint, store)
    if weights.kind == "hub":
        _refuse_twins(checkpoint, siblings, store)
