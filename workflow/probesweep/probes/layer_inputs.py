"""A task's rows with the vectors of one checkpoint, in the form that probes and analyses take."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.probes.bag_of_words import bag_of_words
from probesweep.probes.probe_input import Floats, Indices, ProbeInput
from probesweep.tasks.rows import MIN_GROUPS, TaskRows, number_by_appearance

T = TypeVar("T")


class LayerInputs:
    """Threads may share one instance, because a cached value is the same whichever thread computes it."""

    def __init__(self, rows: TaskRows, read_layer: Callable[[int], Floats] | None) -> None:
        """`read_layer` gives a vector for each example. Without it, every layer is the bag-of-words control."""
        self.rows = rows
        self._read_layer = read_layer
        self.other_tasks: dict[str, LayerInputs] = {}  # by fingerprint, for the results that read several tasks
        self._shared: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A value that several cells need. It is computed at the first call with this key."""
        with self._locks.setdefault(key, Lock()):
            if key not in self._shared:
                self._shared[key] = compute()
            value: T = self._shared[key]
            return value

    @cached_property
    def _picks(self) -> Indices:
        """The examples of each row, as rows x vectors per row."""
        return np.array(self.rows.picks or np.arange(len(self.rows.labels))[:, None])

    @cached_property
    def kept(self) -> Indices:
        """The rows that have a vector. A span that has no token or was truncated is NaN in every layer."""
        if self._read_layer is None or self.rows.spans is None:
            return np.arange(len(self._picks))
        example_is_lost = np.isnan(self._read_layer(0)[:, 0])
        kept = np.flatnonzero(~example_is_lost[self._picks].any(axis=1))
        splits = self.rows.splits or []
        lost_a_split = splits and {splits[row] for row in kept} != set(splits)
        n_groups = len({self.rows.groups[row] for row in kept})
        if len(kept) < len(self._picks) and (lost_a_split or n_groups < MIN_GROUPS):
            raise ProbesweepError(
                f"Only {len(kept):,} of the task's {len(self._picks):,} rows have a vector, which is too few to probe. "
                "The other spans are empty, or lie beyond their text or the model's context."
            )
        return kept

    def label_names(self, classes: Sequence[str]) -> NDArray[Any]:
        """The label or number of each kept row. The caller names the classes: see `Task.classes`."""
        labels: NDArray[Any] = np.array(self.rows.labels)[self.kept]
        return np.array(classes)[labels] if classes else labels

    @cached_property
    def word_types(self) -> Indices:
        """For each row, a number that identifies the spelling of its span. An arc is spelt as its dependent."""
        examples = self.rows.examples
        words = [examples.span_text(index) for index in range(len(examples))]
        return np.array(number_by_appearance(words))[self._picks[:, -1]]

    @cached_property
    def _bag_of_words(self) -> Floats:
        return bag_of_words(self.rows)

    def vectors(self, layer: int) -> Floats:
        """A vector for each kept row. A row with two spans has their vectors side by side."""
        if self._read_layer is None:
            return self._bag_of_words
        kept = self.kept
        x = self._read_layer(layer)
        if self.rows.picks is None and len(kept) == len(x):
            return x
        return x[self._picks[kept]].reshape(len(kept), -1)

    def probe_input(self, layer: int, seed: int = 0) -> ProbeInput:
        rows, kept = self.rows, self.kept
        return ProbeInput(
            x=self.vectors(layer),
            labels=np.array(rows.labels)[kept],
            n_classes=len(rows.classes),
            groups=np.array(rows.groups)[kept],
            seed=seed,
            splits=None if rows.splits is None else np.array(rows.splits)[kept],
            ordered=rows.ordered,
            prescaled=self._read_layer is None,
            of_spans=rows.spans is not None,
        )

    def input_given_embedding(self, layer: int, seed: int) -> ProbeInput:
        """Layer 0 concatenated with `layer`. Layer 0 itself is padded with zeros, so that both probes are as wide."""
        data = self.probe_input(0, seed)
        return replace(data, x=np.hstack([data.x, self.vectors(layer) if layer else np.zeros_like(data.x)]))
