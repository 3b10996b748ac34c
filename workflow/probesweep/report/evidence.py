"""The evidence from one probe on one task at a model's final checkpoint: scores by layer, and their significance."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from probesweep.probes.kinds import probe_class
from probesweep.probes.variance import LEVEL
from probesweep.report.wording import with_interval
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import ACCURACY, TESTED_METRIC
from probesweep.results.replicates import PairedRatio, row_indices

SOLVING_SHARE = 0.5  # of the way from chance to a perfect held-out score


@dataclass(frozen=True)
class ProbeEvidence:
    results: ResultsFolder
    curves: ProbeCurves
    model: str
    task: str

    @property
    def probe(self) -> str:
        return self.curves.probe

    @property
    def chance(self) -> float:
        return self.curves.chance[self.task]

    @cached_property
    def options(self) -> dict[str, Any]:
        """The probe's options: its defaults, updated from the study file."""
        defaults = {name: field.default for name, field in probe_class(self.curves.kind).model_fields.items()}
        entries = self.results.provenance.get("study", {}).get("probes", [])
        return defaults | next((entry for entry in entries if entry["name"] == self.probe), {})

    @property
    def linear(self) -> bool:
        return probe_class(self.curves.kind).linear or self.options.get("depth") == 0

    @property
    def nonlinear(self) -> bool:
        """This is not the opposite of `linear`: for a user's classifier, both are false."""
        return bool(self.options.get("depth"))

    @property
    def uncentred(self) -> bool:
        """Whether the probe gets vectors whose mean has not been subtracted."""
        return self.options.get("center") is False and not self.options["standardize"]

    @property
    def word_control(self) -> str:
        """How sentences refer to the `bag_of_words` control on this task."""
        return "the word alone" if self.results.task_details(self.task).get("has_spans") else "a bag of words"

    @cached_property
    def checkpoint(self) -> str | None:
        return self.curves.final_checkpoint(self.model, self.task)

    @cached_property
    def layers(self) -> pd.DataFrame:
        return self.curves.final_layers(self.model, self.task).set_index("layer")

    @cached_property
    def best_layer(self) -> int:
        return int(self.layers.index[int(self.layers["value"].argmax())])

    @property
    def best_score(self) -> float:
        return float(self.layers["value"].max())

    def best_score_text(self) -> str:
        value, low, high = (float(self.layers[name][self.best_layer]) for name in ("value", "low", "high"))
        return with_interval(value, low, high)

    def cells(self, control: str = "none") -> pd.DataFrame:
        """A row per layer and seed."""
        cells = self.curves.rows(self.model, self.task, control).dropna(subset="value")
        return cells if control in ("untrained", "bag_of_words") else cells[cells["checkpoint"] == self.checkpoint]

    @cached_property
    def _by_layer(self) -> dict[Any, pd.DataFrame]:
        return dict(iter(self.cells().groupby("layer")))

    def layer_cells(self, layer: int) -> pd.DataFrame:
        return self._by_layer[layer]

    def best_layer_ratio(self, other: pd.DataFrame) -> PairedRatio:
        """The ratio of the best layer's score to that of another cell."""
        return self.results.arrays.paired_ratio(self.layer_cells(self.best_layer), other, self.curves.metric)

    @cached_property
    def tied_layers(self) -> list[int]:
        """The other layers that are not significantly below the best, where that can be tested."""
        others = [layer for layer in self.layers.index if layer != self.best_layer]
        tied = []
        for layer in others:
            ratio = self.best_layer_ratio(self.layer_cells(layer))
            if ratio.tested and not ratio.significantly_above_one(len(others)):
                tied.append(layer)
        return tied

    @cached_property
    def ratios_to_chance(self) -> dict[int, PairedRatio]:
        arrays = self.results.arrays
        by_layer = row_indices(self.cells(), layer=self.layers.index, seed=None)
        ratios = [PairedRatio.of(arrays.take(seeds), arrays.chance(seeds)) for seeds in by_layer]
        return dict(zip(self.layers.index, ratios, strict=True))

    @cached_property
    def layers_above_chance(self) -> set[int]:
        """The layers whose score is clearly above chance, and significantly so where that can be tested."""
        above = set()
        for layer, ratio in self.ratios_to_chance.items():
            clearly = self.curves.metric.clearly_better(self.layers["value"][layer], self.chance)
            if clearly and (ratio.significantly_above_one(len(self.layers)) or not ratio.tested):
                above.add(layer)
        return above

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """Held-out accuracy and its chance level by layer, as means over seeds."""
        cells = self.cells()
        cells = cells.assign(chance=ACCURACY.chance(cells, self.results.labels))
        return cells.groupby("layer")[["accuracy", "chance", "n"]].mean().astype(float)

    @cached_property
    def accurate_layers(self) -> set[int]:
        """The layers whose held-out accuracy is high and significantly above chance, whatever their compression."""
        accuracy = self.held_out["accuracy"]
        chance = self.held_out["chance"]
        own_split = self.results.labels.loc[self.results.labels["task"] == self.task, "test_rows"].sum()
        # No probe is tested on fewer rows than an eighth of those that it codes.
        rows = np.ceil(self.held_out["n"] / 8).clip(upper=own_split or None)
        p_value = stats.binom.sf(np.round(accuracy * rows) - 1, rows, chance) * len(self.layers)
        return set(accuracy.index[(accuracy >= chance + SOLVING_SHARE * (1 - chance)) & (p_value < LEVEL / 2)])

    @property
    def found_layers(self) -> set[int]:
        return self.layers_above_chance | self.accurate_layers


def gather_evidence(results: ResultsFolder) -> dict[tuple[str, str], list[ProbeEvidence]]:
    """Every probe's evidence, by model and task."""
    gathered = defaultdict(list)
    for curves in results.curves(TESTED_METRIC):
        for model, task in itertools.product(curves.models, curves.tasks):
            if len(curves.layers(model, task)):
                gathered[model, task].append(ProbeEvidence(results, curves, model, task))
    return gathered
