"""What goes into a probe."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.int64]
OWN_STREAMS = int.from_bytes(b"prob")


class Draw(IntEnum):
    """Each use of chance has its own stream, so that changing one never moves another."""

    ORDER = 0
    WEIGHTS = 1
    TRAINING = 2
    SHUFFLED_LABELS = 3
    CONTROL_TASK = 4


@dataclass(frozen=True)
class Cell:
    x: Floats
    labels: Indices
    n_classes: int
    groups: Indices
    seed: int = 0
    splits: NDArray[np.str_] | None = None
    ordered: bool = False
    prescaled: bool = False  # standardising would blow up the rare columns of a bag of words
    of_spans: bool = False  # the words of a sentence share its context, so no probe may part a group

    def rng(self, draw: Draw, *keys: int) -> np.random.Generator:
        # A user who shuffled the rows with `default_rng(seed)` must not meet the same draws here, which would undo it.
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(OWN_STREAMS, draw, *keys)))

    def with_shuffled_labels(self) -> "Cell":
        """Within each of the task's own splits, so that chance stays where it was."""
        rng, labels = self.rng(Draw.SHUFFLED_LABELS), self.labels.copy()
        for rows in [slice(None)] if self.splits is None else [self.splits == name for name in np.unique(self.splits)]:
            labels[rows] = rng.permutation(labels[rows])
        return replace(self, labels=labels)

    def with_labels_by_type(self, types: Indices) -> "Cell":
        """Hewitt and Liang's control task: each word type gets one label, drawn by the labels' frequencies."""
        return replace(self, labels=self.rng(Draw.CONTROL_TASK).choice(self.labels, types.max() + 1)[types])

    @cached_property
    def _mean(self) -> Floats:
        mean: Floats = self.x.mean(axis=0, dtype=np.float64)
        return mean

    @cached_property
    def _spread(self) -> Floats:
        centred = (self.x[part] - self._mean for part in chunks(*self.x.shape))
        spread = np.sqrt(sum(np.einsum("ij,ij->j", part, part) for part in centred) / len(self.x))
        # What varies by float32 rounding alone is constant.
        return np.where(spread > 1e-6 * np.abs(self._mean), spread, np.inf)

    def standardized(self, rows: Indices | slice = slice(None), dtype: type[np.floating[Any]] = np.float64) -> Floats:
        """By the mean and spread of all rows: both ends of the code know the inputs, and only labels are sent."""
        if self.prescaled:
            return self.x[rows].astype(dtype)
        x: Floats = self.x[rows].astype(dtype)
        x -= self._mean.astype(dtype)
        x *= (1 / self._spread).astype(dtype)
        return x

    def centered(self) -> Floats:
        return self.x - self._mean.astype(np.float32)

    def varying_columns(self) -> int:
        return int(np.isfinite(self._spread).sum())

    def mean_squared_length(self) -> float:
        """Of a standardised row."""
        return float(self.x.shape[1] if self.prescaled else self.varying_columns()) or 1.0


def chunks(rows: int, width: int, entries: int = 2**20) -> list[slice]:
    """Stretches of rows, so that a step's temporary arrays stay small."""
    step = max(entries // width, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]


def log_softmax(logits: Floats, axis: int = -1) -> Floats:
    shifted = logits - logits.max(axis=axis, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return result
