"""Fitting any probe to some of a task's rows, and predicting each row by a fit that has not seen its group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.probes.fitted import Fitted
from probesweep.probes.online_code import shuffled_by_group
from probesweep.probes.probe import FOLDS
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, RandomStream
from probesweep.probes.projection import random_projection

if TYPE_CHECKING:
    from probesweep.probes.probe import Probe

RowMask = NDArray[np.bool_]


def fold_numbers(data: ProbeInput, rows: RowMask) -> Indices:
    """The fold of each of these rows. Groups stay whole, and groups with like labels go to different folds."""
    _, groups = np.unique(data.groups[rows], return_inverse=True)
    mean_labels = np.bincount(groups, data.labels[rows]) / np.bincount(groups)
    rng = data.rng(RandomStream.FOLDS)
    by_label = np.lexsort([rng.random(len(mean_labels)), mean_labels])
    # Each run of FOLDS neighbours is dealt out in a random order.
    deals = rng.permuted(np.tile(np.arange(FOLDS), (len(by_label) // FOLDS + 1, 1)), axis=1).ravel()
    fold_of_group = np.empty(len(by_label), np.int64)
    fold_of_group[by_label] = deals[: len(by_label)]
    return fold_of_group[groups]


def folds(data: ProbeInput) -> Iterator[tuple[RowMask, RowMask]]:
    """The training rows and the held-out rows of each fit. Every row is held out once.

    A task's own test rows are held out first, and no fit trains on them.
    """
    trainable = np.ones(len(data.x), bool) if data.splits is None else data.splits != "test"
    if data.splits is not None:
        yield trainable, ~trainable
    numbers = np.full(len(trainable), -1)
    numbers[trainable] = fold_numbers(data, trainable)
    for fold in np.unique(numbers[trainable]):
        yield trainable & (numbers != fold), numbers == fold


class Fitter:
    """A probe with its input. `data` is what the probe's kind sees, which is after any projection."""

    def __init__(self, probe: "Probe", data: ProbeInput) -> None:
        self.probe = probe
        self.raw = data
        self._projection = random_projection(data, probe.project)
        self.data = replace(data, x=self._projection.project_all(data.x)) if self._projection else data

    def fit(self, rows: RowMask) -> Fitted:
        """The result takes raw vectors."""
        order = shuffled_by_group(self.data.groups, self.data.rng(RandomStream.ORDER))
        # Probes choose their penalty or their last epoch on some of the training groups.
        if len(np.unique(self.data.groups[rows])) < 2:
            raise ProbesweepError("The training rows hold too few groups to fit a probe. Give the task more groups.")
        fitted = self.probe.fit(self.data, order[rows[order]])
        return replace(fitted, input_maps=(self._projection, *fitted.input_maps)) if self._projection else fitted

    def held_out_outputs(self, only_test_rows: bool = False) -> tuple[RowMask, Floats]:
        """The rows that were predicted, and their outputs. Without a split of the task's own, that is all rows."""
        predicted = np.zeros(len(self.raw.x), bool)
        outputs = np.empty((len(predicted), self.raw.n_classes or 1))
        for training, held_out in folds(self.raw):
            outputs[held_out] = self.fit(training).outputs(self.raw.x[held_out])
            predicted |= held_out
            if only_test_rows and self.raw.splits is not None:
                break
        return predicted, outputs[predicted]
