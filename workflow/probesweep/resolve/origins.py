"""Finding where the files of a checkpoint or tokenizer come from, and their fingerprint, before any job runs."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.checkpoint import Origin
from probesweep.models.files import Part, file_names, local_hashes, weights_sha256
from probesweep.models.hub import Hub, MissingRevisionError
from probesweep.models.metadata import ModelMetadata, folder_metadata
from probesweep.models.shape import known_shape
from probesweep.resolve.checkpoint_lists import ListedCheckpoint, local_folder
from probesweep.resolve.pins import Pins
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock

REVISIONS_TRIED_FOR_SHAPE = 3


def hub_key(source: str, revision: str, part: Part, remote_code: bool) -> str:
    return fingerprint("hub", source, revision, part, remote_code)


@dataclass(frozen=True)
class OriginFinder:
    store: Store
    study_folder: Path
    pins: Pins
    remote_code: bool

    # These two list a folder once, which saves a look at the disk for each of thousands of checkpoints.
    @cached_property
    def _refreshed_keys(self) -> set[str]:
        names = file_names(self.store.lock("").parent)
        return {name.partition(".")[0] for name in names if name.count(".") > 1}

    @cached_property
    def _store_has_metadata(self) -> bool:
        return self.store.shape("", "").parent.is_dir()

    def location(self, written: str) -> ListedCheckpoint:
        """A `tokenizer` or `base` as written in a study: a folder, or a Hub id with an optional @revision."""
        source, _, revision = written.partition("@")
        if folder := local_folder(source, self.study_folder):
            return ListedCheckpoint(written, None, None, written, None, folder)
        return ListedCheckpoint(written, None, None, source, revision or "main", None)

    def origin(self, listed: ListedCheckpoint, part: Part) -> Origin:
        if not listed.folder:
            return self.hub_origin(listed.source, listed.revision or "", part)
        hashes = local_hashes(listed.folder, part, self.remote_code, self.store.hashes)
        return Origin(
            kind="local",
            part=part,
            key=fingerprint(hashes),
            source=listed.source,
            folder=listed.folder,
            weights_sha256=weights_sha256(hashes),
        )

    def hub_origin(self, source: str, revision: str, part: Part) -> Origin:
        key = hub_key(source, revision, part, self.remote_code)
        commit = self.pins.commits.get((source, revision))
        if not commit and key in self._refreshed_keys:
            commit = (read_record(self.store.refreshed(key)) or {}).get("commit")
        # Any commit but the locked one gets a key of its own, so that nothing stored goes stale.
        if commit:
            commit_key = hub_key(source, commit, part, self.remote_code)
            lock = read_lock(self.store.lock(key))
            if self.store.lock(commit_key).exists() or not lock or lock.commit != commit:
                key = commit_key
        folder = self.store.weights(key, keep=part not in ("model", "adapter"))
        return Origin(kind="hub", part=part, key=key, source=source, folder=folder, revision=revision, commit=commit)

    def metadata(self, checkpoints: Sequence[ListedCheckpoint]) -> ModelMetadata:
        """The metadata of one local checkpoint, or of a run's Hub checkpoints, which all have the same.

        For the Hub it comes from the store, from the list of known models, or else from the Hub itself.
        """
        if checkpoints[0].folder:
            return folder_metadata(checkpoints[0].folder, self.remote_code)
        if record := self._stored_metadata(checkpoints):
            # A record made without `trust_remote_code` does not say where the code is.
            if self.remote_code and "code" not in record:
                with suppress(ProbesweepError):
                    return self._fetch_metadata(checkpoints)
            return ModelMetadata.from_record(record)
        shape = known_shape(checkpoints[-1].source)
        # Another endpoint may serve another model under a well-known name.
        if shape and not os.environ.get("HF_ENDPOINT"):
            return ModelMetadata(shape, masked=not shape.causal)
        try:
            return self._fetch_metadata(checkpoints)
        except ProbesweepError:
            if shape:
                return ModelMetadata(shape, masked=not shape.causal)
            raise

    def _stored_metadata(self, checkpoints: Sequence[ListedCheckpoint]) -> dict[str, Any] | None:
        if self._store_has_metadata:
            for listed in reversed(checkpoints):
                if record := read_record(self.store.shape(listed.source, listed.revision or "")):
                    return record
        return None

    def _fetch_metadata(self, checkpoints: Sequence[ListedCheckpoint]) -> ModelMetadata:
        hub = Hub(self.store.cache)

        def fetch(listed: ListedCheckpoint) -> ModelMetadata:
            origin = self.origin(listed, "model")
            metadata = hub.metadata(listed.source, origin.commit or origin.revision or "", self.remote_code)
            write_record(self.store.shape(listed.source, listed.revision or ""), metadata.record(self.remote_code))
            return metadata

        # One missing checkpoint must not stop the others, so the latest few are tried, and then the first.
        first, *later = checkpoints
        for listed in reversed(later[-REVISIONS_TRIED_FOR_SHAPE:]):
            with suppress(MissingRevisionError):
                return fetch(listed)
        return fetch(first)
