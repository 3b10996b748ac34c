"""What goes into a probe."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.int64]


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
        return np.random.default_rng([self.seed, draw, *keys])

    def with_shuffled_labels(self) -> "Cell":
        """Within each of the task's own splits, so that chance stays where it was."""
        rng, labels = self.rng(Draw.SHUFFLED_LABELS), self.labels.copy()
        for rows in [slice(None)] if self.splits is None else [self.splits == name for name in np.unique(self.splits)]:
            labels[rows] = rng.permutation(labels[rows])
        return replace(self, labels=labels)

    def with_labels_by_type(self, types: Indices) -> "Cell":
        """Hewitt and Liang's control task: each word type gets one label, drawn by the labels' frequencies."""
        return replace(self, labels=self.rng(Draw.CONTROL_TASK).choice(self.labels, types.max() + 1)[types])

    def standardized(self) -> Floats:
        """Over all rows: both ends of the code know the inputs, and only labels are sent."""
        x = self.x.astype(np.float64)
        if not self.prescaled:
            mean = x.mean(axis=0)
            x -= mean
            spread = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
            # What varies by float32 rounding alone is constant.
            x /= np.where(spread > 1e-6 * np.abs(mean), spread, np.inf)
        return x


def log_softmax(logits: Floats, axis: int = -1) -> Floats:
    shifted = logits - logits.max(axis=axis, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return result
