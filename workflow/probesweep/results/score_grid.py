"""One probe's scores on one task, for a model or a family of runs, as a grid of layers and checkpoints."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from probesweep.probes.kinds import probe_class
from probesweep.probes.probe_input import Floats, Indices
from probesweep.probes.variance import compression_bounds
from probesweep.results.curves import ProbeCurves
from probesweep.results.estimates import highest
from probesweep.results.folder import ResultsFolder
from probesweep.results.gains import Gains
from probesweep.results.metrics import ACCURACY, COMPRESSION, PAIR_CHANCE, R2, Metric
from probesweep.results.replicates import Replicates, nan_mean, row_indices

TIME_COLUMNS = {"checkpoint": str, "step": int, "tokens": int}


@dataclass(frozen=True)
class BestScore:
    """The highest score of a grid, with a 95% interval that allows for its having been chosen."""

    layer: int
    checkpoint: int  # an index into the grid's `times`
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ScoreGrid:
    results: ResultsFolder
    curves: ProbeCurves
    task: str
    runs: list[str]  # one model, or the runs of a family
    layers: list[int]
    times: pd.DataFrame  # TIME_COLUMNS, for each checkpoint
    rows: Indices  # into the scores: runs x layers x checkpoints x seeds, with -1 for a missing cell
    cells_left_out: int = 0  # of a family, because not all of its runs have them

    @classmethod
    def of_model(
        cls, results: ResultsFolder, curves: ProbeCurves, model: str, task: str, control: str = "none"
    ) -> "ScoreGrid | None":
        """None if there is no such score. The bag of words counts as layer 0."""
        cells = curves.rows(model, task, control).dropna(subset="value")
        if cells.empty:
            return None
        cells = cells.assign(layer=cells["layer"].fillna(0), checkpoint=cells["checkpoint"].fillna(control))
        times = cells.drop_duplicates("checkpoint")
        times = times.sort_values("checkpoint", key=lambda names: names.map(curves.timelines[model].times))
        rows = row_indices(cells, layer=None, checkpoint=times["checkpoint"], seed=None)
        layers = sorted(map(int, cells["layer"].unique()))
        return cls(results, curves, task, [model], layers, times[list(TIME_COLUMNS)], rows[None])

    @classmethod
    def of_family(cls, results: ResultsFolder, curves: ProbeCurves, runs: list[str], task: str) -> "ScoreGrid | None":
        """At the steps and layers that all of the runs have."""
        all_cells = pd.concat([curves.rows(run, task) for run in runs]).dropna(subset="value")
        cells = all_cells.dropna(subset="step")
        cells = cells[cells.groupby(["step", "layer"])["model"].transform("nunique") == len(runs)]
        if cells.empty:
            return None
        times = cells.drop_duplicates("step").sort_values("step")
        rows = row_indices(cells, model=runs, layer=None, step=times["step"], seed=None)
        layers = sorted(map(int, cells["layer"].unique()))
        return cls(results, curves, task, runs, layers, times[list(TIME_COLUMNS)], rows, len(all_cells) - len(cells))

    def part(self, layers: Any = slice(None), checkpoints: Any = slice(None)) -> "ScoreGrid":
        """Some layers and checkpoints, by index, less those that are left without a score."""
        rows = self.rows[:, layers][:, :, checkpoints]
        has_layer = (rows >= 0).any(axis=(0, 2, 3))
        has_checkpoint = (rows >= 0).any(axis=(0, 1, 3))
        return replace(
            self,
            layers=np.array(self.layers)[layers][has_layer].tolist(),
            times=self.times.iloc[checkpoints][has_checkpoint],
            rows=rows[:, has_layer][:, :, has_checkpoint],
        )

    def without_gaps(self) -> "ScoreGrid":
        """The checkpoints that have every layer, or else the last. A missing best layer would look like a change."""
        is_complete = np.all(np.any(self.rows >= 0, axis=3), axis=(0, 1))
        return self.part(checkpoints=is_complete) if is_complete.any() else self.final

    @cached_property
    def final(self) -> "ScoreGrid":
        return self.part(checkpoints=[-1])

    @cached_property
    def any_cell(self) -> dict[Any, Any]:
        """A row of the scores, for what all the cells share."""
        return self.results.scores.iloc[int(self.rows.max())].to_dict()

    @cached_property
    def probe_options(self) -> dict[str, Any]:
        """The probe's defaults, updated from the study file."""
        defaults = {name: field.default for name, field in probe_class(self.curves.kind).model_fields.items()}
        entries = self.results.provenance.get("study", {}).get("probes", [])
        return defaults | next((entry for entry in entries if entry["name"] == self.curves.probe), {})

    def column(self, name: str) -> Floats:
        """A column of the scores, as means over seeds: layers x checkpoints x runs."""
        values = np.where(self.rows < 0, np.nan, self.results.arrays.column(name)[self.rows])
        return np.moveaxis(nan_mean(values), 0, -1)

    @property
    def scored_rows(self) -> int:
        """The fewest rows that a cell was scored on. A model has none for a span that lies beyond its context."""
        return int(np.nanmin(self.column("n")))

    def _over_runs_or_seeds(self, replicates: Replicates) -> Replicates:
        return replicates.as_runs() if len(self.runs) > 1 else replicates[0]

    @cached_property
    def scores(self) -> Replicates:
        return self._over_runs_or_seeds(self.results.arrays.take(self.rows, self.curves.metric))

    @property
    def chance(self) -> float:
        return self.curves.chance[self.task]

    @property
    def is_regression(self) -> bool:
        return self.curves.tested_metric is R2

    @property
    def subject(self) -> tuple[str, int]:
        """The name of the model or family, and its number of runs."""
        return self.runs[0] if len(self.runs) == 1 else self.any_cell["family"], len(self.runs)

    @cached_property
    def final_points(self) -> list[tuple[str, str]]:
        """Each run, with its own name for the grid's last checkpoint."""
        cells = self.results.scores.iloc[self.rows[:, :, -1].max(axis=(1, 2))]
        return list(zip(cells["model"], cells["checkpoint"], strict=True))

    @property
    def width(self) -> int | None:
        """That of the vectors as the probe saw them. Results of earlier releases do not say."""
        return None if pd.isna(self.any_cell["width"]) else int(self.any_cell["width"])

    @cached_property
    def gains(self) -> Gains:
        if self.is_regression:
            return Gains.in_score(self.scores, self.chance, self.any_cell["n"])
        if not self.curves.makes_code:
            return Gains.in_score(self.scores, self.chance)
        chance = self._over_runs_or_seeds(self.results.arrays.chance(self.rows))
        return Gains.in_bits(self.scores, chance, self.any_cell["n_classes"], self.any_cell["n"])

    def _gains_from_intervals(self, name: str, chance: Floats | float) -> Gains:
        values, low, high = (self.column(name + end) for end in ("", "_low", "_high"))
        return Gains.from_intervals(values, low, high, chance, self.scores.effective_groups)

    @cached_property
    def accuracy_gains(self) -> Gains:
        return self._gains_from_intervals(ACCURACY.name, self.column("accuracy_prior"))

    def held_out_gains(self) -> tuple[Metric, Gains]:
        """How well the probe predicts rows that it was not trained on."""
        return (R2, self._gains_from_intervals(R2.name, 0)) if self.is_regression else (ACCURACY, self.accuracy_gains)

    @cached_property
    def pair_gains(self) -> Gains:
        """From the probe's own accuracy on minimal pairs."""
        return self._gains_from_intervals("pair_accuracy", PAIR_CHANCE)

    def best_score(self) -> BestScore:
        if not self.scores.relative:
            best = highest(self.scores.estimate())
            return BestScore(self.layers[best.index[0]], best.index[1], best.value, best.low, min(best.high, 1))
        logs = self.scores.log_estimate()
        best = highest(logs)
        high = math.exp(best.high)
        if self.gains.chance_bits and logs.tested:
            chance_bits = np.asarray(self.gains.chance_bits * self.gains.rows)
            _, upper_ends = compression_bounds(self.scores.mean, logs.variance(), chance_bits)
            high = max(high, float(np.nanmax(upper_ends)) * math.exp(-best.overshoot))
        elif high > 1:
            high = 1  # an F1
        layer, checkpoint = best.index
        return BestScore(self.layers[layer], checkpoint, float(self.scores.mean[best.index]), math.exp(best.low), high)

    def time_columns(self, index: int, pattern: str = "{}") -> dict[str, Any]:
        return time_columns(self.times, index, pattern)


