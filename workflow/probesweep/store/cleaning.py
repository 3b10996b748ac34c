"""What each study needs from the store, and finding the files that none needs."""

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from probesweep.atomic import UNFINISHED
from probesweep.errors import ProbesweepError
from probesweep.formats import DAMAGED, read_record
from probesweep.store.cells import CELL_FILE
from probesweep.store.graph import ENDED, Graph
from probesweep.store.layout import Store
from probesweep.store.likelihoods import likelihoods_path
from probesweep.store.resolved import ResolvedStudy

FINGERPRINT = re.compile(r"[0-9a-f]{24}")
# A younger unfinished file may belong to a running job.
ABANDONED_SECONDS = 3600


def record_path(store: Store) -> Path:
    return store.root / "studies" / f"{store.user}.json"


def needs(resolved: ResolvedStudy) -> dict[str, Any]:
    study, store = resolved.study, resolved.store
    origins = [origin for checkpoint in resolved.checkpoints for origin in checkpoint.encoder.origins]
    wanted = [item for subject in resolved.subjects for item in resolved.wanted(subject)]
    pairs = [likelihoods_path(store, c.encoder, task) for c in resolved.checkpoints for task in resolved.pair_tasks(c)]
    trained = {key for training in resolved.trainings.values() for key in training.keys}
    return {
        "name": study.name,
        "user": store.user,
        "encoders": sorted({item.folder for item in wanted} | {path.parent.name for path in pairs}),
        "tasks": sorted({n for t in resolved.tasks for n in (t.fingerprint, t.examples)} | {p.stem for p in pairs}),
        "measures": sorted({measure.fingerprint for item in wanted for measure in item.measures}),
        "models": sorted({o.key for o in origins if o.part != "model" or study.keep_weights} | trained),
        "keep_embeddings": study.keep_embeddings,
    }


def _ours(folder: Path, pattern: str) -> list[Path]:
    """Only what is named by a fingerprint: anything else in the store is the user's."""
    return [
        path
        for path in sorted(folder.glob(pattern))
        if not path.is_symlink() and all(FINGERPRINT.fullmatch(p.split(".")[0]) for p in path.relative_to(folder).parts)
    ]


def studies_of(given: Sequence[ResolvedStudy], forget: Collection[str]) -> tuple[list[dict[str, Any]], list[Path]]:
    """The needs of the given studies and of all others that have used the store; the records to forget."""
    own = {record_path(resolved.store) for resolved in given}
    records = {}
    for path in set(_ours(given[0].store.root / "studies", "*.json")) - own:
        if (record := read_record(path)) is None:
            raise ProbesweepError(f"{path} is damaged, so one study's needs are unknown. Delete it to go on.")
        records[path] = record
    if unknown := set(forget) - {record["name"] for record in records.values()}:
        known = ", ".join(sorted(record["name"] for record in records.values())) or "none"
        raise ProbesweepError(f"No other study named '{min(unknown)}' has used this store. The others are: {known}.")
    kept = [record for record in records.values() if record["name"] not in forget]
    return [*map(needs, given), *kept], [path for path, record in records.items() if record["name"] in forget]


def _superseded_runs(folder: Path) -> Iterator[Path]:
    """Those before the last that ended, and of which it used no job. A later one may be going on."""
    if graph := Graph.load(folder / ENDED):
        used = {int(job.run.removeprefix("run-")) for job in graph.jobs.values()}
        old = (folder / f"run-{number}" for number in range(max(used, default=0)) if number not in used)
        yield from filter(Path.is_dir, old)


def unneeded(root: Path, studies: Sequence[dict[str, Any]]) -> Iterator[Path]:
    def any_needs(among: Sequence[dict[str, Any]] = studies, **wanted: str) -> bool:
        return any(all(value in study[key] for key, value in wanted.items()) for study in among)

    keeping = [study for study in studies if study["keep_embeddings"]]
    for pattern, among in (("embeddings", keeping), ("likelihoods", studies)):
        for path in _ours(root / pattern, "*/*"):
            if path.suffix == DAMAGED or not any_needs(among, encoders=path.parent.name, tasks=path.stem):
                yield path
    for path in _ours(root / "cells", "*/*"):
        match = CELL_FILE.fullmatch(path.name)
        if path.suffix == DAMAGED or (
            match and not any_needs(encoders=path.parent.name, tasks=match[1], measures=match[2])
        ):
            yield path
    yield from (path for path in _ours(root / "tasks", "*.json") if not any_needs(tasks=path.stem))
    for kind in ("weights", "trained"):
        yield from (path for path in _ours(root / kind, "*") if not any_needs(models=path.stem))
    active = {study["user"] for study in studies}
    for folder in _ours(root / "transient", "*"):
        yield from _ours(folder, "*") if folder.name not in active else ()
    for folder in _ours(root / "runs", "*"):
        yield from _superseded_runs(folder) if folder.name in active else [folder]
    for pattern in ("embeddings/*", "likelihoods/*", "cells/*", "transient/*", "tasks", "weights", "trained"):
        for path in sorted(root.glob(f"{pattern}/{UNFINISHED}*")):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                yield path


def size_of(path: Path) -> int:
    """Links count as themselves. Other studies may delete files meanwhile."""
    total = path.lstat().st_size if path.is_file() else 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(folder, name).lstat().st_size
    return total


def size_in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
