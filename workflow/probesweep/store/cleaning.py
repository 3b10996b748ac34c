"""Finding the stored files that no study needs."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from probesweep.atomic import UNFINISHED
from probesweep.errors import ProbesweepError
from probesweep.formats import read_record
from probesweep.planning.plan import Plan
from probesweep.store.cells import CELL_FILE
from probesweep.store.registry import needs, record_path

FINGERPRINT = re.compile(r"[0-9a-f]{24}")
# A younger unfinished file may belong to a running job.
ABANDONED_SECONDS = 3600


def _ours(folder: Path, pattern: str) -> list[Path]:
    """Only what is named by a fingerprint: anything else in the store is the user's."""
    return [
        path
        for path in sorted(folder.glob(pattern))
        if not path.is_symlink() and all(FINGERPRINT.fullmatch(p.split(".")[0]) for p in path.relative_to(folder).parts)
    ]


def studies_of(plans: Sequence[Plan], forget: Collection[str]) -> tuple[list[dict[str, Any]], list[Path]]:
    """The needs of the given studies and of all others that have used the store; the records to forget."""
    own = {record_path(plan) for plan in plans}
    records = {}
    for path in set(_ours(plans[0].store_root / "studies", "*.json")) - own:
        if (record := read_record(path)) is None:
            raise ProbesweepError(f"{path} is damaged, so one study's needs are unknown. Delete it to go on.")
        records[path] = record
    if unknown := set(forget) - {record["name"] for record in records.values()}:
        known = ", ".join(sorted(record["name"] for record in records.values())) or "none"
        raise ProbesweepError(f"No other study named '{min(unknown)}' has used this store. The others are: {known}.")
    kept = [record for record in records.values() if record["name"] not in forget]
    return [*map(needs, plans), *kept], [path for path, record in records.items() if record["name"] in forget]


def unneeded(root: Path, studies: Sequence[dict[str, Any]]) -> Iterator[Path]:
    def any_needs(among: Sequence[dict[str, Any]] = studies, **wanted: str) -> bool:
        return any(all(value in study[key] for key, value in wanted.items()) for study in among)

    keeping = [study for study in studies if study["keep_embeddings"]]
    for path in _ours(root / "embeddings", "*/*.safetensors"):
        if not any_needs(keeping, encoders=path.parent.name, tasks=path.stem):
            yield path
    for path in _ours(root / "cells", "*/*.parquet"):
        match = CELL_FILE.fullmatch(path.name)
        if match and not any_needs(encoders=path.parent.name, tasks=match[1], measures=match[2]):
            yield path
    yield from (path for path in _ours(root / "tasks", "*.json") if not any_needs(tasks=path.stem))
    for kind in ("weights", "trained"):
        yield from (path for path in _ours(root / kind, "*") if not any_needs(models=path.name))
    active = {study["user"] for study in studies}
    for folder in _ours(root / "transient", "*"):
        yield from _ours(folder, "*") if folder.name not in active else ()
    for pattern in ("embeddings/*", "cells/*", "transient/*", "tasks", "weights", "trained"):
        for path in sorted(root.glob(f"{pattern}/{UNFINISHED}*")):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                yield path


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