def time_columns(times: pd.DataFrame, index: int, pattern: str = "{}") -> dict[str, Any]:
    """A checkpoint's name, step and tokens. `pattern` makes each of those words a column's name."""
    return {pattern.format(unit): times[unit].iloc[index] for unit in TIME_COLUMNS}


def model_grids(results: ResultsFolder) -> Iterator[ScoreGrid]:
    """A task without a compression gets its own tested metric."""
    for curves in results.curves(COMPRESSION):
        for model in curves.models:
            yield from filter(None, (ScoreGrid.of_model(results, curves, model, task) for task in curves.tasks))


def family_grids(results: ResultsFolder) -> Iterator[ScoreGrid]:
    for curves in results.curves(COMPRESSION):
        for runs in results.families.values():
            yield from filter(None, (ScoreGrid.of_family(results, curves, runs, task) for task in curves.tasks))


def final_grids(grids: Iterable[ScoreGrid]) -> list[ScoreGrid]:
    """The last checkpoint of each model, in the order of the study. A family stands for its runs."""
    grids = list(grids)
    of_families = {
        (run, grid.task, grid.curves.probe): grid for grid in grids if len(grid.runs) > 1 for run in grid.runs
    }
    finals = []
    for grid in (grid for grid in grids if len(grid.runs) == 1):
        chosen = of_families.get((grid.runs[0], grid.task, grid.curves.probe), grid)
        if chosen.runs[0] == grid.runs[0]:
            finals.append(chosen.without_gaps().final)
    return finals
