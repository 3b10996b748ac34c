"""Fingerprinting the files of a checkpoint or tokenizer from what is known before any job runs."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record
from probesweep.models.files import Part, file_names, local_hashes, weights_sha256
from probesweep.models.hub import Hub, MissingRevisionError
from probesweep.models.known import known_shape
from probesweep.models.outline import Outline, folder_outline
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

    # One look at each folder spares a look for each of thousands of checkpoints.
    @cached_property
    def _refreshed(self) -> set[str]:
        return {name.partition(".")[0] for name in file_names(self.store.lock("").parent) if name.count(".") > 1}

    @cached_property
    def _has_outlines(self) -> bool:
        return self.store.shape("", "").parent.is_dir()

    def hub(self, source: str, revision: str, part: Part) -> Origin:
        key = hub_key(source, revision, part, self.code)
        commit = self.pins.commits.get((source, revision))
        if not commit and key in self._refreshed:
            commit = (read_record(self.store.refreshed(key)) or {}).get("commit")
        # Any commit but the locked one gets files of its own, so that nothing stored goes stale.
        if commit:
            own, lock = hub_key(source, commit, part, self.code), read_lock(self.store.lock(key))
            if self.store.lock(own).exists() or not lock or lock.commit != commit:
                key = own
        folder = self.store.weights(key, keep=part not in ("model", "adapter"))
        return Origin(kind="hub", part=part, key=key, source=source, folder=folder, revision=revision, commit=commit)

    def local(self, source: str, folder: Path, part: Part) -> Origin:
        hashes = local_hashes(folder, part, self.code, self.store.hashes)
        key, weights = fingerprint(hashes), weights_sha256(hashes)
        return Origin(kind="local", part=part, key=key, source=source, folder=folder, weights_sha256=weights)

    def named(self, written: str) -> Member:
        """A folder, or a Hub id with an optional @revision."""
        source, _, revision = written.partition("@")
        folder = local_folder(source, self.study_folder)
        return Member(
            written, None, None, written if folder else source, None if folder else revision or "main", folder
        )

    def of(self, member: Member, part: Part) -> Origin:
        if member.folder:
            return self.local(member.source, member.folder, part)
        return self.hub(member.source, member.revision or "", part)

    def outline(self, members: Sequence[Member]) -> Outline:
        """Of a folder; or of Hub checkpoints, from the store, from the list of known models, or else from the Hub."""
        if members[0].folder:
            return folder_outline(members[0].folder, self.code)
        for member in reversed(members) if self._has_outlines else ():
            if record := read_record(self.store.shape(member.source, member.revision or "")):
                # A record made without `trust_remote_code` does not know where the code is.
                if not self.code or "code" in record:
                    return Outline.from_record(record)
                with suppress(ProbesweepError):
                    return self._ask_for_outline(members)
                return Outline.from_record(record)
        known = known_shape(members[-1].source)
        # Another endpoint may serve another model under a well-known name.
        if known and not os.environ.get("HF_ENDPOINT"):
            return Outline(known)
        try:
            return self._ask_for_outline(members)
        except ProbesweepError:
            if known:
                return Outline(known)
            raise

    def _ask_for_outline(self, members: Sequence[Member]) -> Outline:
        hub = Hub(self.store.cache)

        def ask(member: Member) -> Outline:
            origin = self.of(member, "model")
            outline = hub.outline(member.source, origin.commit or origin.revision or "", self.code)
            write_record(self.store.shape(member.source, member.revision or ""), outline.record(self.code))
            return outline

        # One missing checkpoint must not stop the others.
        for member in members[:0:-1][:REVISIONS_TRIED_FOR_SHAPE]:
            with suppress(MissingRevisionError):
                return ask(member)
        return ask(members[0])
