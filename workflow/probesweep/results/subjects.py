"""What the jobs recorded of each checkpoint, and the checkpoints whose records put them in doubt."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from probesweep.layers import layer_group
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.identical import Sibling, find_twins
from probesweep.store.layout import Store


@dataclass
class Subject:
    """What was found for one checkpoint, or for the bag of words."""

    checkpoint: Checkpoint | None
    extractions: dict[str, dict[str, Any]] = field(default_factory=dict)  # by task name
    contents: set[str] = field(default_factory=set)
    packages: set[tuple[str, str]] = field(default_factory=set)
    processors: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    rows: dict[str, list[Any]] = field(default_factory=dict)  # its share of each table
    analysed: dict[tuple[str, str, int], Any] = field(default_factory=dict)  # by analysis, task and layer
    missing: int = 0

    def __str__(self) -> str:
        return str(self.checkpoint or "bag of words")

    def recorded(self, key: str) -> Any:
        return next((extraction.get(key) for extraction in self.extractions.values()), None)

    def note_extraction(self, extraction: dict[str, Any]) -> None:
        self.contents.add(extraction["content"])
        self.packages |= extraction["packages"].items()

    def note(self, task: str, record: dict[str, Any]) -> None:
        self.processors.add(record["processor"])
        self.packages |= record["packages"].items()
        if extraction := record["extraction"]:
            self.extractions[task] = extraction
            self.note_extraction(extraction)

    def keys(self, study: str, task: str, layer: int | None = None) -> dict[str, Any]:
        if (c := self.checkpoint) is None:
            return {"study": study, "task": task}
        keys = {"model": c.model, "family": c.family, "checkpoint": c.name, "step": c.step, "tokens": c.tokens}
        if layer is not None:
            depth = c.encoder.shape.n_layers
            keys |= {"layer": layer, "n_layers": depth, "layer_group": layer_group(layer, depth)}
        return {"study": study, "task": task, **keys}


def faults(store: Store, subjects: list[Subject]) -> Iterator[tuple[list[Subject], str, bool]]:
    """Subjects whose cells are in doubt, why, and whether they must stay out of the tables."""
    found = {Sibling.of(c): subject for subject in subjects if (c := subject.checkpoint)}
    weights = [(c, subject.recorded("weights_sha256")) for c, subject in found.items()]
    for twins in find_twins(weights, store):
        yield [found[twin] for twin in twins.checkpoints], str(twins), twins.fatal
    for subject in subjects:
        if (checkpoint := subject.checkpoint) is None or not subject.extractions:
            continue
        if len(subject.contents) > 1:
            cure = "Run Snakemake with `--forcerun extract`."
            yield [subject], f"The stored cells of {checkpoint} come from different model files. {cure}", True
        if checkpoint.pinned_weights not in (None, subject.recorded("weights_sha256")):
            yield [subject], f"The weights of {checkpoint} are not the pinned ones. Drop `pin` to accept them.", True
