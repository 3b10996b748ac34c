"""Finding the few models whose stored vectors are wrong because they date from before models were checked."""

import tempfile
from contextlib import suppress
from pathlib import Path

from probesweep.errors import MachineError, ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.files import ADAPTER_CONFIG, WEIGHTS
from probesweep.models.hub import Hub, Listing, MissingRevisionError
from probesweep.models.known import known_shape
from probesweep.models.tensors import saved_sizes
from probesweep.store.checkpoints import Encoder, Origin
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock

EARLIER_POOLINGS = ("mean", "cls", "last")


def _unchecked(store: Store) -> set[str]:
    """The encoders that the store held when a release with the checks first met it."""
    path = store.root / "unchecked.json"
    if (record := read_record(path)) is None:
        folders = [*store.root.glob("cells/*"), *store.root.glob("embeddings/*")]
        record = {"encoders": sorted({folder.name for folder in folders})}
        with suppress(OSError, ProbesweepError):
            write_record(path, record)
    return set(record["encoders"])


class Audit:
    """Looks once at each local checkpoint, or Hub repository, that has unchecked work in the store."""

    def __init__(self, store: Store) -> None:
        self.store, self.unchecked = store, _unchecked(store)
        self.verdicts: dict[str, list[str]] = {}
        self.warnings: list[str] = []

    def mended(self, encoder: Encoder) -> Encoder:
        """The encoder, under a new name if what is stored under its own is wrong."""
        weights, tokenizer = encoder.weights, encoder.tokenizer
        if not self.unchecked or weights.kind == "trained":
            return encoder
        if weights.kind == "hub" and known_shape(weights.source) and not tokenizer:
            return encoder
        if self.unchecked.isdisjoint(encoder.with_pooling(pooling).fingerprint for pooling in EARLIER_POOLINGS):
            return encoder
        files = weights.source if weights.kind == "hub" else weights.key
        key = fingerprint(files, tokenizer and tokenizer.key, encoder.untrained, encoder.ignore_adapter)
        if key not in self.verdicts:
            self.verdicts[key] = self._verdict(encoder, self.store.root / "audits" / f"{key}.json")
        return encoder.changed(mended_poolings=self.verdicts[key])

    def _verdict(self, encoder: Encoder, path: Path) -> list[str]:
        if record := read_record(path):
            return list(record["wrong_poolings"])
        try:
            with tempfile.TemporaryDirectory() as scratch:
                wrong = self._wrong_poolings(encoder, Path(scratch))
        except (MachineError, MissingRevisionError):
            self.warnings.append(
                "its stored vectors date from before models were checked against their files, and the Hub did not "
                "supply those now. They are used as they are; plan again with the Hub in reach to check them."
            )
            return []
        except Exception:
            # A new extraction will show the user what is at fault, if anything.
            wrong = list(EARLIER_POOLINGS)
        with suppress(OSError, ProbesweepError):
            write_record(path, {"wrong_poolings": wrong})
        return wrong

    def _small_files(self, origin: Origin, code: bool, scratch: Path) -> tuple[Path, Listing | None]:
        if origin.kind != "hub":
            return origin.folder, None
        hub, lock = Hub(self.store.cache), read_lock(self.store.lock(origin.key))
        listing = hub.listing(origin.source, (lock and lock.commit) or origin.commit or origin.revision or "")
        hub.download(origin.source, listing, "tokenizer", code, scratch / origin.key)
        return scratch / origin.key, listing

    def _wrong_poolings(self, encoder: Encoder, scratch: Path) -> list[str]:
        folder, listing = self._small_files(encoder.weights, encoder.remote_code, scratch)
        words = self._small_files(encoder.tokenizer, encoder.remote_code, scratch)[0] if encoder.tokenizer else folder
        sizes = {}
        if not encoder.untrained and not listing:
            sizes = saved_sizes(folder, read_pickles=True)
        elif not encoder.untrained and listing:
            if ADAPTER_CONFIG in listing.checksums and not encoder.ignore_adapter:
                return list(EARLIER_POOLINGS)
            if listing.checksums.keys() & WEIGHTS[:2]:
                sizes = Hub(self.store.cache).tensor_sizes(encoder.weights.source, listing.commit)

        from probesweep.models.earlier_faults import cls_is_elsewhere, was_misread

        if was_misread(folder, words, sizes, encoder.remote_code):
            return list(EARLIER_POOLINGS)
        return ["cls"] if cls_is_elsewhere(words, encoder.remote_code) else []
