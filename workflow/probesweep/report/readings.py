"""What one probe shows of one task at a model's final checkpoint, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from probesweep.probes.interval import LEVEL
from probesweep.probes.kinds import probe_class
from probesweep.report.wording import with_interval
from probesweep.results.curves import ProbeCurves
from probesweep.results.folder import ResultsFolder
from probesweep.results.metrics import METRIC_NAMES, is_above
from probesweep.results.paired import Ratio, by_seed
from probesweep.results.samples import positions

SOLVING_SHARE = 0.5  # of the way from chance to a perfect held-out score


@dataclass(frozen=True)
class Reading:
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
        """The probe's, as the study gave them."""
        defaults = {name: field.default for name, field in probe_class(self.curves.kind).model_fields.items()}
        entries = self.results.provenance.get("study", {}).get("probes", [])
        return defaults | next((entry for entry in entries if entry["name"] == self.probe), {})

    @property
    def linear(self) -> bool:
        return probe_class(self.curves.kind).linear or self.options.get("depth") == 0

    @property
    def nonlinear(self) -> bool:
        """Of a user's classifier, neither is known."""
        return bool(self.options.get("depth"))

    @property
    def raw(self) -> bool:
        """Whether the probe is given vectors that still have their mean."""
        return self.options.get("center") is False and not self.options["standardize"]

    @cached_property
    def checkpoint(self) -> str | None:
        return self.curves.final_checkpoint(self.model, self.task)

    @cached_property
    def layers(self) -> pd.DataFrame:
        return self.curves.final_layers(self.model, self.task).set_index("layer")

    @cached_property
    def best(self) -> int:
        return int(self.layers.index[int(self.layers["value"].argmax())])

    @property
    def value(self) -> float:
        return float(self.layers["value"].max())

    def words(self) -> str:
        """The best layer's score."""
        value, low, high = (float(self.layers[name][self.best]) for name in ("value", "low", "high"))
        return f"{METRIC_NAMES[self.curves.metric]} {with_interval(value, low, high)}"

    def cells(self, control: str = "none") -> pd.DataFrame:
        """A row per layer and seed."""
        cells = self.curves.rows(self.model, self.task, control).dropna(subset="value")
        return cells if control in ("untrained", "bag_of_words") else cells[cells["checkpoint"] == self.checkpoint]

    @cached_property
    def _by_layer(self) -> dict[Any, pd.DataFrame]:
        return dict(iter(self.cells().groupby("layer")))

    def at(self, layer: int) -> pd.DataFrame:
        return self._by_layer[layer]

    def best_over(self, other: pd.DataFrame) -> Ratio:
        """The best layer against the rows of another cell."""
        return Ratio.of(*by_seed(self.results.samples, self.curves.metric, self.at(self.best), other))

    @cached_property
    def peers(self) -> list[int]:
        """The other layers that are not significantly below the best, where that can be tested."""
        ratios = {layer: self.best_over(self.at(layer)) for layer in self.layers.index if layer != self.best}
        return [layer for layer, ratio in ratios.items() if ratio.tested and not ratio.exceeds_one(len(ratios))]

    @cached_property
    def over_chance(self) -> dict[int, Ratio]:
        samples, rows = self.results.samples, positions(self.cells(), layer=self.layers.index, seed=None)
        ratios = (Ratio.of(samples.take(seeds), samples.chance(seeds)) for seeds in rows)
        return dict(zip(self.layers.index, ratios, strict=True))

    @cached_property
    def above_chance(self) -> set[int]:
        """The layers whose score is clearly above chance, and significantly so where that can be tested."""
        return {
            layer
            for layer, ratio in self.over_chance.items()
            if is_above(self.curves.metric, self.layers["value"][layer], self.chance)
            and (ratio.exceeds_one(len(self.layers)) or not ratio.tested)
        }

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """By layer, as means over seeds."""
        return self.cells().groupby("layer")[["accuracy", "accuracy_prior", "n"]].mean().astype(float)

    @cached_property
    def accurate(self) -> set[int]:
        """The layers whose held-out accuracy is high, and no luck, whatever their code cost."""
        accuracy, prior = self.held_out["accuracy"], self.held_out["accuracy_prior"]
        own_split = self.results.labels.loc[self.results.labels["task"] == self.task, "test_rows"].sum()
        # No probe is tested on fewer rows than an eighth of those that it codes.
        rows = np.ceil(self.held_out["n"] / 8).clip(upper=own_split or None)
        luck = stats.binom.sf(np.round(accuracy * rows) - 1, rows, prior) * len(self.layers)
        return set(accuracy.index[(accuracy >= prior + SOLVING_SHARE * (1 - prior)) & (luck < LEVEL / 2)])

    @property
    def found(self) -> set[int]:
        return self.above_chance | self.accurate


def readings(results: ResultsFolder, probes: list[ProbeCurves]) -> dict[tuple[str, str], list[Reading]]:
    """By model and task."""
    found: dict[tuple[str, str], list[Reading]] = {}
    for curves in probes:
        for model in curves.models:
            for task in curves.tasks:
                if len(curves.layers(model, task)):
                    found.setdefault((model, task), []).append(Reading(results, curves, model, task))
    return found
