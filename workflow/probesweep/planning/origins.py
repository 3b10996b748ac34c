"""Fingerprinting the files of a checkpoint or tokenizer from what is known before any job runs."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.files import (
    CONFIG,
    Part,
    has_tokenizer,
    local_hashes,
    read_shape,
    weights_sha256,
)
from probesweep.models.known import known_shape
from probesweep.models.shape import Shape
from probesweep.planning.pins import Pins
from probesweep.planning.suites import Member, local_folder
from probesweep.store.checkpoints import Origin
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock

REVISIONS_TRIED_FOR_SHAPE = 3


def hub_key(source: str, revision: str, part: Part, code: bool) -> str:
    return fingerprint("hub", source, revision, part, code)


@dataclass(frozen=True)
class Origins:
    store: Store
    study_folder: Path
    pins: Pins
    code: bool

    def hub(self, source: str, revision: str, part: Part) -> Origin:
        key = hub_key(source, revision, part, self.code)
        commit = self.pins.commits.get((source, revision))
        commit = commit or (read_record(self.store.refreshed(key)) or {}).get("commit")
        # Any commit but the locked one gets files of its own, so that nothing stored goes stale.
        if commit:
            own, lock = hub_key(source, commit, part, self.code), read_lock(self.store.lock(key))
            if self.store.lock(own).exists() or not lock or lock.commit != commit:
                key = own
        folder = self.store.weights(key, keep=part == "tokenizer")
        return Origin(kind="hub", part=part, key=key, source=source, folder=folder, revision=revision, commit=commit)

    def local(self, source: str, folder: Path, part: Part) -> Origin:
        hashes = local_hashes(folder, part, self.code, self.store.hashes)
        key, weights = fingerprint(hashes), weights_sha256(hashes)
        return Origin(kind="local", part=part, key=key, source=source, folder=folder, weights_sha256=weights)

    def tokenizer(self, written: str | None, member: Member) -> Origin | None:
        if written and not (folder := local_folder(written.partition("@")[0], self.study_folder)):
            source, _, revision = written.partition("@")
            return self.hub(source, revision or "main", "tokenizer")
        if written:
            candidates = [folder] if folder else []
        elif member.folder:
            candidates = [member.folder, member.folder.parent]
        else:
            return None
        for folder in filter(has_tokenizer, candidates):
            return self.local(written or member.source, folder, "tokenizer")
        raise ProbesweepError(
            f"There is no tokenizer in {' or '.join(map(str, candidates))}. "
            "Set the model's `tokenizer` to a Hub id or a folder."
        )

    def hub_shape(self, members: Sequence[Member]) -> Shape:
        """From the store, from the list of known models, or else from the Hub, once."""
        for member in reversed(members):
            if record := read_record(self.store.shape(member.source, member.revision or "")):
                return Shape(**record)
        known = known_shape(members[-1].source)
        # Another endpoint may serve another model under a well-known name.
        if known and not os.environ.get("HF_ENDPOINT"):
            return known
        try:
            return self._ask_for_shape(members)
        except ProbesweepError:
            if known:
                return known
            raise

    def _ask_for_shape(self, members: Sequence[Member]) -> Shape:
        from probesweep.models.hub import Hub, MissingRevisionError

        hub = Hub(self.store.cache)

        def ask(member: Member) -> Shape:
            origin = self.hub(member.source, member.revision or "", "model")
            listing = hub.listing(member.source, origin.commit or origin.revision or "")
            with tempfile.TemporaryDirectory() as folder:
                shape = read_shape(hub.fetch(member.source, listing, CONFIG, Path(folder)).parent)
            write_record(self.store.shape(member.source, member.revision or ""), asdict(shape))
            return shape

        # One missing checkpoint must not stop the others.
        for member in members[:0:-1][:REVISIONS_TRIED_FOR_SHAPE]:
            with suppress(MissingRevisionError):
                return ask(member)
        return ask(members[0])
