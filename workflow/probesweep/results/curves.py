"""One probe's scores on one metric, arranged as the summary, the figures and the report read them."""

import math
from typing import Any

import pandas as pd

from probesweep.layers import LAYER_GROUPS
from probesweep.probes.kinds import probe_class
from probesweep.results.folder import ResultsFolder
from probesweep.results.layer_groups import quartiles_over_layers
from probesweep.results.metrics import HELD_OUT_METRICS, chance, metric_for
from probesweep.results.timeline import Timeline

GROUP_KEYS = ["model", "task", "control", "layer_group", "checkpoint"]


class ProbeCurves:
    def __init__(
        self, scores: pd.DataFrame, wanted_metric: str, labels: pd.DataFrame, timelines: dict[str, Timeline]
    ) -> None:
        self.study, self.probe, self.kind = (str(scores[k].iloc[0]) for k in ("study", "probe", "probe_kind"))
        self.metric = metric_for(self.kind, wanted_metric)
        self.timelines = timelines
        self.makes_code = probe_class(self.kind).makes_code
        # The paper's scale is a multiple of the compression, but for the first block.
        scale = math.nan if self.metric in HELD_OUT_METRICS else scores[self.metric] / scores["compression"]
        self.cells = scores.assign(
            value=scores[self.metric],
            low=scores["mean_low"] * scale,
            high=scores["mean_high"] * scale,
            chance=chance(scores, self.metric, labels),
            failed=_failed(scores),
        )
        real = self.cells[self.cells["control"] == "none"]
        bag_of_words = self.cells[self.cells["control"] == "bag_of_words"]
        self.models = [model for model in timelines if (real["model"] == model).any()]
        self.tasks: list[str] = list(real["task"].unique())
        self.seeds: int = real["seed"].nunique()
        self.chance = _mean_by_task(real, "chance")
        self.bag_of_words = _mean_by_task(bag_of_words, "value")

        layered = self.cells.dropna(subset=["layer", "value"])
        layers = _average_seeds(layered)
        groups = _complete_groups(layered, layers)
        times = {(model, name): t for model, line in timelines.items() for name, t in line.times.items()}
        points = zip(groups["model"].tolist(), groups["checkpoint"].tolist(), strict=True)
        groups["time"] = [times.get(point, math.nan) for point in points]
        self._layers = _split(layers.sort_values("layer", kind="stable"), ["model", "task", "control"])
        self._groups = _split(groups.sort_values("time", kind="stable"), GROUP_KEYS[:-1])
        self._cells = _split(self.cells, [self.cells["model"].fillna(""), "task", "control"])
        self._no_layers, self._no_groups = layers.iloc[:0], groups.iloc[:0]

    def rows(self, model: str, task: str, control: str = "none") -> pd.DataFrame:
        """The cells of every seed, indexed as in the scores. The bag of words is the same for every model."""
        return self._cells.get(("" if control == "bag_of_words" else model, task, control), self.cells.iloc[:0])

    def layers(self, model: str, task: str, control: str = "none") -> pd.DataFrame:
        """By checkpoint and layer: `value` (the mean over seeds), its interval `low` to `high`, the seeds' range."""
        return self._layers.get((model, task, control), self._no_layers)

    def curve(self, model: str, task: str, group: str, control: str = "none") -> pd.DataFrame:
        """A row per checkpoint, earliest first: quartiles over layers, and the median's spread over seeds."""
        return self._groups.get((model, task, control, group), self._no_groups)

    def layer_groups(self, model: str) -> list[str]:
        return [g for g in LAYER_GROUPS if any(len(self.curve(model, task, g)) for task in self.tasks)]

    def final_checkpoint(self, model: str, task: str) -> str | None:
        """The latest that has a score: earlier than the model's last only in a partial result."""
        scored = set(self.layers(model, task)["checkpoint"].unique())
        return next((name for name in reversed(self.timelines[model].times) if name in scored), None)

    def final_layers(self, model: str, task: str, control: str = "none") -> pd.DataFrame:
        layers = self.layers(model, task, control)
        if control != "untrained":
            layers = layers[layers["checkpoint"].isin([self.final_checkpoint(model, task)])]
        return layers


def probe_curves(results: ResultsFolder, wanted_metric: str) -> list[ProbeCurves]:
    return [
        ProbeCurves(rows, wanted_metric, results.labels, results.timelines)
        for _, rows in results.scores.groupby("probe", sort=False)
        if (rows["control"] == "none").any()
    ]


def _failed(scores: pd.DataFrame) -> "pd.Series[bool]":
    """Whether a probe did no better than the label frequencies. Without a code, accuracy decides."""
    learnt = scores["beat_prior"].fillna(scores["accuracy"] > scores["accuracy_prior"])
    return ~learnt.astype(bool)


def _mean_by_task(cells: pd.DataFrame, column: str) -> dict[str, float]:
    return {str(task): float(mean) for task, mean in cells.groupby("task")[column].mean().items()}


def _average_seeds(cells: pd.DataFrame) -> pd.DataFrame:
    grouped = cells.groupby([*GROUP_KEYS, "layer"], sort=False)
    table = grouped["value"].agg(value="mean", seed_low="min", seed_high="max")
    layers: pd.DataFrame = (
        table.join(grouped[["low", "high"]].mean()).assign(failed=grouped["failed"].any()).reset_index()
    )
    return layers


def _complete_groups(cells: pd.DataFrame, layers: pd.DataFrame) -> pd.DataFrame:
    groups = quartiles_over_layers(layers, GROUP_KEYS, "value")
    medians = cells.groupby([*GROUP_KEYS, "seed"], sort=False)["value"].median()
    spread = medians.groupby(GROUP_KEYS, sort=False).agg(seed_low="min", seed_high="max")
    groups = groups.join(spread, on=GROUP_KEYS)
    # A median over some of a group's layers would show as a jump in its curve.
    probed = layers.groupby(["model", "layer_group"])["layer"].nunique().rename("layers_probed")
    groups = groups.join(probed, on=["model", "layer_group"])
    groups = groups[groups["layers_counted"] == groups["layers_probed"]]
    times = cells.drop_duplicates(["model", "checkpoint"])[["model", "checkpoint", "step", "tokens"]]
    return groups.merge(times, on=["model", "checkpoint"], how="left")


def _split(frame: pd.DataFrame, keys: list[Any]) -> dict[Any, pd.DataFrame]:
    return dict(iter(frame.groupby(keys, sort=False)))
