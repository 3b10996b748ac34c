"""Task files on the Hub. Each is downloaded once, during planning, and then locked to its commit and hash."""

from collections import defaultdict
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
from probesweep.study.task_specs import FileTask, TaskSpec
from probesweep.tasks.files.table import InputFile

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
    """A branch's lock names a commit, so all its files come from that one. A commit's lock has their hashes."""
    return store.lock(fingerprint("dataset", repo, revision))


def _pinned_commit(repo: str, name: str, pinned: list[str]) -> str | None:
    for address in map(_parse, pinned):
        if address.repo == repo and address.name == name:
            return address.revision
    return None


def fetch_dataset_file(written: str, spec: FileTask, store: Store, pinned: Iterable[str] = ()) -> tuple[str, Path]:
    """The file's address at its commit, and its path in the store. `pinned` has the addresses of an earlier run."""
    repo, revision, name = _parse(written)
    pinned = [address for address in pinned if address.startswith(SCHEME)]
    hub = Hub(store.cache, repo_type="dataset")
    branch_lock = read_lock(_lock_path(store, repo, revision))
    commit = _pinned_commit(repo, name, pinned) or (branch_lock and branch_lock.commit)
    listing = None
    if not commit:
        listing = hub.listing(repo, revision)
        commit = listing.commit

    commit_lock = read_lock(_lock_path(store, repo, commit))
    hashes = commit_lock.hashes if commit_lock else {}
    path = store.data / "hub" / repo / commit / name
    if not path.is_file() or file_sha256(path) != hashes.get(name):
        listing = listing or hub.listing(repo, commit)
        if name not in listing.checksums:
            raise ProbesweepError(f"{repo} has no file {name} at {commit[:12]}. {suggestion(name, listing.checksums)}")
        InputFile(written, spec).check_limits(bytes=listing.sizes[name])
        with replacing(path) as scratch, TemporaryDirectory(dir=path.parent) as folder:
            hub.fetch(repo, listing, name, Path(folder)).replace(scratch)
            sha256 = file_sha256(scratch)
            if hashes.setdefault(name, sha256) != sha256:
                raise ProbesweepError(f"{written} arrived with SHA-256 {sha256}, but is locked to {hashes[name]}.")
        write_lock(_lock_path(store, repo, commit), Lock(repo, commit, hashes))
    # The revision may be the commit itself, whose lock was just written.
    if not pinned and not read_lock(_lock_path(store, repo, revision)):
        write_lock(_lock_path(store, repo, revision), Lock(repo, commit, {}))
    return f"{SCHEME}datasets/{repo}@{commit}/{name}", path


def refresh_datasets(specs: Iterable[TaskSpec], store: Store) -> Iterator[str]:
    """Lock each branch to its newest commit, and yield a line for each that moved. Old commits' files stay."""
    names_by_branch = defaultdict(list)
    for spec in specs:
        for written in spec.files.values() if isinstance(spec, FileTask) else ():
            if written.startswith(SCHEME):
                repo, revision, name = _parse(written)
                names_by_branch[repo, revision].append(name)

    for (repo, revision), names in names_by_branch.items():
        lock = read_lock(_lock_path(store, repo, revision))
        if not lock:
            continue
        try:
            listing = Hub(store.cache, repo_type="dataset").listing(repo, revision)
            for name in names:
                if name not in listing.checksums:
                    raise MissingRevisionError(f"{repo} at '{revision}' no longer has {name}.")
        except MissingRevisionError as error:
            yield f"{error} It stays at {lock.commit:.12}."
            continue
        if listing.commit != lock.commit:
            write_lock(_lock_path(store, repo, revision), Lock(repo, listing.commit, {}))
            yield f"{repo} at '{revision}' moved from {lock.commit:.12} to {listing.commit:.12}."
