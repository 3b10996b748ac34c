"""Comparing what a study asks for with what the store holds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from probesweep.planning import costs
from probesweep.store.cells import CellFolder, mask_of
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.embeddings import whole_metadata
from probesweep.store.likelihoods import likelihoods_path
from probesweep.store.resolved import ResolvedStudy, Wanted
from probesweep.tasks.task import Task


@dataclass(slots=True)
class Probing:
    """The cells that one checkpoint lacks on one task."""

    wanted: Wanted
    layers: dict[str, list[int]]  # by measure
    prices: dict[str, costs.Price]  # of a cell, by measure
    stored: Path | None  # the vectors, if they are there already

    @property
    def seconds(self) -> float:
        return sum(self.prices[measure].seconds * len(layers) for measure, layers in self.layers.items())

    @property
    def vectors(self) -> str | None:
        name = self.stored.name if self.stored else f"{self.wanted.task.examples}.safetensors"
        return f"{self.wanted.folder}/{name}" if self.wanted.encoder else None


@dataclass(slots=True)
class Lack:
    """What is missing for one checkpoint, or for the bag of words."""

    checkpoint: Checkpoint | None
    embed: list[Task] = field(default_factory=list)
    score_pairs: list[Task] = field(default_factory=list)
    probings: list[Probing] = field(default_factory=list)

    @property
    def needs_weights(self) -> bool:
        return bool(self.embed or self.score_pairs)


class Survey:
    """Two names for one thing share its work. `forced` are the rules whose products count as missing."""

    def __init__(self, resolved: ResolvedStudy, forced: Collection[str] = ()) -> None:
        self.resolved, self.store = resolved, resolved.store
        self.redo_vectors = bool({"task", "train", "download", "extract"} & set(forced))
        self.redo_cells = self.redo_vectors or "probe" in forced
        self.stored: dict[str, dict[int, Path]] = defaultdict(dict)  # the wanted cells, by encoder/task.measure
        self.missing: dict[str, int] = {}  # a mask of layers, likewise
        self._prices = costs.Prices()
        self._makers: dict[object, Lack] = {}  # of vectors and pair scores
        # A listing spares a new study thousands of futile look-ups.
        parents = self.store.root / "cells", self.store.root / "embeddings", self.store.transient
        self._known = {path.name for parent in parents if parent.is_dir() for path in parent.iterdir()}
        self._listings: dict[str, CellFolder] = {}
        lacks = list(map(self._lack, resolved.subjects))
        self.lacks = [lack for lack in lacks if lack.probings or lack.score_pairs]

    def _missing_layers(self, wanted: Wanted, measure: str, mask: int) -> list[int]:
        folder, layers = wanted.folder, wanted.layers
        key = f"{folder}/{wanted.task.fingerprint}.{measure}"
        if folder in self._known and not self.redo_cells:
            if folder not in self._listings:
                self._listings[folder] = CellFolder(self.store.cells(folder))
            found = self._listings[folder].layers(wanted.task.fingerprint, measure)
            self.stored[key] |= {layer: found[layer] for layer in layers if layer in found}
            layers = [layer for layer in layers if layer not in found]
            mask = mask_of(layers)
        if claimed := self.missing.get(key, 0):
            layers = [layer for layer in layers if not claimed >> layer & 1]
        self.missing[key] = claimed | mask
        return layers

    def _stored_vectors(self, wanted: Wanted) -> Path | None:
        if wanted.folder not in self._known or self.redo_vectors:
            return None
        return find_vectors(self.resolved, wanted.folder, wanted.task)

    def _lack(self, checkpoint: Checkpoint | None) -> Lack:
        lack, mask = Lack(checkpoint), mask_of(checkpoint.layers if checkpoint else [0])
        for wanted in self.resolved.wanted(checkpoint):
            prices = self._prices.of(wanted)
            if layers := {m: found for m in prices if (found := self._missing_layers(wanted, m, mask))}:
                stored = self._stored_vectors(wanted) if checkpoint else None
                probing = Probing(wanted, layers, prices, stored)
                if checkpoint and not stored and probing.vectors not in self._makers:
                    self._makers[probing.vectors] = lack
                    lack.embed.append(wanted.task)
                # Cells go in the batch that makes their vectors, though it be another model's.
                self._makers.get(probing.vectors, lack).probings.append(probing)
        if checkpoint:
            for task in self.resolved.pair_tasks(checkpoint):
                path = likelihoods_path(self.store, checkpoint.encoder, task)
                if (self.redo_vectors or not path.is_file()) and path not in self._makers:
                    self._makers[path] = lack
                    lack.score_pairs.append(task)
        return lack


def find_vectors(resolved: ResolvedStudy, encoder: str, task: Task) -> Path | None:
    # Format 1 named vectors by the whole task.
    names = [task.examples, *(other.fingerprint for other in resolved.tasks if other.examples == task.examples)]
    paths = (resolved.store.vectors(encoder, name, keep) for keep in (True, False) for name in names)
    return next(filter(whole_metadata, dict.fromkeys(paths)), None)
