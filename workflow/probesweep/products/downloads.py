"""Files from the Hub, which are put in the store exactly as their lock records them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.checkpoint import Checkpoint, Origin
from probesweep.models.files import ADAPTER_CONFIG, weight_hashes
from probesweep.models.hub import Hub, Listing, MissingRevisionError
from probesweep.models.metadata import AMBIGUOUS_ADAPTER, folder_metadata
from probesweep.models.shape import PYTHIA
from probesweep.models.tensors import digests
from probesweep.products.product import MB, Cost, StandaloneProduct
from probesweep.store.identical_weights import find_identical_weights
from probesweep.store.layout import Store, StoreListing
from probesweep.store.locks import Lock, folder_hashes, matches_lock, read_lock, write_lock

log = logging.getLogger(__name__)

HUB_BYTES_PER_SECOND = 100 * MB
# Pythia is stored as float16, with its attention masks. Other models are assumed to be float32.
PYTHIA_BYTES_PER_PARAMETER = 2.3


class _Download(StandaloneProduct):
    stored_as = "weights/*"

    origins: list[Origin]

    def find(self, listing: StoreListing) -> list[Path]:
        # Checking the files means hashing them, so that is left to the job, which then skips those that are there.
        return []

    def keys_to_keep(self, store: Store) -> list[str]:
        return [f"weights/{origin.key}" for origin in self.origins]


class CheckpointDownload(_Download):
    """The weights, tokenizer and code of a checkpoint."""

    name = "download"
    rule = "download"
    checkpoint: Checkpoint

    def __init__(self, checkpoint: Checkpoint, run: Sequence[Checkpoint] = ()) -> None:
        """`run` has all the checkpoints of its model, to check that none is a copy of another."""
        self.checkpoint = checkpoint
        self.run = run
        self.origins = [origin for origin in checkpoint.encoder.origins if origin.kind == "hub"]
        self.key = f"{self.rule}/{fingerprint(checkpoint.model, checkpoint.name)}"

    def estimate_cost(self, store: Store) -> Cost:
        size = 0
        for origin in self.origins:
            is_kept_already = origin.folder.parent != store.transient and origin.folder.is_dir()
            if origin.part == "model" and not is_kept_already:
                bytes_per_parameter = PYTHIA_BYTES_PER_PARAMETER if PYTHIA.fullmatch(origin.source) else 4
                size += int(bytes_per_parameter * self.checkpoint.encoder.parameters)
        if store.keep_weights:
            return Cost(size / HUB_BYTES_PER_SECOND, kept_bytes=size)
        return Cost(size / HUB_BYTES_PER_SECOND, temporary_bytes=size)

    def keys_to_keep(self, store: Store) -> list[str]:
        return [f"weights/{origin.key}" for origin in self.origins if store.keep_weights or origin.part != "model"]

    def temporary_paths(self, store: Store) -> list[Path]:
        return [origin.folder for origin in self.origins if origin.folder.parent == store.transient]

    def make(self, store: Store, forced: bool) -> None:
        checkpoint = self.checkpoint
        encoder = checkpoint.encoder
        for origin in self.origins:
            is_weights = origin.key == encoder.weights.key
            try:
                has_peers = checkpoint.step is not None or bool(checkpoint.family)
                is_compared = is_weights and has_peers and not encoder.untrained
                _download(origin, store, encoder.remote_code, encoder.ignore_adapter, is_compared)
            except MissingRevisionError as error:
                if not is_weights or encoder.untrained:
                    raise
                entry = checkpoint.name if checkpoint.step is None else checkpoint.step
                raise ProbesweepError(
                    f"{error} To leave {checkpoint} out, add `exclude: [{entry}]` to its `checkpoints`. "
                    "If it was there before, `probesweep refresh STUDY.yaml` looks it up again."
                ) from error
            if origin.part in ("model", "adapter"):
                _record_metadata(origin, checkpoint, store)
        if encoder.weights.kind == "hub":
            self._refuse_identical_weights(store)

    def _refuse_identical_weights(self, store: Store) -> None:
        # Each job writes its lock before it looks, so of two jobs that run at once, at least one sees the other's.
        for identical in find_identical_weights(dict.fromkeys(self.run), store):
            if identical.fatal and self.checkpoint in identical.checkpoints:
                raise ProbesweepError(str(identical))


class TeacherDownload(CheckpointDownload):
    """The teacher of a model that is distilled. It stays in the store."""

    name = "teacher"
    rule = "fetch"
    forces_dependents = False

    def __init__(self, teacher: Checkpoint, student: str) -> None:
        super().__init__(teacher)
        self.job_name = student

    def keys_to_keep(self, store: Store) -> list[str]:
        return _Download.keys_to_keep(self, store)


class TokenizerDownload(_Download):
    """The tokenizer that a recipe takes from the Hub."""

    name = "tokenizer"
    rule = "fetch"
    forces_dependents = False

    def __init__(self, origin: Origin, remote_code: bool, model: str) -> None:
        self.origins = [origin]
        self.remote_code = remote_code
        self.job_name = model
        self.key = f"weights/{origin.key}"

    def __str__(self) -> str:
        return f"the tokenizer of model '{self.job_name}'"

    def estimate_cost(self, store: Store) -> Cost:
        return Cost()

    def make(self, store: Store, forced: bool) -> None:
        _download(self.origins[0], store, self.remote_code)


def download_small_files(origin: Origin, store: Store, remote_code: bool, folder: Path) -> Listing:
    """Download only the configuration and the tokenizer, into a folder outside the store. Planning uses this."""
    hub = Hub(store.cache)
    listing = hub.listing(origin.source, _revision_to_download(origin, read_lock(store.lock(origin.key))))
    hub.download(origin.source, listing, "tokenizer", remote_code, folder)
    return listing


def _revision_to_download(origin: Origin, lock: Lock | None) -> str:
    """The commit that earlier results came from, even if its branch has moved since."""
    if lock and lock.commit:
        return lock.commit
    return origin.commit or origin.revision or ""


def _download(
    origin: Origin, store: Store, remote_code: bool, ignore_adapter: bool = False, is_compared: bool = False
) -> None:
    """With `is_compared`, the lock also gets what is needed to compare the weights with other steps' or runs'."""
    lock_path = store.lock(origin.key)
    if matches_lock(origin.folder, lock_path):
        return
    hub = Hub(store.cache)
    lock = read_lock(lock_path)
    revision = _revision_to_download(origin, lock)
    log.info("Downloading %s at %s", origin.source, revision)
    listing = hub.listing(origin.source, revision)
    if origin.part == "model" and ADAPTER_CONFIG in listing.checksums and not ignore_adapter:
        raise ProbesweepError(AMBIGUOUS_ADAPTER.format(f"{origin.source} at '{origin.revision}'"))
    with replacing(origin.folder, unless=lambda: matches_lock(origin.folder, lock_path)) as scratch:
        hub.download(origin.source, listing, origin.part, remote_code, scratch, lock.hashes if lock else ())
        hashes = folder_hashes(scratch)
        if lock and lock.hashes != hashes:
            raise ProbesweepError(
                f"{origin.source} at '{origin.revision}' no longer has the files that earlier results came from "
                f"(see {lock_path}). `probesweep refresh STUDY.yaml` moves the study to the Hub's "
                "present commit, and redoes the checkpoint."
            )
        if lock and lock.tensors:
            return
        lock = Lock(origin.source, listing.commit, hashes)
        if is_compared:
            as_main = _identical_on_main(hub, origin, hashes)
            lock = Lock(origin.source, listing.commit, hashes, *digests(scratch, origin.part), as_main)
        write_lock(lock_path, lock)


def _identical_on_main(hub: Hub, origin: Origin, hashes: dict[str, str]) -> list[str]:
    """The names of the weight files that the branch `main` has too."""
    if origin.revision == "main":
        return []
    try:
        on_main = hub.listing(origin.source, "main").checksums.values()
    except ProbesweepError as error:
        log.info("%s is not compared with `main`: %s", origin.revision, error)
        return []
    return [name for name, checksum in weight_hashes(hashes).items() if checksum in on_main]


def _record_metadata(origin: Origin, checkpoint: Checkpoint, store: Store) -> None:
    """Planning judged all of a model's checkpoints by one of them. This records and checks what was downloaded."""
    encoder = checkpoint.encoder
    metadata = folder_metadata(origin.folder, encoder.remote_code)
    if origin.part == "model":
        path = store.shape(origin.source, origin.revision or "")
        write_record(path, (read_record(path) or {}) | metadata.record(encoder.remote_code))
    elif encoder.base and not encoder.ignore_adapter:
        planned = encoder.base.source
        if metadata.base not in (planned, f"{planned}@{encoder.base.revision}"):
            raise ProbesweepError(
                f"{checkpoint} is an adapter for {metadata.base}, but its model's base is {planned}. "
                "List it as a model of its own, or set `base`."
            )
