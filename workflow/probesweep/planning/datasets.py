"""Task files on the Hub. Each is fetched once, while planning, and then held to its commit and hash."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from probesweep.atomic import replacing
from probesweep.errors import ProbesweepError, suggestion
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.models.hub import Hub, MissingRevisionError
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, read_lock, write_lock
from probesweep.study.tasks import FileTask, TaskSpec
from probesweep.tasks.files import limits
from probesweep.tasks.files.source import Source

SCHEME = "hf://"


class _Address(NamedTuple):
    repo: str
    revision: str
    name: str


def _parse(written: str) -> _Address:
    from huggingface_hub import parse_hf_uri

    try:
        uri = parse_hf_uri(written)
    except ValueError:
        uri = None
    if not uri or uri.type != "dataset" or not uri.path_in_repo or ".." in Path(uri.path_in_repo).parts:
        raise ProbesweepError(f"'{written}' names no file. Write hf://datasets/OWNER/NAME[@REVISION]/PATH.")
    return _Address(uri.id, uri.revision or "main", uri.path_in_repo)


def _lock_path(store: Store, repo: str, revision: str) -> Path:
    """A branch's lock has its commit, so that all its files come from one. A commit's lock has their hashes."""
    return store.lock(fingerprint("dataset", repo, revision))


def fetch_dataset_file(written: str, spec: FileTask, store: Store, pinned: Iterable[str] = ()) -> tuple[str, Path]:
    """The file's address at its commit, and its path in the store. `pinned` has the addresses of an earlier run."""
    repo, revision, name = _parse(written)
    earlier = [_parse(address) for address in pinned if address.startswith(SCHEME)]
    commit = next((address.revision for address in earlier if (address.repo, address.name) == (repo, name)), None)
    hub, listing = Hub(store.cache, repo_type="dataset"), None
    if not commit and (lock := read_lock(_lock_path(store, repo, revision))):
        commit = lock.commit
    if not commit:
        listing = hub.listing(repo, revision)
        commit = listing.commit
    hashes = lock.hashes if (lock := read_lock(_lock_path(store, repo, commit))) else {}
    path = store.data / "hub" / repo / commit / name
    if not path.is_file() or file_sha256(path) != hashes.get(name):
        listing = listing or hub.listing(repo, commit)
        if name not in listing.checksums:
            raise ProbesweepError(f"{repo} has no file {name} at {commit[:12]}. {suggestion(name, listing.checksums)}")
        limits.check(Source(written, spec), bytes=listing.sizes[name])
        with replacing(path) as scratch, TemporaryDirectory(dir=path.parent) as folder:
            hub.fetch(repo, listing, name, Path(folder)).replace(scratch)
            if hashes.setdefault(name, found := file_sha256(scratch)) != found:
                raise ProbesweepError(f"{written} arrived with SHA-256 {found}, but is locked to {hashes[name]}.")
        write_lock(_lock_path(store, repo, commit), Lock(repo, commit, hashes))
    if not earlier and not read_lock(_lock_path(store, repo, revision)):
        write_lock(_lock_path(store, repo, revision), Lock(repo, commit, {}))
    return f"{SCHEME}datasets/{repo}@{commit}/{name}", path


def refresh_datasets(specs: Iterable[TaskSpec], store: Store) -> Iterator[str]:
    """Yields a line for each revision that moved. What was stored for the old commit stays."""
    files = [file for spec in specs if isinstance(spec, FileTask) for file in spec.files.values()]
    addresses = [_parse(file) for file in files if file.startswith(SCHEME)]
    for repo, revision in dict.fromkeys(address[:2] for address in addresses):
        if not (lock := read_lock(_lock_path(store, repo, revision))):
            continue
        try:
            listing = Hub(store.cache, repo_type="dataset").listing(repo, revision)
            if gone := [a.name for a in addresses if a[:2] == (repo, revision) and a.name not in listing.checksums]:
                raise MissingRevisionError(f"{repo} at '{revision}' no longer has {gone[0]}.")
        except MissingRevisionError as error:
            yield f"{error} It stays at {lock.commit:.12}."
            continue
        if listing.commit != lock.commit:
            write_lock(_lock_path(store, repo, revision), Lock(repo, listing.commit, {}))
            yield f"{repo} at '{revision}' moved from {lock.commit:.12} to {listing.commit:.12}."
