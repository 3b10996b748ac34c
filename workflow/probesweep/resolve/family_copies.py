"""Finding members of a family that are one run, and so are no replicates of each other.

Replicates may start alike, but they end apart. So a member is a copy if its last checkpoint is also a checkpoint of
another member. Each checkpoint has a set of identifiers, and two that share any identifier count as the same.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint, Origin
from probesweep.models.files import weights_sha256
from probesweep.resolve.checkpoint_lists import PLACEHOLDER, local_folder
from probesweep.resolve.paths import locate
from probesweep.resolve.study_file import Study
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock
from probesweep.study.model_specs import Checkpoints, ModelSpec
from probesweep.training.runs import TrainingRun


@dataclass(frozen=True)
class CopiedRun:
    checkpoints: list[Checkpoint]  # all those of the copy
    last: Checkpoint  # of the copy
    original: Checkpoint  # the other member's checkpoint that it matches

    def __str__(self) -> str:
        if self.last.encoder.weights.kind == self.original.encoder.weights.kind == "trained":
            cause = "the same `train` recipe"
            cure = "Give each recipe its own `seed`"
        else:
            cause = f"the same source or weights, up to {self.last.name} of '{self.last.model}'"
            cure = "Give each the `source` of a run of its own"
        return (
            f"family '{self.last.family}': the models '{self.original.model}' and '{self.last.model}' are the same run "
            f"({cause}), so they are not independent replicates. {cure}, or take one out of the family."
        )


def _address(spec: ModelSpec, training: TrainingRun | None, study_folder: Path) -> Hashable | None:
    """What names the whole run, whichever of its steps are probed. None if the entry names checkpoints one by one."""
    if training:
        recipe = {key: value for key, value in training.recipe.settings().items() if key != "save_steps"}
        corpus = training.corpus and training.corpus.key
        return fingerprint(recipe, corpus, training.teacher and training.teacher.encoder.identity)
    checkpoints = spec.checkpoints or Checkpoints()
    if any(entry.source or entry.revision for entry in checkpoints.steps or ()):
        return None
    source = spec.source or ""
    if not PLACEHOLDER.search(source) and local_folder(source, study_folder):
        source = str(locate(source, study_folder).resolve())
    # One repository or folder may hold several runs, as branches or subfolders.
    return source, checkpoints.revision


def _file_identifiers(origin: Origin, store: Store) -> set[Hashable | None]:
    identifiers: set[Hashable | None] = {origin.key, origin.weights_sha256}
    if lock := read_lock(store.lock(origin.key)):
        identifiers |= {weights_sha256(lock.hashes), lock.tensors}
    return identifiers


def _identifiers(checkpoint: Checkpoint, known: Hashable | None, store: Store) -> set[Hashable]:
    """They leave out the dtype, pooling and tokenizer, which change how weights are read and not whose they are."""
    encoder = checkpoint.encoder
    own = {known, *_file_identifiers(encoder.weights, store)} - {None}
    if encoder.base:
        # One adapter on two bases gives two models.
        return set(product(own, _file_identifiers(encoder.base, store) - {None}))
    return own


def find_copied_runs(
    checkpoints: Sequence[Checkpoint], known: Mapping[Checkpoint, Hashable | None], store: Store
) -> Iterator[CopiedRun]:
    """`known` has one more identifier for a checkpoint: its run's address, or the hash that extraction recorded."""
    families: dict[str, dict[str, list[Checkpoint]]] = defaultdict(lambda: defaultdict(list))
    for checkpoint in checkpoints:
        if checkpoint.family and not checkpoint.encoder.untrained:
            families[checkpoint.family][checkpoint.model].append(checkpoint)

    for runs in families.values():
        identifiers = {}
        for run in runs.values():
            for checkpoint in run:
                identifiers[checkpoint] = _identifiers(checkpoint, known.get(checkpoint), store)
        for earlier, later in combinations(runs.values(), 2):
            for copy, other in ((later, earlier), (earlier, later)):
                same = [checkpoint for checkpoint in other if identifiers[checkpoint] & identifiers[copy[-1]]]
                if same:
                    whole_model = [checkpoint for checkpoint in checkpoints if checkpoint.model == copy[-1].model]
                    yield CopiedRun(whole_model, copy[-1], same[-1])
                    break


def refuse_copied_runs(
    study: Study, checkpoints: list[Checkpoint], trainings: Mapping[str, TrainingRun], store: Store, study_folder: Path
) -> None:
    """What planning can know. Weights that are still to be downloaded or trained are compared for the tables."""
    addresses = {
        spec.name: _address(spec, trainings.get(spec.name), study_folder) for spec in study.models if spec.family
    }
    known = {checkpoint: addresses[checkpoint.model] for checkpoint in checkpoints if checkpoint.family}
    for copy in find_copied_runs(checkpoints, known, store):
        raise ProbesweepError(str(copy))
