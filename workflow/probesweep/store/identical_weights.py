"""Finding checkpoints that are not the step that they claim to be, as many pythia-2.8b branches once were."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from probesweep.models.checkpoint import Checkpoint
from probesweep.models.files import weight_hashes, weights_sha256
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, read_lock

# With a warm-up from a learning rate of 0, the first update changes nothing. Reports differ on the second.
SAME_BY_DESIGN = {0, 1}
MAY_BE_THE_SAME = {0, 1, 2}
NAMES_SHOWN = 6

Locks = Mapping[Checkpoint, Lock]


@dataclass(frozen=True)
class IdenticalWeights:
    checkpoints: list[Checkpoint]
    fatal: bool  # otherwise it is a warning
    finding: str

    def __str__(self) -> str:
        names = [checkpoint.name for checkpoint in self.checkpoints]
        if len(names) > NAMES_SHOWN and not self.fatal:
            names = [*names[:NAMES_SHOWN], f"{len(names) - NAMES_SHOWN} more"]
        found = f"model '{self.checkpoints[0].model}': {' and '.join(names)} {self.finding}"
        if not self.fatal:
            return f"{found}."
        return (
            f"{found}, so {'at least one' if len(names) > 1 else 'it'} is not the step that it claims to be. List the "
            "wrong ones under `checkpoints: {exclude: [...]}`, or set `allow_identical_weights: true` if this is "
            "intended."
        )


def find_identical_weights(hashes: Mapping[Checkpoint, str | None], store: Store) -> list[IdenticalWeights]:
    """`hashes` has the SHA-256 of each checkpoint's weights, or None where only its lock in the store knows it."""
    runs: dict[str, list[Checkpoint]] = defaultdict(list)
    for checkpoint in sorted(hashes, key=_step):
        if checkpoint.step is not None:
            runs[checkpoint.model].append(checkpoint)
    found = []
    for run in runs.values():
        found += _search_run(run, hashes, store)
    return found


def _search_run(
    run: list[Checkpoint], known_hashes: Mapping[Checkpoint, str | None], store: Store
) -> list[IdenticalWeights]:
    locks = {}
    hashes = {}
    for checkpoint in run:
        hashes[checkpoint] = known_hashes[checkpoint]
        if lock := read_lock(store.lock(checkpoint.encoder.weights.key)):
            locks[checkpoint] = lock
            hashes[checkpoint] = hashes[checkpoint] or weights_sha256(lock.hashes)

    # A format 1 lock has no digest of the tensors, but shares it with any checkpoint that has the same files.
    tensors = {hashes[checkpoint]: lock.tensors for checkpoint, lock in locks.items() if lock.tensors}
    copies = _groups_with_one_digest({checkpoint: tensors.get(sha256, sha256) for checkpoint, sha256 in hashes.items()})
    found = [_report(group, "have identical weights", True) for group in copies if _steps(group) != SAME_BY_DESIGN]
    found += _identical_parts(locks, copies)
    for like_main in _identical_to_main(run, locks):
        checkpoint = like_main.checkpoints[0]
        is_reported = any(checkpoint in other.checkpoints and other.fatal >= like_main.fatal for other in found)
        if not is_reported:
            found.append(like_main)
    return found


def _step(checkpoint: Checkpoint) -> int:
    return checkpoint.step or 0


def _steps(checkpoints: Iterable[Checkpoint]) -> set[int]:
    return {_step(checkpoint) for checkpoint in checkpoints}


def _groups_with_one_digest(digests: Mapping[Checkpoint, str | None]) -> list[list[Checkpoint]]:
    groups = defaultdict(list)
    for checkpoint, digest in digests.items():
        groups[digest].append(checkpoint)
    return [group for digest, group in groups.items() if digest and len(group) > 1]


def _report(checkpoints: list[Checkpoint], finding: str, certain: bool) -> IdenticalWeights:
    excused = _steps(checkpoints) <= MAY_BE_THE_SAME or checkpoints[0].allow_identical_weights
    return IdenticalWeights(checkpoints, certain and not excused, finding)


def _identical_parts(locks: Locks, copies: list[list[Checkpoint]]) -> list[IdenticalWeights]:
    """A frozen matrix stays the same from some step on. But a matrix that training has changed never changes back."""
    files: dict[str, dict[Checkpoint, str]] = defaultdict(dict)
    matrices: dict[str, dict[Checkpoint, str]] = defaultdict(dict)
    for checkpoint, lock in locks.items():
        for name, digest in weight_hashes(lock.hashes).items():
            files[name][checkpoint] = digest
        for name, digest in lock.matrices.items():
            matrices[name][checkpoint] = digest

    found: dict[tuple[Checkpoint, ...], IdenticalWeights] = {}
    for name, digests in [*files.items(), *matrices.items()]:
        for group in _groups_with_one_digest(digests):
            if _steps(group) <= MAY_BE_THE_SAME or any(set(group) <= set(copy) for copy in copies):
                continue
            between = [c for c in digests if _step(group[0]) < _step(c) < _step(group[-1]) and c not in group]
            if between:
                found[tuple(group)] = _report(group, f"have an identical {name}, but {between[0].name} another", True)
            elif (name in files or len(group) < len(digests)) and not group[0].allow_identical_weights:
                finding = f"have an identical {name}: either that part was frozen, or a checkpoint is mislabelled"
                found.setdefault(tuple(group), IdenticalWeights(group, False, finding))
    return list(found.values())


def _identical_to_main(run: list[Checkpoint], locks: Locks) -> Iterator[IdenticalWeights]:
    """The Hub's `main` branch is usually the end of the run, so an earlier step must differ from it."""
    last_step = max(checkpoint.last_step or _step(checkpoint) for checkpoint in run)
    for checkpoint, lock in locks.items():
        is_early = _step(checkpoint) < last_step
        if lock.as_main and len(lock.as_main) == len(weight_hashes(lock.hashes)):
            if is_early:
                yield _report([checkpoint], "has weights identical to those of the Hub's `main`", True)
        elif lock.as_main:
            shard = lock.as_main[0]
            later = {other.hashes.get(shard) for c, other in locks.items() if _step(c) > _step(checkpoint)}
            was_trained = bool(checkpoint.last_step or later - {None, lock.hashes[shard]})
            yield _report([checkpoint], f"has a {shard} identical to the Hub's `main`", is_early and was_trained)
