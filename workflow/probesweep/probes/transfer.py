"""Testing a probe on another task than the one that it was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from probesweep.probes.fitted import Fitted
from probesweep.probes.fitting import Fitter, folds
from probesweep.probes.held_out_metrics import majority_accuracy
from probesweep.probes.layer_inputs import LayerInputs
from probesweep.probes.probe import Probe
from probesweep.probes.probe_input import Floats, Indices, ProbeInput
from probesweep.probes.proportions import proportion
from probesweep.probes.regression import regression_metrics
from probesweep.probes.score import TransferScore
from probesweep.probes.variance import effective_count

# What is kept of the probe's scores on held-out rows of its own task.
SOURCE_COLUMNS = ("accuracy", "accuracy_low", "accuracy_prior", "pearson", "pearson_low")


@dataclass(frozen=True)
class SourceProbe:
    """A probe that is fitted to a task's own training rows, or else to four fifths of its groups."""

    fitted: Fitted
    texts: set[tuple[str, str | None]]  # those that it was trained on
    scores: dict[str, Any]  # on the task's other rows

    @classmethod
    def fit(cls, probe: Probe, inputs: LayerInputs, layer: int, seed: int) -> "SourceProbe":
        data = inputs.probe_input(layer, seed)
        training, held_out = next(folds(data))
        fitted = Fitter(probe, data).fit(training)
        scores = _metrics(data, fitted.outputs(data.x[held_out]), data.labels[held_out], data.groups[held_out])
        texts = {inputs.rows.context_of(row) for row in inputs.kept[training].tolist()}
        return cls(fitted, texts, {f"source_{name}": scores.get(name) for name in SOURCE_COLUMNS})

    def test(
        self, target: LayerInputs, layer: int, source_classes: Sequence[str], target_classes: Sequence[str]
    ) -> TransferScore:
        """On the target's own test rows, or else all its rows, less those that cannot test the probe fairly."""
        data = target.probe_input(layer)
        is_test = np.ones(len(data.x), bool) if data.splits is None else data.splits == "test"
        labels = data.labels
        is_unmatched = np.zeros(len(labels), bool)
        if target_classes:
            index_in_source = {name: index for index, name in enumerate(source_classes)}
            labels = np.array([index_in_source.get(name, -1) for name in target_classes])[labels]
            is_unmatched = is_test & (labels < 0)
        is_seen = np.array([target.rows.context_of(row) in self.texts for row in target.kept.tolist()])
        is_seen &= is_test & ~is_unmatched
        rows = is_test & ~is_unmatched & ~is_seen
        # Too few may be left to measure anything. That must not keep the study's other results from the user.
        metrics = {}
        if rows.any() and (target_classes or np.ptp(labels[rows])):
            metrics = _metrics(data, self.fitted.outputs(data.x[rows]), labels[rows], data.groups[rows])
        return TransferScore(
            rows=int(rows.sum()),
            unmatched_rows=int(is_unmatched.sum()),
            seen_rows=int(is_seen.sum()),
            effective_groups=effective_count(np.bincount(data.groups[rows])) if metrics else 0,
            **metrics,
            **self.scores,
        )


def _metrics(data: ProbeInput, outputs: Floats, labels: Any, groups: Indices) -> dict[str, Any]:
    if data.target == "numbers":
        columns, _ = regression_metrics(labels, outputs[:, 0], groups)
        return columns
    accuracy = proportion((outputs.argmax(axis=1) == labels).astype(float), groups)
    return {**accuracy.columns("accuracy"), "accuracy_prior": majority_accuracy(labels)}
