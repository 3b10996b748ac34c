"""Noticing checkpoints that are not the step that they claim to be, as many pythia-2.8b branches once were."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from probesweep.models.files import weight_hashes, weights_sha256
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, read_lock

T = TypeVar("T")

# With a warm-up from a learning rate of 0, the first update changes nothing. About step 2, reports differ.
SAME_BY_DESIGN = {0, 1}
DISPUTED = {0, 1, 2}
NAMES_SHOWN = 6


@dataclass(frozen=True)
class Sibling:
    """As much of a checkpoint as the search for twins needs."""

    model: str
    name: str
    step: int | None
    weights_key: str
    allow_identical_weights: bool
    last_step: int | None = None  # of the whole run, where that is known

    @classmethod
    def of(cls, c: Checkpoint) -> "Sibling":
        return cls(c.model, c.name, c.step, c.encoder.weights.key, c.allow_identical_weights, c.last_step)


@dataclass(frozen=True)
class Twins:
    checkpoints: list[Sibling]
    fatal: bool
    finding: str = "have identical weights"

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


def _step(checkpoint: Sibling) -> int:
    return checkpoint.step or 0


def _sharing(values: Iterable[tuple[Sibling, T | None]]) -> Iterator[list[Sibling]]:
    groups = defaultdict(list)
    for checkpoint, value in values:
        groups[value].append(checkpoint)
    return (group for value, group in groups.items() if value and len(group) > 1)


def _finding(checkpoints: list[Sibling], finding: str, certain: bool) -> Twins:
    excused = set(map(_step, checkpoints)) <= DISPUTED or checkpoints[0].allow_identical_weights
    return Twins(checkpoints, certain and not excused, finding)


def _whole_twins(files: dict[Sibling, str | None], locks: dict[Sibling, Lock]) -> list[list[Sibling]]:
    # An older lock has no tensors, but shares them with any checkpoint that has the same files.
    tensors = {files[checkpoint]: lock.tensors for checkpoint, lock in locks.items() if lock.tensors}
    return list(_sharing((checkpoint, tensors.get(weights, weights)) for checkpoint, weights in files.items()))


def _shared_pieces(locks: dict[Sibling, Lock], whole: list[list[Sibling]]) -> Iterator[Twins]:
    """A frozen matrix stays as it is from some step on. None that training has changed ever changes back."""
    pieces: dict[tuple[bool, str], dict[Sibling, str]] = defaultdict(dict)
    for checkpoint, lock in locks.items():
        for is_file, by_name in ((True, weight_hashes(lock.hashes)), (False, lock.matrices)):
            for name, digest in by_name.items():
                pieces[is_file, name][checkpoint] = digest
    found: dict[tuple[Sibling, ...], Twins] = {}
    for (is_file, name), digests in sorted(pieces.items(), key=lambda piece: not piece[0][0]):
        for group in _sharing(digests.items()):
            if set(map(_step, group)) <= DISPUTED or any(set(group) <= set(twins) for twins in whole):
                continue
            first, last = _step(group[0]), _step(group[-1])
            between = next((c for c in digests if first < _step(c) < last and c not in group), None)
            if between:
                found[tuple(group)] = _finding(group, f"have an identical {name}, but {between.name} another", True)
            elif (is_file or len(group) < len(digests)) and not group[0].allow_identical_weights:
                finding = f"have an identical {name}: either that part was frozen, or a checkpoint is mislabelled"
                found.setdefault(tuple(group), Twins(group, False, finding))
    yield from found.values()


def _like_main(run: list[Sibling], locks: dict[Sibling, Lock]) -> Iterator[Twins]:
    """The Hub's `main` is as a rule the end of the run."""
    last_step = max(checkpoint.last_step or _step(checkpoint) for checkpoint in run)
    for checkpoint, lock in locks.items():
        is_early = _step(checkpoint) < last_step
        if lock.as_main and len(lock.as_main) == len(weight_hashes(lock.hashes)):
            if is_early:
                yield _finding([checkpoint], "has weights identical to those of the Hub's `main`", True)
        elif lock.as_main:
            shard = lock.as_main[0]
            later = [other.hashes.get(shard) for c, other in locks.items() if _step(c) > _step(checkpoint)]
            was_trained = bool(checkpoint.last_step or set(later) - {None, lock.hashes[shard]})
            yield _finding([checkpoint], f"has a {shard} identical to the Hub's `main`", is_early and was_trained)


def find_twins(hashes: Iterable[tuple[Sibling, str | None]], store: Store) -> list[Twins]:
    """`hashes` has the SHA-256 of each checkpoint's weights, where known. The store adds what is inside them."""
    runs: dict[str, dict[Sibling, str | None]] = defaultdict(dict)
    for checkpoint, weights in sorted(hashes, key=lambda pair: _step(pair[0])):
        if checkpoint.step is not None:
            runs[checkpoint.model][checkpoint] = weights
    found: list[Twins] = []
    for files in runs.values():
        locks = {c: lock for c in files if (lock := read_lock(store.lock(c.weights_key)))}
        files = {
            c: weights or (weights_sha256(locks[c].hashes) if c in locks else None) for c, weights in files.items()
        }
        whole = _whole_twins(files, locks)
        twins = [_finding(g, "have identical weights", True) for g in whole if set(map(_step, g)) != SAME_BY_DESIGN]
        twins += _shared_pieces(locks, whole)
        for like_main in _like_main(list(files), locks):
            # Once is enough for each checkpoint.
            if not any(like_main.checkpoints[0] in t.checkpoints and t.fatal >= like_main.fatal for t in twins):
                twins.append(like_main)
        found += twins
    return found
