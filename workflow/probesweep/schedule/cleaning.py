"""What each study needs from the store, and finding the files that none needs."""

import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from probesweep.atomic import UNFINISHED
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import FINGERPRINT
from probesweep.formats import DAMAGED, read_record
from probesweep.products.registry import PRODUCTS
from probesweep.products.vectors import Vectors
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.resolve.run_history import irreplaceable_encoders
from probesweep.store.layout import Store

# A younger unfinished file may belong to a running job.
ABANDONED_SECONDS = 3600
# The lists of fingerprints in a study's record. Release 0.2 reads them too, if it shares the store.
FINGERPRINT_LISTS = ("encoders", "tasks", "measures", "models")

Needs = dict[str, Any]


def record_path(store: Store) -> Path:
    return store.root / "studies" / f"{store.study_id}.json"


def needs_of(resolved: ResolvedStudy) -> Needs:
    """The record of all the fingerprints in the names of a study's files."""
    store = resolved.store
    keys = [f"tasks/{task.fingerprint}" for task in resolved.tasks]
    for product in [*resolved.requested, *resolved.products.values()]:
        keys += product.keys_to_keep(store)
    lists: dict[str, set[str]] = {name: set() for name in FINGERPRINT_LISTS}
    for key in keys:
        folder, *encoders, name = key.split("/")
        first, *measures = name.split(".")
        lists["encoders"].update(encoders)
        lists["models" if folder in ("weights", "trained") else "tasks"].add(first)
        lists["measures"].update(measures)
    record = {"name": resolved.study.name, "user": store.study_id, "keep_embeddings": store.keep_embeddings}
    return record | {name: sorted(fingerprints) for name, fingerprints in lists.items()}


def studies_of(given: Sequence[ResolvedStudy], forget: Collection[str]) -> tuple[list[Needs], list[Path]]:
    """The needs of the given studies and of all others that have used the store, and the records to forget."""
    own = {record_path(resolved.store) for resolved in given}
    records = {}
    for path in set(_named_by_fingerprints(given[0].store.root, "studies/*.json")) - own:
        record = read_record(path)
        if record is None:
            raise ProbesweepError(f"{path} is damaged, so one study's needs are unknown. Delete it to go on.")
        records[path] = record
    names = {record["name"] for record in records.values()}
    if unknown := set(forget) - names:
        known = ", ".join(sorted(names)) or "none"
        raise ProbesweepError(f"No other study named '{min(unknown)}' has used this store. The others are: {known}.")
    kept = [record for record in records.values() if record["name"] not in forget]
    forgotten = [path for path, record in records.items() if record["name"] in forget]
    return [*map(needs_of, given), *kept], forgotten


def unneeded(root: Path, studies: Sequence[Needs]) -> Iterator[Path]:
    """A stored file is needed if one study's record has every fingerprint in its path.

    The results of a deleted checkpoint can never be made again, so they stay even if no study asks for them now.
    """
    irreplaceable = irreplaceable_encoders(Store(root, studies[0]["user"]))
    patterns = dict.fromkeys(product.stored_as for product in PRODUCTS)
    for pattern in patterns:
        keeping = [study for study in studies if study["keep_embeddings"] or pattern != Vectors.stored_as]
        needed = [_fingerprints_of(study) for study in keeping]
        for path in _named_by_fingerprints(root, pattern):
            if pattern != Vectors.stored_as and path.parent.name in irreplaceable and path.suffix != DAMAGED:
                continue
            in_path = _fingerprints_in(path, root)
            if path.suffix == DAMAGED or not any(in_path <= fingerprints for fingerprints in needed):
                yield path

    study_ids = {study["user"] for study in studies}
    for path in _named_by_fingerprints(root, "transient/*/*"):
        if path.parent.name not in study_ids:
            yield path
    yield from (folder for folder in _named_by_fingerprints(root, "held/*") if folder.name not in study_ids)
    for folder in _named_by_fingerprints(root, "runs/*"):
        if folder.name not in study_ids:
            yield folder
        else:
            # The latest run may still be going on.
            for number in Store(root, folder.name).run_numbers()[:-1]:
                yield folder / f"run-{number}"

    for pattern in [*patterns, "transient/*/*"]:
        for path in sorted(root.glob(f"{pattern.removesuffix('*')}{UNFINISHED}*")):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                yield path


def _fingerprints_of(study: Needs) -> set[str]:
    return {fingerprint for name in FINGERPRINT_LISTS for fingerprint in study[name]} | {study["user"]}


def _fingerprints_in(path: Path, root: Path) -> set[str]:
    """A cell file's third part is its layers, which can look like a fingerprint."""
    _, *folders, name = path.relative_to(root).parts
    return {*folders, *filter(FINGERPRINT.fullmatch, name.split(".")[:2])}


def _named_by_fingerprints(root: Path, pattern: str) -> list[Path]:
    """Anything in the store that is not named by fingerprints is the user's, and is never touched."""
    found = []
    for path in sorted(root.glob(pattern)):
        names = path.relative_to(root).parts[1:]
        if not path.is_symlink() and all(FINGERPRINT.fullmatch(name.partition(".")[0]) for name in names):
            found.append(path)
    return found
