"""A probe's input: one layer's vectors for one task, with the labels and a seed."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probesweep.tasks.rows import Target

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.int64]
# Part of every seed. Without it, a user who shuffled the rows with `default_rng(seed)` could get the same random
# numbers here, which would undo the shuffle.
SEED_NAMESPACE = int.from_bytes(b"prob")


class RandomStream(IntEnum):
    """Each use of randomness has a generator of its own, so that changing one use does not affect another."""

    ORDER = 0
    WEIGHTS = 1
    TRAINING = 2
    SHUFFLED_LABELS = 3
    CONTROL_TASK = 4
    FOLDS = 5
    PROJECTION = 6


@dataclass(frozen=True)
class Scaling:
    """A shift and a factor for each column."""

    mean: Floats | float = 0
    factor: Floats | float = 1

    def __call__(self, x: Floats) -> Floats:
        return np.asarray((x - self.mean) * self.factor)


@dataclass(frozen=True)
class ProbeInput:
    x: Floats  # rows x width
    labels: NDArray[Any]  # class indices, or the numbers of a regression
    n_classes: int  # 0 for a regression
    groups: Indices  # rows with the same number, such as a minimal pair, are kept on one side of every split
    seed: int = 0
    splits: NDArray[np.str_] | None = None  # "train", "dev" or "test" for each row, if the task has its own split
    ordered: bool = False  # the classes are grades
    prescaled: bool = False  # never standardise, which would inflate the rare columns of a bag of words
    of_spans: bool = False  # the rows are words that share their sentence's context, so no probe may split a group

    @property
    def target(self) -> Target:
        return "classes" if self.n_classes else "numbers"

    def rng(self, stream: RandomStream, *keys: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(SEED_NAMESPACE, stream, *keys)))

    def with_shuffled_labels(self) -> "ProbeInput":
        """Labels are shuffled within each of the task's own splits, so that the chance level does not change."""
        rng = self.rng(RandomStream.SHUFFLED_LABELS)
        if self.splits is None:
            return replace(self, labels=rng.permutation(self.labels))
        labels = self.labels.copy()
        for name in np.unique(self.splits):
            in_split = self.splits == name
            labels[in_split] = rng.permutation(labels[in_split])
        return replace(self, labels=labels)

    def with_labels_by_type(self, types: Indices) -> "ProbeInput":
        """Hewitt and Liang's control task: each word type gets one random label, drawn with the labels' frequencies."""
        label_of_type = self.rng(RandomStream.CONTROL_TASK).choice(self.labels, types.max() + 1)
        return replace(self, labels=label_of_type[types])

    @cached_property
    def _mean(self) -> Floats:
        mean: Floats = self.x.mean(axis=0, dtype=np.float64)
        return mean

    @cached_property
    def _std(self) -> Floats:
        """Each column's standard deviation. It is infinite for a constant column, which then standardises to 0."""
        squares = np.zeros(self.x.shape[1])
        for chunk in chunks(*self.x.shape):
            centered = self.x[chunk] - self._mean
            squares += np.einsum("ij,ij->j", centered, centered)
        std = np.sqrt(squares / len(self.x))
        # A column that varies only by float32 rounding counts as constant.
        return np.where(std > 1e-6 * np.abs(self._mean), std, np.inf)

    def standardized(self, rows: Indices | slice = slice(None), dtype: type[np.floating[Any]] = np.float64) -> Floats:
        """Uses the mean and deviation of all rows. That involves no labels, so the codelength stays valid."""
        x: Floats = self.x[rows].astype(dtype)
        if not self.prescaled:
            x -= self._mean.astype(dtype)
            x *= (1 / self._std).astype(dtype)
        return x

    @property
    def standardization(self) -> Scaling:
        """What `standardized` does, for other vectors."""
        return Scaling() if self.prescaled else Scaling(self._mean, 1 / self._std)

    @property
    def centering(self) -> Scaling:
        return Scaling(self._mean)

    def centered(self) -> Floats:
        return self.x - self._mean.astype(np.float32)

    def varying_columns(self) -> int:
        return int(np.isfinite(self._std).sum())

    def mean_squared_length(self) -> float:
        """The mean squared length of a standardised row, to which penalties are scaled."""
        return float(self.x.shape[1] if self.prescaled else self.varying_columns()) or 1.0


def chunks(rows: int, width: int, entries: int = 2**20) -> list[slice]:
    """Slices of the rows with about `entries` values each, to keep temporary arrays small."""
    step = max(entries // width, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]


def log_softmax(logits: Floats, axis: int = -1) -> Floats:
    shifted = logits - logits.max(axis=axis, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return result
