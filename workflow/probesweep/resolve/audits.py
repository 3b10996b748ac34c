"""What the audits of stored results share. An audit finds those that an earlier release got wrong, and no others."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from probesweep.errors import MachineError
from probesweep.formats import recorded_once
from probesweep.models.checkpoint import Encoder, Origin
from probesweep.models.files import ADAPTER_CONFIG
from probesweep.models.hub import Hub, Listing, MissingRevisionError
from probesweep.products.downloads import download_small_files
from probesweep.store.layout import Store

Record = dict[str, Any]


class SmallFiles(NamedTuple):
    """Where a model's config and tokenizer can be read. A folder from the Hub has no weights."""

    folder: Path
    tokenizer_folder: Path
    listing: Listing | None  # None for a local folder


def _small_files(weights: Origin, encoder: Encoder, store: Store, scratch: Path) -> SmallFiles:
    folder = weights.folder
    listing = None
    if weights.kind == "hub":
        folder = scratch / weights.key
        listing = download_small_files(weights, store, encoder.remote_code, folder)
        if weights.part == "adapter":
            Hub(store.cache).fetch(weights.source, listing, ADAPTER_CONFIG, folder=folder)
    tokenizer = encoder.tokenizer
    tokenizer_folder = tokenizer.folder if tokenizer else folder
    if tokenizer and tokenizer.kind == "hub":
        tokenizer_folder = scratch / tokenizer.key
        download_small_files(tokenizer, store, encoder.remote_code, tokenizer_folder)
    return SmallFiles(folder, tokenizer_folder, listing)


class Audit:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.warnings: list[str] = []
        self._findings: dict[str, Record | None] = {}

    def path(self, key: str) -> Path:
        return self.store.root / "audits" / f"{key}.json"

    def finding(
        self, key: str, weights: Origin, encoder: Encoder, check: Callable[[SmallFiles], Record], if_it_fails: Record
    ) -> Record | None:
        """What `check` finds in a model's files, once for each key. None if the Hub does not supply them now."""

        def run_check() -> Record:
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    return check(_small_files(weights, encoder, self.store, Path(scratch)))
            except (MachineError, MissingRevisionError):
                raise
            except Exception:
                # Extracting again will show the user what is at fault, if anything is.
                return if_it_fails

        if key not in self._findings:
            try:
                self._findings[key] = recorded_once(self.path(key), run_check)
            except (MachineError, MissingRevisionError):
                self._findings[key] = None
                self.warnings.append(
                    "its stored results date from before models were checked against their files, and the Hub did not "
                    "supply those now. They are used as they are; plan again with the Hub in reach to check them."
                )
        return self._findings[key]
