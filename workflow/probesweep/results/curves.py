"""Scores arranged over training: the order of each model's checkpoints, and each probe's curves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from probesweep.layers import LAYER_GROUPS
from probesweep.results.metrics import COMPRESSION, METRICS, Metric, beats_chance, tested_metrics

GROUP_KEYS = ["model", "task", "control", "layer_group", "checkpoint"]
Unit = Literal["tokens", "step", "position"]


@dataclass(frozen=True)
class Timeline:
    """A model's checkpoints, and how far it had been trained at each."""

    unit: Unit
    times: dict[str, int]  # by checkpoint, earliest first

    @property
    def final(self) -> str:
        return next(reversed(self.times))


def timelines(scores: pd.DataFrame) -> dict[str, Timeline]:
    """Each model's timeline, in the order of the study."""
    trained = scores[scores["control"].isin(["none", "shuffled_labels"])]
    checkpoints = trained.drop_duplicates(["model", "checkpoint"])
    return {str(model): _timeline(rows) for model, rows in checkpoints.groupby("model", sort=False)}


def _timeline(checkpoints: pd.DataFrame) -> Timeline:
    unit: Unit
    for unit in ("tokens", "step"):
        if checkpoints[unit].notna().all():
            ordered = checkpoints.sort_values(unit, kind="stable")
            return Timeline(unit, dict(zip(ordered["checkpoint"], map(int, ordered[unit]), strict=True)))
    return Timeline("position", {name: index + 1 for index, name in enumerate(checkpoints["checkpoint"])})


class ProbeCurves:
    """One probe's scores on one metric, by model, task and control. Its tasks all have one kind of target."""

    def __init__(
        self, scores: pd.DataFrame, metric: Metric, labels: pd.DataFrame, timelines: dict[str, Timeline]
    ) -> None:
        self.study = str(scores["study"].iloc[0])
        self.probe = str(scores["probe"].iloc[0])
        self.kind = str(scores["probe_kind"].iloc[0])
        self.metric = metric
        self.tested_metric = METRICS[tested_metrics(scores).iloc[0]]
        self.makes_code = self.tested_metric is COMPRESSION
        self.labels = labels
        self.timelines = timelines
        low, high = self.metric.interval(scores)
        chance = self.metric.chance(scores, labels)
        self.cells = scores.assign(
            value=scores[self.metric.name], low=low, high=high, chance=chance, failed=~beats_chance(scores)
        )
        real = self.cells[self.cells["control"] == "none"]
        bag_of_words = self.cells[self.cells["control"] == "bag_of_words"]
        self.models = [model for model in timelines if (real["model"] == model).any()]
        self.tasks: list[str] = list(real["task"].unique())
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
        self._no_layers = layers.iloc[:0]
        self._no_groups = groups.iloc[:0]

    def rows(self, model: str, task: str, control: str = "none") -> pd.DataFrame:
        """The cells of every seed, indexed as in the scores. The bag of words is the same for every model."""
        return self._cells.get(("" if control == "bag_of_words" else model, task, control), self.cells.iloc[:0])

    def layers(self, model: str, task: str, control: str = "none") -> pd.DataFrame:
        """A row per checkpoint and layer: the mean `value` over seeds, its `low` and `high`, and the seeds' range."""
        return self._layers.get((model, task, control), self._no_layers)

    def curve(self, model: str, task: str, group: str, control: str = "none") -> pd.DataFrame:
        """A row per checkpoint, earliest first: quartiles over layers, and the median's range over seeds."""
        return self._groups.get((model, task, control, group), self._no_groups)

    def layer_groups(self, model: str) -> list[str]:
        return [group for group in LAYER_GROUPS if any(len(self.curve(model, task, group)) for task in self.tasks)]

    def final_checkpoint(self, model: str, task: str) -> str | None:
        """The latest checkpoint that has a score. Only in partial results is it not the model's last."""
        scored = set(self.layers(model, task)["checkpoint"].unique())
        return next((name for name in reversed(self.timelines[model].times) if name in scored), None)

    def final_layers(self, model: str, task: str, control: str = "none") -> pd.DataFrame:
        layers = self.layers(model, task, control)
        if control != "untrained":
            layers = layers[layers["checkpoint"].isin([self.final_checkpoint(model, task)])]
        return layers


def scores_by_metric(scores: pd.DataFrame, wanted: Metric) -> Iterator[tuple[pd.DataFrame, Metric]]:
    """Each probe's scores, divided by the metric in which they can be shown.

    That is `wanted` for the tasks that have it, which come first. Any other task is shown in its tested metric.
    """
    for _, rows in scores.groupby("probe", sort=False):
        real = rows[rows["control"] == "none"]
        has_wanted = real[wanted.name].notna().groupby(real["task"], sort=False).any()
        tested = tested_metrics(real).groupby(real["task"], sort=False).first()
        tasks_of: dict[tuple[bool, str], list[object]] = {}
        for task in has_wanted.index:
            tasks_of.setdefault((not has_wanted[task], tested[task]), []).append(task)
        for (lacks_wanted, tested_name), tasks in sorted(tasks_of.items()):
            yield rows[rows["task"].isin(tasks)], METRICS[tested_name] if lacks_wanted else wanted


def probe_curves(scores: pd.DataFrame, metric: Metric, labels: pd.DataFrame) -> list[ProbeCurves]:
    """The curves of each probe that has a score other than a control's. One probe may have several."""
    by_model = timelines(scores)
    return [ProbeCurves(rows, shown, labels, by_model) for rows, shown in scores_by_metric(scores, metric)]


def quartiles_over_layers(layers: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """`layers` has one row per layer. The bag of words has no layer, so its count is 0."""
    grouped = layers.dropna(subset=column).groupby(keys, dropna=False, sort=False)
    table = grouped["layer"].count().rename("layers_counted").reset_index()
    for name, share in (("median", 0.5), ("q1", 0.25), ("q3", 0.75)):
        table[name] = grouped[column].quantile(share).to_numpy()
    return table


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
    seed_range = medians.groupby(GROUP_KEYS, sort=False).agg(seed_low="min", seed_high="max")
    groups = groups.join(seed_range, on=GROUP_KEYS)
    # Keep only points that have all of the group's layers: a median over fewer would look like a jump.
    probed = layers.groupby(["model", "layer_group"])["layer"].nunique().rename("layers_probed")
    groups = groups.join(probed, on=["model", "layer_group"])
    groups = groups[groups["layers_counted"] == groups["layers_probed"]]
    times = cells.drop_duplicates(["model", "checkpoint"])[["model", "checkpoint", "step", "tokens"]]
    return groups.merge(times, on=["model", "checkpoint"], how="left")


def _split(frame: pd.DataFrame, keys: list[Any]) -> dict[Any, pd.DataFrame]:
    return dict(iter(frame.groupby(keys, sort=False)))
