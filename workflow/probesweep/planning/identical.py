"""Noticing that two steps of a model have the same weights, as most pythia-2.8b branches once did."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from probesweep.models.files import weights_sha256
from probesweep.planning.plan import Checkpoint, Plan
from probesweep.store.locks import read_lock
from probesweep.study.study import Study

# With a warm-up from a learning rate of 0, the first update changes nothing. About step 2, reports differ.
SAME_BY_DESIGN = {0, 1}
DISPUTED = {0, 1, 2}


@dataclass(frozen=True)
class Twins:
    checkpoints: list[Checkpoint]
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


def locked_weights(plan: Plan, checkpoint: Checkpoint) -> str | None:
    lock = read_lock(plan.store.lock(checkpoint.encoder.weights.key))
    return weights_sha256(lock.hashes) if lock else None


def find_twins(study: Study, hashes: Iterable[tuple[Checkpoint, str | None]]) -> list[Twins]:
    sharing = defaultdict(list)
    for checkpoint, weights in hashes:
        if weights and checkpoint.step is not None:
            sharing[checkpoint.model, weights].append(checkpoint)
    allowed = {model.name for model in study.models if model.allow_identical_weights}
    return [
        Twins(checkpoints, fatal=not steps <= DISPUTED and model not in allowed)
        for (model, _), checkpoints in sharing.items()
        if len(steps := {checkpoint.step for checkpoint in checkpoints}) > 1 and steps != SAME_BY_DESIGN
    ]
