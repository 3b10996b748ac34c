"""Noticing that two steps of a model have the same weights, as most pythia-2.8b branches once did."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from probesweep.models.files import weights_sha256
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock

# With a warm-up from a learning rate of 0, the first update changes nothing. About step 2, reports differ.
SAME_BY_DESIGN = {0, 1}
DISPUTED = {0, 1, 2}


@dataclass(frozen=True)
class Sibling:
    """As much of a checkpoint as the search for twins needs."""

    model: str
    name: str
    step: int | None
    weights_key: str
    allow_identical_weights: bool

    @classmethod
    def of(cls, c: Checkpoint) -> "Sibling":
        return cls(c.model, c.name, c.step, c.encoder.weights.key, c.allow_identical_weights)


@dataclass(frozen=True)
class Twins:
    checkpoints: list[Sibling]
    fatal: bool

    def __str__(self) -> str:
        names = " and ".join(checkpoint.name for checkpoint in self.checkpoints)
        found = f"model '{self.checkpoints[0].model}': {names} have identical weights"
        if not self.fatal:
            return f"{found}."
        return (
            f"{found}, so at least one is not the step that it claims to be. List the wrong ones under "
            "`checkpoints: {exclude: [...]}`, or set `allow_identical_weights: true` if this is intended."
        )


def locked_weights(store: Store, checkpoint: Sibling) -> str | None:
    lock = read_lock(store.lock(checkpoint.weights_key))
    return weights_sha256(lock.hashes) if lock else None


def find_twins(hashes: Iterable[tuple[Sibling, str | None]]) -> list[Twins]:
    sharing = defaultdict(list)
    for checkpoint, weights in hashes:
        if weights and checkpoint.step is not None:
            sharing[checkpoint.model, weights].append(checkpoint)
    return [
        Twins(checkpoints, fatal=not steps <= DISPUTED and not checkpoints[0].allow_identical_weights)
        for checkpoints in sharing.values()
        if len(steps := {checkpoint.step for checkpoint in checkpoints}) > 1 and steps != SAME_BY_DESIGN
    ]
